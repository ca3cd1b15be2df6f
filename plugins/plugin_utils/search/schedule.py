"""Which run of a layout comes next, and how large it is. Hosts and the controller decide alike."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

from ..records import keys
from ..records.load import Rate, Rates, load_label
from ..records.trial import Trial, pace
from . import rate_search, search

MAX_CONCURRENCY = 4096
MAX_ATTEMPTS = 3
BRIEF_WAVES = 2  # of a run that load probes bear out
# In a layout search, the share of the leader's throughput that keeps a layout in.
KEEP_AFTER_ONE_RUN, KEEP_AFTER_MORE = 0.7, 0.9
# Once a concurrency has overloaded the engines, a search starts again from one share of it and stays under another.
RETREAT_SHARE, SAFE_SHARE = 0.25, 0.75
# A search ends after so many invalid runs, and sooner where a lower load would not help.
MAX_INVALID, MAX_INVALID_AT_ANY_LOAD = 4, 2


@dataclass(frozen=True)
class PlannedRun:
    key: str
    concurrency: int
    repeat: int
    num_prompts: int
    rate: Rate | None = None  # with one, the concurrency is only a limit

    @property
    def load(self) -> str:
        return load_label(self.concurrency, self.rate)


@dataclass(frozen=True)
class Schedule:
    setup: str
    replicas: int
    concurrency: list[int]  # empty: search
    num_prompts: int | None = None  # None: whole waves, for at least min_duration_s
    waves: int = 4
    min_duration_s: float = 0
    multiple_of: int = 1  # the client splits prompts evenly over a workload's prefixes
    repeats: int = 1
    objective: dict[str, float] = field(default_factory=dict)
    waves_apart: bool = False  # each wave is a run of its own, and a repeat of the others
    leader: float = 0  # the best throughput of the cell's other layouts, in a layout search
    machine: str = ""  # that the runs are for
    max_attempts: int = MAX_ATTEMPTS  # at one run on one machine
    probed: bool = False  # load probes steer the search, by `tuning`
    rate: Rates | None = None  # in place of concurrencies. `leader` is then the highest rate that others met.
    max_concurrency: int = MAX_CONCURRENCY  # of a search

    def key(self, concurrency: int, repeat: int, rate: Rate | None = None) -> str:
        size = concurrency if self.waves_apart else self.num_prompts or (self.waves, float(self.min_duration_s))
        return keys.run(self.setup, f"rate {rate}" if rate else concurrency, size, repeat)

    @property
    def is_search(self) -> bool:
        return not self.concurrency and self.rate in (None, "auto")

    @property
    def most_at_a_rate(self) -> int:
        """Requests in one run of a search for the rate: as many as its highest concurrency would call for."""
        return rate_search.LATENCIES_PER_WAVE * self.waves * self.max_concurrency

    def runs_at(self, concurrency: int) -> int:
        """How many runs a concurrency gets, unless a search only passes through it."""
        waves = math.ceil(self.num_prompts / concurrency) if self.num_prompts else self.waves
        return self.repeats * (waves if self.waves_apart else 1)

    def own(self, trials: Iterable[Trial]) -> list[Trial]:
        """The attempts at this schedule's runs."""
        sizes = (self, replace(self, waves=BRIEF_WAVES)) if self.probed else (self,)
        alike = (trial for trial in trials if rate_search.asks_for(self.rate, trial.offered))
        return [t for t in alike if any(t.key == size.key(t.concurrency, t.repeat, t.offered) for size in sizes)]

    def next(
        self, trials: Iterable[Trial], capacity: int = 1, prompts_per_s: float = 0, just_made: Collection[Trial] = ()
    ) -> PlannedRun | None:
        """The next run, given the sequences that the replicas hold together and a first guess at their pace.

        An invalid run is tried again, unless it is among those `just_made` or has had its attempts on this machine.
        """
        attempts = self.own((*trials, *just_made))
        settled = self._settled(attempts, {trial.key for trial in just_made})
        if self.rate:
            return self._next_at(self.rate, settled, capacity, prompts_per_s)
        finished = {(trial.concurrency, trial.repeat) for trial in settled}
        cautious = any(trial.crashed for trial in attempts)
        for concurrency, repeat in self._wanted(settled, self._limits(attempts, settled), capacity, cautious):
            if (concurrency, repeat) not in finished:
                size = self.size(concurrency, pace(attempts, concurrency, likely=True) or prompts_per_s)
                return PlannedRun(self.key(concurrency, repeat), concurrency, repeat, size)
        return None

    def size(self, concurrency: int, prompts_per_s: float = 0) -> int:
        if self.waves_apart:
            return concurrency
        waves = max(self.waves, math.ceil(self.min_duration_s * prompts_per_s / concurrency))
        return math.ceil((self.num_prompts or waves * concurrency) / self.multiple_of) * self.multiple_of

    def size_at(self, rate: Rate, trials: Sequence[Trial], capacity: int, prompts_per_s: float) -> int:
        size = self.num_prompts or 1
        if rate != "recorded" and not self.num_prompts:
            size = rate_search.size(rate, trials, capacity, prompts_per_s, self.waves, self.min_duration_s)
            size = min(size, self.most_at_a_rate) if self.is_search else size
        return math.ceil(size / self.multiple_of) * self.multiple_of

    def highest_rate(self, trials: Iterable[Trial]) -> float:
        """Of those that were kept up with, within the objective."""
        met = (t.offered for t in self.own(trials) if not (t.repeat or t.fell_behind) and self.meets_objective(t))
        return max((rate for rate in met if isinstance(rate, float)), default=0)

    def _next_at(self, rates: Rates, settled: Sequence[Trial], capacity: int, wave_pace: float) -> PlannedRun | None:
        firsts, finished = [t for t in settled if t.repeat == 0], {(t.offered, t.repeat) for t in settled}
        within = {trial.offered for trial in firsts if self.meets_objective(trial)}
        for rate, repeat in rate_search.wanted(rates, firsts, within, wave_pace, self.leader, self.repeats):
            if (rate, repeat) not in finished:
                size = self.size_at(rate, firsts, min(capacity, MAX_CONCURRENCY), wave_pace)
                return PlannedRun(self.key(0, repeat, rate), min(size, MAX_CONCURRENCY), repeat, size, rate)
        return None

    def _settled(self, attempts: Sequence[Trial], just_tried: Collection[str]) -> list[Trial]:
        """One trial for each run that needs no further attempt now: a valid one, if there is any."""
        used = Counter(trial.key for trial in attempts if trial.machine == self.machine)
        given_up = {t.key: t for t in attempts if t.key in just_tried or used[t.key] >= self.max_attempts}
        return list((given_up | {trial.key: trial for trial in attempts if trial.valid}).values())

    def _limits(self, attempts: Sequence[Trial], settled: Sequence[Trial]) -> list[Trial]:
        """The overloads that a search on this machine met in an earlier command. They still bound it."""
        if self.concurrency or not any(trial.valid for trial in settled):
            return []
        done = {trial.key for trial in settled}
        return [t for t in attempts if t.overloaded and t.machine == self.machine and t.key not in done]

    def _wanted(
        self, settled: Sequence[Trial], limits: Sequence[Trial], capacity: int, lowest_first: bool
    ) -> list[tuple[int, int]]:
        """Runs by falling worth, so that a budget that ends early has bought the ones that matter."""
        firsts = [trial for trial in (*settled, *limits) if trial.repeat == 0]
        rates = {trial.concurrency: trial.rate for trial in firsts if trial.valid}
        if rates and max(rates.values()) < self.leader * (KEEP_AFTER_MORE if len(rates) > 1 else KEEP_AFTER_ONE_RUN):
            return []
        retries = []
        if self.concurrency:
            # Each crash costs a restart, so a load that crashed the engines rules out the higher ones.
            limit = breaking_point(settled, (trial for trial in settled if trial.crashed))
            chosen = sorted({load for load in self.concurrency if load < limit}, reverse=not lowest_first)
        else:
            met = {trial.concurrency for trial in firsts if self.meets_objective(trial)}
            if step := self._search_step(firsts, rates, met, capacity):
                return [(step, 0)]
            chosen = sorted({max(among, key=rates.__getitem__) for among in (set(rates), met) if among})
            # An overload is worth another attempt only where it kept the search from going higher.
            limit = breaking_point(firsts, (trial for trial in firsts if trial.overloaded))
            if search.is_rising(rates) and any(trial.concurrency == limit for trial in limits):
                retries = [(int(limit), 0)]
        runs = ((concurrency, repeat) for concurrency in chosen for repeat in range(self.runs_at(concurrency)))
        return sorted(runs, key=lambda run: run[1]) + retries

    def _search_step(self, firsts: Sequence[Trial], rates: dict[int, float], met: set[int], start: int) -> int | None:
        """Only valid runs steer the search. An invalid one rules out its own concurrency."""
        invalid = {trial.concurrency: trial for trial in firsts if not trial.valid}
        overloads = [trial for trial in invalid.values() if trial.overloaded]
        if len(invalid) >= MAX_INVALID or len(invalid) - len(overloads) >= MAX_INVALID_AT_ANY_LOAD:
            return None
        limit = breaking_point(firsts, overloads)
        # Above a concurrency that already keeps a queue, more only lengthens it.
        queued = (trial.concurrency for trial in firsts if trial.valid and trial.backlog)
        ceiling = int(min(self.max_concurrency, SAFE_SHARE * limit, *queued))
        allowed = [load for load in range(self.replicas, ceiling + 1, self.replicas) if load not in invalid]
        step = search.next_for_peak(rates, math.ceil(min(start, RETREAT_SHARE * limit)), allowed)
        return step or (search.next_for_objective(rates, met, allowed) if rates else None)

    def meets_objective(self, trial: Trial) -> bool:
        within = (trial.latencies.get(name, math.inf) <= limit for name, limit in self.objective.items())
        return trial.valid and all(within)


def breaking_point(trials: Sequence[Trial], failures: Iterable[Trial]) -> float:
    """The lowest concurrency that failed, of those above every valid run. A failure below one was not the load's."""
    proven = max((trial.concurrency for trial in trials if trial.valid), default=0)
    return min((trial.concurrency for trial in failures if trial.concurrency > proven), default=math.inf)
