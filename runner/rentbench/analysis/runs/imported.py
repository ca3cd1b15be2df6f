"""Which imported runs share a workload, and which are repeats. That can only be seen with all of them at hand."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...plugins.plugin_utils.records import keys
from ...plugins.plugin_utils.records.record import DATASET, ENGINE, LABEL, Record
from ..findings import Assessment, Finding
from ..findings.curves import REPEATS_APART
from .run import Run

UNSTATED_REPEATS_APART = 1.1  # the fastest over the slowest, where nothing says that the server was the same
LOADS_APART = 1.4
INPUTS_APART = 1.01  # tokenizers and special tokens move a mean this much
OUTPUTS_APART = 1.05
OUTPUTS_APART_ON_SAME_PROMPTS = 1.2  # engines stop at different tokens
# Other datasets have options that a result can leave out, so their names do not say which requests were sent.
_WHOLLY_NAMED = {"sharegpt", "burstgpt", "random", "random-ids", "file"}


def row_names(record: Record) -> list[str]:
    """Return what gives an imported run a row of its own. Its other settings compete within the row, as layouts do."""
    settings = record.settings or {}
    return [settings[name] for name in (ENGINE, LABEL) if name in settings]


def reconciled(runs: Sequence[Run]) -> list[Run]:
    """Give imported runs one workload for each dataset and one setup for each set of repeats. The order is kept."""
    changed = _without_copies(runs)
    for step in (_on_shared_workloads, _apart_from_unlike_runs):
        imported = {index: run for index, run in enumerate(changed) if run.record.origin == "imported" and run.client}
        for index, run in step(imported):
            changed[index] = run
    return changed


def _without_copies(runs: Sequence[Run]) -> list[Run]:
    """Keep one of an InferenceX aggregate and the client's JSON that it was made from.

    The aggregate states the lengths and settings, so it is kept unless the client's counts make the run invalid.
    """
    aggregates = {_rates(run): run for run in runs if run.client and run.client.is_nominal}
    copies = set()
    for run in runs:
        if aggregates and run.client and not run.client.is_nominal and (aggregate := aggregates.get(_rates(run))):
            copies.add(id(aggregate if run.verdict == "invalid" else run))
    return [run for run in runs if id(run) not in copies]


def _rates(run: Run) -> Hashable:
    record, figures = run.record, (run.metrics.output_tok_s, run.metrics.mean_ttft_ms)
    return record.origin, record.gpu, record.gpus, record.concurrency, *(round(one or 0, 2) for one in figures)


def _changed(run: Run, **fields: object) -> Run:
    return replace(run, record=run.record.model_copy(update=fields))


class Requests(NamedTuple):
    """What is known of the requests of a run."""

    dataset: str | None
    completed: int  # 0 where the lengths are stated
    input_len: float
    output_len: float

    @classmethod
    def of(cls, run: Run) -> Requests:
        record, client = run.record, run.client
        if not record.provenance.mean_lengths or not client or not client.completed:
            return cls(None, 0, record.workload.input_len, record.workload.output_len)
        dataset, count = (record.settings or {}).get(DATASET), client.completed
        return cls(dataset, count, client.total_input_tokens / count, client.total_output_tokens / count)

    def are_like(self, other: Requests) -> bool:
        if self.dataset == other.dataset and _WHOLLY_NAMED.intersection((self.dataset or "").split()):
            return True
        outputs = self.output_len, other.output_len
        if outputs[0] != outputs[1] and not any(mean % 1 for mean in outputs):
            return False  # whole means come from fixed lengths, so 500 and 512 are two workloads
        if self.input_len % 1 and (self.completed, self.input_len) == (other.completed, other.input_len):
            return _within(*outputs, OUTPUTS_APART_ON_SAME_PROMPTS)
        if self.dataset and (other.dataset not in (None, self.dataset) or not other.completed):
            return False
        return _within(self.input_len, other.input_len, INPUTS_APART) and _within(*outputs, OUTPUTS_APART)


def _within(one: float, other: float, ratio: float) -> bool:
    return max(one, other) <= ratio * min(one, other)


def _on_shared_workloads(runs: dict[int, Run]) -> Iterator[tuple[int, Run]]:
    """Give each run with mean lengths the workload of a like run: one that states it, or else the largest."""

    def precedence(index: int) -> tuple[bool, bool, int, str]:
        record = runs[index].record
        return (
            record.provenance.mean_lengths,
            not record.is_settled,
            -Requests.of(runs[index]).completed,
            record.key,
        )

    leaders: dict[str, dict[Requests, Record]] = defaultdict(dict)
    setups: dict[Hashable, str] = {}
    for index in sorted((index for index, run in runs.items() if run.record.workload.kind == "random"), key=precedence):
        record, requests = runs[index].record, Requests.of(runs[index])
        known = leaders[record.model]
        if not record.provenance.mean_lengths or record.is_settled:
            known.setdefault(requests, record)
            continue
        leader = next((known[one] for one in known if requests.are_like(one)), None)
        if leader is None:
            # Means can equal another workload's lengths by chance. A variant is ranked only with its like.
            is_taken = any(one.workload == record.workload for one in known.values())
            variant = (requests.dataset or "") if is_taken else ""
            leader = known[requests] = record.model_copy(update={"variant": variant})
        moved = _changed(runs[index], workload=leader.workload, variant=leader.variant)
        # Its stored setup is a hash of its own means, which its repeats do not share.
        settings = frozenset((record.settings or {}).items())
        alike = moved.record.cell_key, record.layout.model_dump_json(), settings, moved.pacing
        yield index, _changed(moved, setup=setups.setdefault(alike, record.setup))


def _apart_from_unlike_runs(runs: dict[int, Run]) -> Iterator[tuple[int, Run]]:
    """Give setups of their own to runs that are not known to be repeats.

    If any two runs at one load disagree, nothing shows which of them are repeats, so none are.
    """
    points: dict[Hashable, dict[int, Run]] = defaultdict(dict)
    for index, run in runs.items():
        if run.verdict != "invalid" and run.metrics.output_tok_s:
            points[run.record.setup, run.record.concurrency, run.record.num_prompts][index] = run
    for point in points.values():
        if all(run.record.is_settled for run in point.values()):
            continue
        by_size: dict[int | None, dict[int, Run]] = defaultdict(dict)
        sizes = [_sent(run) for run in point.values()]
        # Repeats with a time limit differ in size as their speeds do.
        is_one_size = _within(min(sizes), max(sizes), REPEATS_APART)
        for index, run in point.items():  # SGLang does not state its number of prompts
            by_size[None if run.record.num_prompts or is_one_size else _sent(run)][index] = run
        for size, repeats in by_size.items():
            finding = _disagreement(list(repeats.values()))
            if not finding and len(by_size) == 1:
                continue
            for index, run in repeats.items():
                apart = _changed(run, setup=keys.digest(run.record.setup, run.record.key if finding else size))
                warning = Assessment({"repeats-disagree": finding} if finding else {}, ())
                yield index, replace(apart, assessment=Assessment.merge([run.assessment, warning]))


def _sent(run: Run) -> int:
    return (run.client.completed if run.client else 0) + (run.failed or 0)


def _disagreement(runs: Sequence[Run]) -> Finding | None:
    rates = [run.metrics.output_tok_s or 0 for run in runs]
    is_stated = all(run.record.provenance.server_command or LABEL in (run.record.settings or {}) for run in runs)
    if not _within(min(rates), max(rates), REPEATS_APART if is_stated else UNSTATED_REPEATS_APART):
        spread = f"range from {min(rates):,.0f} to {max(rates):,.0f} output tokens a second"
    elif (loads := _unstated_loads(runs)) and not _within(min(loads), max(loads), LOADS_APART):
        spread = f"had from {min(loads):,.0f} to {max(loads):,.0f} requests in flight"
    else:
        return None
    return Finding(
        "warning",
        f"{len(runs)} imported runs state no difference, but {spread}. "
        "They are not averaged, and the fastest is ranked.",
        "Find their files under `source` in runs.csv, and import each setup again with its own --label.",
    )


def _unstated_loads(runs: Sequence[Run]) -> list[float]:
    """Return the mean requests in flight, by Little's law. A full server is as fast at one load as at twice that."""
    return [
        run.client.completed / run.client.duration * run.client.latency_ms["mean_e2el_ms"] / 1000
        for run in runs
        if run.client and "mean_e2el_ms" in run.client.latency_ms and not (run.record.concurrency or run.pacing)
    ]
