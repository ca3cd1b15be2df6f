"""One run against a target, from warm-up to record."""

import contextlib
import json
import math
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Protocol, TypeVar

from ...plugin_utils import secrets
from ...plugin_utils.files import write_folder
from ...plugin_utils.protocol.messages import BenchJob
from ...plugin_utils.protocol.traffic import Pool
from ...plugin_utils.records import peer_to_peer, run_folder
from ...plugin_utils.records.client_result import ClientResult
from ...plugin_utils.records.record import Answer, Evidence, Provenance, Record, TextScore
from ...plugin_utils.records.run_folder import StoredRun
from ...plugin_utils.records.timings import arrivals_s, queue_growth, queued_share
from ...plugin_utils.records.trial import Trial
from ...plugin_utils.search.load_probe import PlannedProbe, Window
from ...plugin_utils.search.schedule import PlannedRun
from ...plugin_utils.search.tuning import Capacity
from ..host import logs
from . import questions, scoring
from .client import Execution, InstalledClient, Watch
from .feed import Feed, Tokenize, UnsendableError, longest_gap_s
from .probing import Probing, counts, wait_until_idle
from .sampler import Sampler, backlog
from .target import Engine, EngineError, NoAnswerError, Target
from .tokenizing import Tokenizer

Result = TypeVar("Result")
WARM_UP_EACH = 64  # short requests for each replica, at most
NO_NVLINK = (
    "Peer-to-peer does not work on these GPUs' NVLink, so every run of this layout would be invalid, and only one was"
    " made. Ask the provider for another machine, and run the same command again."
)


class Deployment(Protocol):
    """What is known of a target from the machine that it runs on."""

    @property
    def target(self) -> Target: ...
    @property
    def gpus(self) -> Sequence[int]: ...
    def provenance(self) -> Provenance: ...
    def prepare_run(self) -> None: ...
    def replicas_alive(self) -> bool: ...
    def log(self, replica: int) -> str: ...
    def slow_kernels(self) -> list[str] | None: ...
    def xid_lines(self) -> list[str]: ...


class Measurement:
    """The runs against one start of the engines."""

    def __init__(
        self, job: BenchJob, deployment: Deployment, client: InstalledClient, runs: Path, pool: Path | None = None
    ) -> None:
        """`pool` is a traffic file's `Pool` as JSON. The client works in its folder, so prompts stay in one place."""
        self._job, self._deployment, self._client, self._runs = job, deployment, client, runs
        self._target, self._workload = deployment.target, job.setup.workload
        self._engines = list(self._target.replicas) or [self._target.front]
        # A separate prefill is warmed up and asked through the router, so that a KV cache is handed over.
        handovers = len(self._target.prefill) * len(self._engines)
        self._entrances = [self._target.front] * handovers or self._engines
        self._patience = job.stall_timeout_s + self._workload.think_time_s
        metrics = self._target.replicas[0].metrics(self._patience) if self._target.replicas else None
        self._kv_tokens = int((metrics or {}).get("kv_cache_tokens", 0)) or None
        self._answers: list[Answer] | None = None
        self._text_score: TextScore | None = None
        self._cold = True
        pooled, self._scratch = (Pool.model_validate_json(pool.read_bytes()) if pool else None), (pool or runs).parent
        self.feed = Feed(self._workload, pooled, self._tokenizer())
        runs.mkdir(parents=True, exist_ok=True)

    def _tokenizer(self) -> Tokenize:
        return Tokenizer(self._engines[0], self._patience).each

    def capacity(self) -> Capacity:
        """Sequences that the replicas can run at once, by their own account."""
        return Capacity.of(self._kv_tokens, self._workload, self._job.batch_limit, len(self._engines))

    def pace(self, run: PlannedRun) -> float:
        """Prompts a second over one unrecorded wave; 0 if that fails, which the run itself will then record."""
        wave = replace(run, num_prompts=max(run.concurrency, self._workload.prefixes))
        result = _result_of(self._execute(wave, self._sampler()))
        return wave.num_prompts / result.duration if result and not result.failed else 0

    def run(self, run: PlannedRun) -> tuple[Trial, str | None]:
        """Leaves a record whatever happens. Also returns why the run was cut short."""
        return self._record(run, self._sampler(), self._execute)

    def probe(self, probe: PlannedProbe) -> tuple[Trial, str | None]:
        """Likewise, for a load probe."""
        probing = Probing(Window(probe, self._workload, len(self._engines), self._job.batch_limit))
        run = PlannedRun(probe.key, probe.concurrency, 0, probe.concurrency)
        return self._record(run, self._sampler(probe.interval_s), partial(self._execute_probe, probing))

    def _record(
        self, run: PlannedRun, sampler: Sampler, execute: Callable[[PlannedRun, Sampler], Execution]
    ) -> tuple[Trial, str | None]:
        started_at = datetime.now(UTC).isoformat(timespec="milliseconds")
        made, xids_before = self._deployment.provenance(), self._deployment.xid_lines()
        decided, others = self._decisions(), self._target.others
        execution = execute(run, sampler)
        lost, every = others.loss() if others else None, [*self._target.replicas, *self._target.prefill]
        down = [] if lost else [index for index, healthy in enumerate(_each(every, Engine.healthy)) if not healthy]
        routed = {name: int(count - decided.get(name, 0)) for name, count in self._decisions().items()}
        faults = [*sampler.faults, *(line for line in self._deployment.xid_lines() if line not in xids_before)]
        used = {"client": self._client.kind, "client_command": execution.command, "kv_cache_tokens": self._kv_tokens}
        arrivals = execution.timings if run.rate else None
        record = Record(
            **dict(self._job.setup),
            key=run.key,
            origin="measured",
            error=lost or self._error(execution, down, made),
            started_at=started_at,
            machine=self._job.schedule.machine,
            concurrency=None if run.rate else run.concurrency,
            rate=run.rate,
            num_prompts=run.num_prompts,
            repeat=run.repeat,
            provenance=made.model_copy(update=used),
            evidence=Evidence(
                replicas_down=down if self._target.replicas and not lost else None,
                lost=lost,
                routed=routed if self._target.decisions else None,
                stalled=execution.stalled and not (down or lost),
                gpu_faults=faults if self._deployment.gpus else None,
                slow_kernels=self._deployment.slow_kernels(),
                backlog=None if run.rate or self._target.prefill else backlog(sampler.samples, run.concurrency),
                answers=self._answers,
                text_score=self._text_score,
                sent=execution.sent,
                arrivals_s=arrivals_s(arrivals) if arrivals else None,
                queue_growth=(queued_share if run.rate == "recorded" else queue_growth)(arrivals) if arrivals else None,
                reading=None if down or lost else execution.reading,
                unsendable=None if down or lost else execution.unsendable,
            ),
        )
        stored = StoredRun(record, _result_of(execution), sampler.series())
        return self._store(stored, execution.files), record.error

    def _decisions(self) -> dict[str, float]:
        return (self._target.decisions and self._target.decisions.metrics(self._patience)) or {}

    def _store(self, run: StoredRun, client_files: dict[str, str]) -> Trial:
        record, trial = run.record, Trial.of(run.record.key, run)
        is_retry = any(earlier.name == record.key for earlier in self._job.earlier)
        if not trial.valid or is_retry or record.is_load_probe or (self._runs / record.key).exists():
            trial = replace(trial, name=f"{record.key}-{'' if trial.valid else 'failed-'}{uuid.uuid4().hex[:6]}")
        files = client_files | {run_folder.RECORD: record.model_dump_json(indent=2) + "\n"}
        if record.crashed:
            files["server.log"] = self._deployment.log(min(record.evidence.replicas_down or [0]))
        known = secrets.find([record.provenance.model_dump(), self._job.client.arguments, self._job.client.env])
        files = {name: secrets.hide_in_file(name, text, known) for name, text in files.items()}
        if run.samples:
            files[run_folder.SAMPLES] = json.dumps(run.samples, separators=(",", ":"))
        write_folder(self._runs / trial.name, files)
        return trial

    def _error(self, execution: Execution, down: Sequence[int], made: Provenance) -> str | None:
        if down:
            cause = logs.cause_of_death(self._deployment.log(down[0]), self._target.front.profile)
            return f"replica-{down[0]} went down during the run. Its log says:\n{cause}"
        if not (execution.error or execution.reading or _result_of(execution)):
            return "The client's result cannot be read. See client.json in the run's folder."
        return execution.error or (NO_NVLINK if made.p2p_disabled and peer_to_peer.lost_on_nvlink(made) else None)

    def _sampler(self, interval_s: float = 1) -> Sampler:
        target = self._target
        return Sampler(target.replicas, self._deployment.gpus, interval_s, target.prefill, target.others)

    def _execute_probe(self, probing: Probing, run: PlannedRun, sampler: Sampler) -> Execution:
        if self._client.kind != "rust":
            return Execution(error="Only the Rust client can send a load probe.", unsendable=True)
        execution = self._execute(run, sampler, probing)
        if execution.command is None or execution.stalled:
            return execution
        try:
            wait_until_idle(self._engines, self._patience)
        except NoAnswerError as failure:
            return replace(execution, error=f"A replica hangs: {failure}", stalled=True)
        if probing.reading:
            return replace(execution, error=None, reading=probing.reading)
        if execution.error and any(count.begun for count in counts(sampler.samples)):
            return execution  # it was sent, and failed as a run can
        error = execution.error or "The client ended before the probe had a reading."
        return replace(execution, error=error, unsendable=True)

    def _execute(self, run: PlannedRun, sampler: Sampler, probing: Probing | None = None) -> Execution:
        self._deployment.prepare_run()
        try:
            if nonsense := self._nonsense():
                return Execution(error=nonsense)
            requests = self.feed.requests(run) if self._job.client.takes_requests else None
            if self._cold and self._job.passages:
                self._text_score = scoring.score(self._engines[0], self._job.passages, self._patience)
            self._warm_up(run)
        except UnsendableError as failure:
            return Execution(error=str(failure))
        except EngineError as failure:
            stalled = isinstance(failure, NoAnswerError)
            return Execution(error=f"A replica failed before the run began: {failure}", stalled=stalled)
        watch = Watch(sampler, self._patience + longest_gap_s(run, requests), self._deployment.replicas_alive)
        client = self._client
        if probing and self._job.probe_client:
            client, requests = replace(client, order=self._job.probe_client), probing.requests
            watch = replace(watch, is_enough=probing.is_enough)
        return client.execute(self._target, run, watch, self._scratch, requests)

    def _nonsense(self) -> str | None:
        """By the answers of the replica that does worst: one bad GPU is enough."""
        if self._job.sanity_check and self._answers is None:
            asked = _each(self._entrances[: len(self._engines)], lambda engine: questions.ask(engine, self._patience))
            self._answers = min(asked, key=questions.score)
        if self._answers is None or questions.score(self._answers) >= 0.5:
            return None
        wrong = next(answer for answer in self._answers if not answer.correct)
        return (
            f"The model answers {wrong.question!r} with {wrong.answer[:80]!r}, so its speed means nothing."
            " Check its server_args and the engine's version. For random weights, set sanity_check: false."
        )

    def _warm_up(self, run: PlannedRun) -> None:
        """A full-length prompt compiles the prefill kernels, once. Short ones then fill the batch."""
        if self._cold:
            prompt = [10] * min(self._workload.prompt_len, self._workload.longest - 1)
            ranks = self._entrances * (self._job.setup.layout.dp or 1)
            _each(ranks, lambda engine: engine.complete(prompt, 1, self._patience))
            self._cold = False
        each = min(WARM_UP_EACH, math.ceil(run.concurrency / len(self._entrances)))
        _each(self._entrances * each, lambda engine: engine.complete([10] * 4, 4, self._patience))


def _each(engines: Sequence[Engine], action: Callable[[Engine], Result]) -> list[Result]:
    with ThreadPoolExecutor(max(1, len(engines))) as pool:
        return list(pool.map(action, engines))


def _result_of(execution: Execution) -> ClientResult | None:
    with contextlib.suppress(KeyError, ValueError):
        return ClientResult.model_validate(json.loads(execution.files[run_folder.CLIENT]))
    return None
