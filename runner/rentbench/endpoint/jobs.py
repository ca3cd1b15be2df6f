"""A study as jobs for a server that is already running: the study's traffic, without its ways of serving."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ..plugins.plugin_utils import secrets
from ..plugins.plugin_utils.config import catalogue, distinctions, flags
from ..plugins.plugin_utils.config.settings import Settings
from ..plugins.plugin_utils.config.study import Study
from ..plugins.plugin_utils.config.traffic import workloads
from ..plugins.plugin_utils.errors import InputError
from ..plugins.plugin_utils.planning import machine, plan, traffic_checks, wanted
from ..plugins.plugin_utils.planning.plan import PlannedCell
from ..plugins.plugin_utils.planning.wanted import WantedCell, WantedSetup
from ..plugins.plugin_utils.protocol import wire
from ..plugins.plugin_utils.protocol.messages import BenchJob
from ..plugins.plugin_utils.records import keys
from ..plugins.plugin_utils.records.record import StatedLayout
from ..plugins.plugin_utils.records.trial import Trial
from ..plugins.plugin_utils.scheduling import orders
from ..plugins.plugin_utils.scheduling.next_step import Measure
from ..plugins.plugin_utils.scheduling.results_folder import ResultsFolder
from . import agent
from .address import KEY_VARIABLE, Address

NO_GPU = "server"  # the type that runs are stored under without --gpu
FIRST_CONCURRENCY, HIGHEST_CONCURRENCY = 8, 256  # of a search; others may be using the server
ARRIVALS_S = 60  # the default min_duration_s at a rate. Runs cannot be sized by a latency that is not yet known.
CONTEXT_FLAG = "--max-model-len"  # the one flag of server_args that applies: it says which requests to leave out
# Settings that cannot apply.
UNUSED = (
    *("gpus", "layout", "tp", "pp", "dp", "expert_parallel", "vllm_version", "env", "routing", "nodes", "prefill"),
    *("kv_cache", "kv_memory_gb", "kv_folder", "kv_nfs", "prefetch", "start_timeout_s", "client"),
)
_NEUTRAL = {name: Settings.model_fields[name].default for name in UNUSED} | {"gpus": [1]}
NAME_FLAG = "--served-model-name"


@dataclass(frozen=True)
class UrlJob:
    name: str
    bench: BenchJob
    client_args: flags.Flags  # the study's
    revision: str
    entry: WantedCell  # for plan.json
    warnings: Sequence[str]

    @cached_property
    def on_agent(self) -> agent.BenchJob:
        return wire.decode(agent.BenchJob, wire.encode(self.bench))

    @cached_property
    def pool(self) -> agent.Pool | None:
        """The file is read once, so the requests that are sent are those that were announced."""
        source = self.bench.traffic
        return agent.Pool.model_validate(workloads.pool(source).model_dump()) if source else None

    @property
    def served_name(self) -> str:
        return flags.first(self.client_args, NAME_FLAG) or self.bench.setup.model

    @property
    def client_flags(self) -> flags.Flags:
        """As they would be on a rented host."""
        return flags.from_words(self.bench.client.arguments[2:])

    @property
    def is_replay(self) -> bool:
        return self.bench.schedule.rate == "recorded"

    @property
    def sends_text(self) -> bool:
        """Whether the user's own prompts go to the server."""
        return self.bench.setup.workload.has_prompts and not self.is_replay

    @property
    def is_done(self) -> bool:
        return self.bench.schedule.next(self.bench.earlier, FIRST_CONCURRENCY) is None


@dataclass(frozen=True)
class UrlPlan:
    address: Address
    study_path: Path
    study: Study
    variables: Mapping[str, Any]  # the command's flags, as rentbench_* variables
    gpu: str
    gpus: int

    @cached_property
    def machine(self) -> machine.Machine:
        neutral = {machine.PREFIX + name: value for name, value in (_NEUTRAL | {"gpu": self.gpu}).items()}
        described = machine.from_inventory(str(self.address), {**self.variables, **neutral}).described_by(self.study)
        # Any make of GPU can be behind a URL, and the catalogue's settings are for serving on it.
        return replace(described, stated=described.stated | {"device": "cuda", "settings": {}})

    @property
    def results(self) -> ResultsFolder:
        folder = self.machine.variables.results or f"results/{self.study_path.stem}"
        return ResultsFolder(Path(folder).expanduser().absolute())

    @cached_property
    def jobs(self) -> list[UrlJob]:
        """Entries of the study that differ only in how they are served are one job."""
        cells = plan.plan(
            self.study, self.machine, lambda *_: None, self.results.method(), folder=self.study_path.parent
        )
        trials = self.results.progress(self.machine.host).trials
        jobs = [self._job(cell, trials) for cell in cells]
        return list({keys.digest(repr(job.bench.schedule)): job for job in jobs}.values())

    @property
    def unused(self) -> list[str]:
        """What the study sets in vain."""
        layers = [layer for model in self.study.models for layer in self.study.layers(self.gpu, model, "")]
        return sorted({name for layer in layers for name in self._in_vain(layer)})

    def _in_vain(self, layer: Settings) -> list[str]:
        """At a concurrency, a run that lasts for min_duration_s would have no known number of tokens."""
        names = [*UNUSED, "on_finish"] + ["min_duration_s"] * (not any(job.bench.schedule.rate for job in self.jobs))
        names += ["server_args"] * bool(layer.server_args.keys() - {CONTEXT_FLAG})
        return [name for name in names if name in layer.model_fields_set]

    def publish(self) -> None:
        """Tell the report what is asked of this server now. That supersedes its cells' other runs."""
        entries = [job.entry for job in self.jobs]
        replaced = {(entry.study, entry.first.cell_key) for entry in entries}
        self.results.change_wanted(
            lambda old: [*entries, *(one for one in old if (one.study, one.first.cell_key) not in replaced)]
        )

    def refuse_ways_of_serving(self, flagged: Settings) -> None:
        """`flagged` has what --set gives."""
        remedies = {"min_duration_s": "Set waves or num_prompts.", "server_args": f"Give only {CONTEXT_FLAG} in it."}
        for name in self._in_vain(flagged):
            raise InputError(f"--set {name} has no effect with --url. {remedies.get(name, 'Leave it out.')}")
        for variant, settings in self.study.variants.items():
            for name in self._in_vain(settings):
                raise InputError(
                    f"The variant {variant} sets {name}, which has no effect with --url, so its runs would be"
                    " mislabelled. Use a study without that variant."
                )

    def _job(self, cell: PlannedCell, trials: Sequence[Trial]) -> UrlJob:
        job, stated = cell.job, cell.job.settings.client_args
        if cell.reason:
            raise InputError(f"{job.name} cannot be measured. {cell.reason}")
        if secrets.find(flags.words(stated)):
            raise InputError(f"client_args has a secret, which a command line would show. Put it in {KEY_VARIABLE}.")
        if stated.get("--endpoint"):
            raise InputError("With --url, client_args cannot have --endpoint. Give the whole path in the URL.")
        bench = orders.measuring(Measure(job, cell), [], [], "").bench
        described = distinctions.describe(Settings.model_construct(client_args=stated))
        del described["vllm_version"]
        setup = bench.setup.model_copy(
            update={"gpus": self.gpus, "layout": StatedLayout(), "settings": {"url": str(self.address), **described}}
        )
        key = keys.url_setup(setup.cell_key, str(self.address), stated, waves_apart=job.waves_apart)
        setup = setup.model_copy(update={"setup": key, "host": self.address.host})
        highest = min(HIGHEST_CONCURRENCY, bench.schedule.num_prompts or HIGHEST_CONCURRENCY)
        least_s = job.settings.min_duration_s if "min_duration_s" in job.settings.model_fields_set else ARRIVALS_S
        least_s = least_s if job.settings.rate else 0
        schedule = replace(bench.schedule, setup=key, max_concurrency=highest, min_duration_s=least_s, probed=False)
        shape = catalogue.model_shape(job.model.id)
        sensible = job.settings.sanity_check and not (shape and shape.generated)
        bench = replace(bench, setup=setup, schedule=schedule, earlier=schedule.own(trials), sanity_check=sensible)
        entry = wanted.of(cell, f"{self.study_path.stem} at {self.address}", self.study, probed=True)
        entry = replace(entry, layouts=[WantedSetup(setup, schedule, key)])
        return UrlJob(job.name, bench, stated, job.model.revision, entry, list(traffic_checks.warnings(job)))
