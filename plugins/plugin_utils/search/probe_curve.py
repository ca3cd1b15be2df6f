"""What a layout's load probes say together: its sustained throughput by concurrency, and how well that is known."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from ..records.record import ProbeReading

NOISE, NOISE_WEIGHT = 0.03, 2  # assumed between probes, with the weight of so many repeats, until repeats say more
NEAR = 1.06  # concurrencies that differ by less are the same point
AGREEMENT = 0.03  # by which a run may differ from the probes beyond their noise, since it ramps up and drains
# Of what its requests need in step, the share that the KV cache lacks costs a run this much throughput, in simulation.
IN_STEP_LOSS = 0.6


@dataclass(frozen=True)
class Sustained:
    """The probes at one concurrency."""

    concurrency: int
    rate: float  # output tokens a second
    error: float  # the standard error, as a share of the rate
    readings: list[ProbeReading]

    def lead(self, other: "Sustained") -> float:
        """In standard errors of the difference; negative if it is behind."""
        return math.log(self.rate / other.rate) / math.hypot(self.error, other.error)

    def is_behind(self, other: "Sustained") -> bool:
        """Beyond the noise."""
        return self.lead(other) < -2

    def is_level_with(self, other: "Sustained") -> bool:
        """Too close to call."""
        return abs(self.lead(other)) < 1

    def agrees_with(self, run_rate: float) -> bool:
        """A run whose requests overfill the KV cache together is slower, and more waves do little to change that."""
        lacking = 1 - 1 / max(1, self.in_step_usage)
        margin = AGREEMENT + 2 * math.hypot(self.error, NOISE)
        return 1 - IN_STEP_LOSS * lacking - margin <= run_rate / self.rate <= 1 + margin

    @property
    def in_step_usage(self) -> float:
        """Of the KV cache, by a run's requests. Above 1, they wait for room, and the probes' do not."""
        return fmean(reading.in_step_usage for reading in self.readings)

    @property
    def backlog(self) -> bool:
        return all(reading.backlog for reading in self.readings)

    @property
    def fills_at(self) -> float:
        return fmean(reading.fills_at for reading in self.readings)

    @property
    def is_full(self) -> bool:
        return self.fills_at <= NEAR * self.concurrency


def curve(readings: Iterable[tuple[int, ProbeReading]]) -> list[Sustained]:
    """By rising concurrency. The noise between repeats is pooled over the whole curve."""
    repeats = defaultdict(list)
    for concurrency, reading in readings:
        repeats[concurrency].append(reading)
    means = {concurrency: fmean(one.rate for one in alike) for concurrency, alike in repeats.items()}
    squares = [(one.rate / means[concurrency] - 1) ** 2 for concurrency, alike in repeats.items() for one in alike]
    variance = (NOISE_WEIGHT * NOISE**2 + sum(squares)) / (NOISE_WEIGHT + len(squares) - len(repeats))

    def error(alike: Sequence[ProbeReading]) -> float:
        return math.sqrt((variance if len(alike) > 1 else max(variance, alike[0].error ** 2)) / len(alike))

    return [Sustained(load, means[load], error(alike), alike) for load, alike in sorted(repeats.items())]


def best(points: Sequence[Sustained]) -> Sustained | None:
    """Throughput rises until the engines are full, so of points that are level, the highest without a queue is best."""
    if not points:
        return None
    top = max(points, key=lambda point: point.rate)
    level = [point for point in points if point.is_level_with(top)]
    return next((point for point in reversed(level) if not point.backlog), level[0])
