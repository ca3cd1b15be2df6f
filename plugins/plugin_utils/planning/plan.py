"""Turn a study and a machine into cells and layouts. The playbooks and the runner both plan with this."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path

from pydantic import ValidationError

from ..config import catalogue, distinctions, passages
from ..config.model_shape import ModelShape
from ..config.settings import MAX_GPUS, MAX_NODES, Settings, resolve
from ..config.study import Model, Study
from ..engines.vllm import client, server_flags
from ..engines.vllm.options import BATCH_LIMIT_FLAG, TOKEN_SHARDS_FLAG, from_flags
from ..shared import keys, peer_to_peer
from ..shared.errors import InputError, suggest
from ..traffic import workloads
from . import rate_time, teams, traffic_checks
from .capacity import Fit
from .job import Job
from .layout import Layout, every_layout, flaw, spanning_layouts, token_shards_flaw
from .machine import Machine
from .method import CURRENT, Method

MAX_LAYOUTS = 4  # in a layout search
PLAUSIBLE_SHARE = 0.5  # of the best layout's estimated throughput
MAX_HOPEFUL, HOPEFUL_SHARE = 6, 0.92  # the same two, for those that load probes add
WORTH_A_WARNING = 1.2  # the estimated gain of another layout over a starved one
MAX_RUNS = 10_000
MANY_WAVES = 30
MACHINE_SIZES = (1, 2, 4, 8, 16)  # the GPU counts that are for rent
LARGEST_USUAL_MACHINE = 8
_NO_LAYOUT = f"No layout of up to {MAX_GPUS} of them fits"

ShapeSource = Callable[[str, str], ModelShape | None]


@dataclass(frozen=True)
class Helpers:
    """The other hosts that a cell needs: any `count` of these."""

    hosts: Sequence[str]
    count: int


@dataclass(frozen=True)
class PlannedCell:
    jobs: Sequence[Job]  # more than one in a layout search, the most promising first
    reason: str | None = None  # why it does not fit
    impossible: bool = False  # on any machine, so that the study is at fault
    warnings: Sequence[str] = ()

    @property
    def job(self) -> Job:
        return self.jobs[0]

    @property
    def fits(self) -> bool:
        return self.reason is None

    @property
    def helpers(self) -> Helpers | None:
        """None for a cell that one host serves alone."""
        job = self.job
        return Helpers([mate.host for mate in job.mates], job.helpers) if job.helpers else None

    @property
    def claim(self) -> str:
        """The same on hosts that would make the same runs, and so can share the cell."""
        return keys.digest([job.id for job in self.jobs])


def plan(
    study: Study,
    machine: Machine,
    shape_of: ShapeSource,
    method: Method = CURRENT,
    stored_setups: frozenset[str] = frozenset(),
    folder: Path = Path(),
    others: Sequence[Machine] = (),
) -> list[PlannedCell]:
    """A model's cells are next to each other, so that it is downloaded once and can then make way.

    `folder` is the study's, where the relative paths that it names start. `others` are the sweep's other hosts.
    """
    stated = []
    variants = list(study.variants) or [""]
    text = passages.read(folder / Path(study.perplexity_text or passages.SHIPPED).expanduser())
    for model, variant in product(_chosen(study, machine.variables.only), variants):
        settings_on = partial(_settings, study, model, variant)
        settings = settings_on(machine)
        shape = shape_of(model.id, model.revision)
        traffic = _traffic(settings, shape, Path() if machine.variables.workload.path else folder)
        settings = settings.model_copy(update={"workload": traffic.workload}) if traffic else settings
        for layout in teams.stated_layouts(settings, machine, shape):
            baseline = len(variants) > 1 and variant == variants[0]
            job = Job(machine, model, shape, variant, baseline, settings, layout, method, stored_setups)
            job = replace(job, traffic=traffic, passages=text if model.family else ())
            stated.append(teams.with_others(job, others, settings_on))
    cells = _without_twins([_cell(job) for job in _told_apart(stated)])
    if sum(_least_runs(cell.job) for cell in cells if cell.fits) > MAX_RUNS:
        raise InputError(
            f"The study asks {machine.host} for more than {MAX_RUNS:,} runs. Lower repeats or conversations."
        )
    return cells


def _settings(study: Study, model: Model, variant: str, machine: Machine) -> Settings:
    layers = Settings(**machine.type.settings), *study.layers(machine.type_id, model, variant), machine.variables
    try:
        return resolve(layers)
    except ValidationError as error:
        problem = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise InputError(f"The settings of {model.id} on {machine.gpu} disagree. {problem}") from None


def _without_twins(cells: Sequence[PlannedCell]) -> list[PlannedCell]:
    """Two entries of a model may differ only on another GPU type."""
    return list({cell.claim: cell for cell in cells}.values())


def _traffic(settings: Settings, shape: ModelShape | None, folder: Path) -> workloads.ReadTraffic | None:
    if settings.workload.kind != "file":
        return None
    context = int(from_flags(settings.server_args).context or (shape and shape.context) or 0)
    most = workloads.MAX_REPLAYED + 1 if settings.num_prompts == "auto" else settings.num_prompts
    return workloads.read(
        settings.workload, folder, context or None, replayed=most if settings.rate == "recorded" else None
    )


def _told_apart(jobs: Sequence[Job]) -> Iterator[Job]:
    """Where a study lists one model twice, each entry is named by the settings that differ."""
    alike = defaultdict(list)
    for job in jobs:
        alike[job.cell_key].append(job.described)
    names = {cell: distinctions.differing(described) for cell, described in alike.items()}
    return (replace(job, distinction=distinctions.label(job.described, names[job.cell_key])) for job in jobs)


def _least_runs(job: Job) -> int:
    if job.schedule.rate:
        return rate_time.run_count(job)
    return sum(map(job.schedule.runs_at, job.schedule.concurrency or [job.capacity]))


def refuse_unworkable(cells: Sequence[PlannedCell]) -> None:
    """Stop a sweep that could only waste rent, before anything is installed."""
    for machine in (cell.job.machine for cell in cells if cell.job.machine.type.device == "other"):
        raise InputError(f"Host {machine.host}: {_undriven(machine)}")
    if problems := [cell for cell in cells if cell.impossible] or (cells if not any(c.fits for c in cells) else []):
        opening = "The study has a layout that cannot work" if problems[0].impossible else "No cell of the study fits"
        raise InputError("\n".join([f"{opening}:", *(f"  {cell.job.label}: {cell.reason}" for cell in problems)]))


def _chosen(study: Study, only: str | list[str]) -> list[Model]:
    """The models whose ids contain one of the words."""
    words = [only] if isinstance(only, str) else only
    for word in words:
        if not any(word.lower() in model.id.lower() for model in study.models):
            raise InputError(f"No model of the study matches {word!r}. {suggest(word, {m.id for m in study.models})}")
    return [model for model in study.models if any(word.lower() in model.id.lower() for word in words or [""])]


def _cell(job: Job) -> PlannedCell:
    if job.machine.type.device == "other":
        return PlannedCell([job], _undriven(job.machine), impossible=True)
    jobs = [job]
    if job.settings.layout != "fixed" and (ranked := fitting_layouts(job) or _grown(job)):
        jobs = _plausible(ranked, job) if job.settings.layout == "search" else [_safest_best(ranked, job)]
    job = jobs[0]
    if reason := _impossibility(job):
        return PlannedCell(jobs, reason, impossible=True)
    if reason := _machine_misfit(job) or teams.misfit(job):
        return PlannedCell(jobs, reason)
    # An older method's folder may have runs of a layout that its own estimate admitted.
    if job.fit and (reason := job.fit.misfit()) and not (job.first_fit and job.first_fit.fits):
        return PlannedCell(jobs, f"{reason}. {_way_to_fit(job)}")
    return PlannedCell(jobs, warnings=list(_warnings(job)))


def _grown(job: Job) -> list[Job]:
    """Where the study leaves the number of machines open, a cell takes as many of the sweep's as it needs."""
    is_open = "nodes" not in job.settings.model_fields_set
    return _in_smallest_team(job, min(MAX_NODES, len(job.mates) + 1)) if is_open else []


def _in_smallest_team(job: Job, most: int) -> list[Job]:
    """The layouts of a cell that is too large for its machine, on the fewest machines that hold it with ease."""
    gpus = job.machine.count
    if not gpus or job.layout.gpus != gpus * job.layout.nodes or not job.method.models_engine:
        return []
    doubtful: list[Job] = []
    for nodes in range(2, most + 1):
        ranked = fitting_layouts(replace(job, layout=Layout(gpus * nodes, nodes=nodes)))
        if ranked and not teams.impossibility(ranked[0]):
            if not _in_doubt(ranked[0]):
                return ranked
            doubtful = doubtful or ranked
    return doubtful


def _undriven(machine: Machine) -> str:
    return (
        f"rentbench drives only NVIDIA's GPUs, and {machine.type.title} is not one. Run `vllm bench serve"
        " --save-result` there yourself, and give its files to `rentbench import`."
    )


def _way_to_fit(job: Job) -> str:
    """Names the smallest layout that holds the model and fills a machine. Like any reason, it has no full stop."""
    count = job.machine.count or 0
    whole = replace(job, method=CURRENT, layout=Layout(count))
    on_one = _way_to_fit_one_machine(job)
    if not count or fitting_layouts(whole) or not (team := _in_smallest_team(whole, MAX_NODES)):
        return on_one
    layout = team[0].layout
    in_team = f"It fits as {str(layout).removeprefix('1 × ')} of this size: set {layout.settings_over(job.layout)}"
    return in_team if count >= LARGEST_USUAL_MACHINE or on_one.startswith(_NO_LAYOUT) else f"{in_team}. {on_one}"


def _way_to_fit_one_machine(job: Job) -> str:
    roomy = replace(job, method=CURRENT, machine=replace(job.machine, count=None, shm_mib=None))
    sizes = {job.machine.count, *MACHINE_SIZES}  # any other would leave GPUs idle
    every = _layouts(replace(roomy, layout=Layout(MAX_GPUS)))
    layouts = (replace(one, gpus=one.size) for one in every if one.size in sizes)
    tried = (replace(roomy, layout=one) for one in sorted(layouts, key=lambda one: (one.size, one.pp, one.dp)))
    fitting = (one.layout for one in tried if _can_serve(one) and not _in_doubt(one))
    if (smallest := next(fitting, None)) is None:
        return f"{_NO_LAYOUT}: choose a larger GPU, a quantised model or a shorter context"

    def advice(layout: Layout) -> str:
        name = str(layout).removeprefix("1 × ")
        if layout.size > (job.machine.count or MAX_GPUS):
            return f"{name}, which needs a machine of {layout.size} GPUs"
        more = f", with gpus: {layout.size}" if job.settings.gpus and layout.size > job.layout.gpus else ""
        more += "" if job.machine.count else f", on a machine of {layout.size} GPUs"
        return f"{name}: set {layout.settings_over(job.layout)}{more}"

    usual = next((one for one in fitting if one.pp == 1), None) if smallest.pp > 1 else None
    otherwise = f". Without PP it is {advice(usual)}" if usual else ""
    return f"The smallest layout that fits is {advice(smallest)}{otherwise}"


def _impossibility(job: Job) -> str | None:
    workload, context = job.settings.workload, job.options.context
    if context and context < workload.longest:
        return f"The workload's {workload.longest:,} tokens exceed the context of {context:,.0f}. Shorten it."
    if workload.kind == "multi-turn" and job.settings.client == "python":
        return "vLLM's Python client has no multi-turn mode. Set client to auto."
    if job.settings.routing == "sticky" and workload.kind != "multi-turn":
        return f"Sticky routing has no effect on a {workload.kind} workload. Remove routing, or use multi-turn."
    prompts, highest = job.schedule.num_prompts, max(job.schedule.concurrency, default=0)
    if prompts and prompts < highest:
        return f"{prompts} prompts can never reach a concurrency of {highest}. Raise the number, or set it to auto."
    return traffic_checks.impossibility(job) or teams.impossibility(job) or _flaw(job)


def _flaw(job: Job) -> str | None:
    if job.shape is None:
        return None
    if problem := flaw(job.layout, job.shape):
        return problem
    understood = not (job.shape.unread or job.options.unplanned)
    problem = token_shards_flaw(job.layout, job.shape, job.options.token_shards) if understood else None
    return problem and f"{problem} Change tp, or {TOKEN_SHARDS_FLAG}."


def _machine_misfit(job: Job) -> str | None:
    layout, machine = job.layout, job.machine
    if machine.count and layout.gpus > machine.count * layout.nodes:
        return f"the machine has {machine.count} × {machine.gpu}"
    names = machine.stated.get("names")
    if machine.gpu_name and names and catalogue.gpu_id(machine.gpu_name) not in map(catalogue.gpu_id, names):
        return f"the host has {machine.gpu_name}, which is not among the names of {machine.gpu} in gpu_types"
    if not layout.replicas:
        return f"one replica needs {layout.size} GPUs"
    if job.settings.kv_cache == "host" and machine.type.device == "cpu":
        return "vLLM keeps a KV cache in host memory only beside a GPU"
    if layout.expert_parallel and not job.options.expert_parallel:
        return "server_args turns off the expert parallelism of this layout"
    if machine.shm_mib is not None and job.shared_memory_gb * 1e9 > machine.shm_mib * 2**20:
        return (
            f"its KV caches in host memory need {job.shared_memory_gb:g} GB, and /dev/shm has"
            f" {machine.shm_mib * 2**20 / 1e9:.0f} GB (enlarge it, or lower kv_memory_gb)"
        )
    return None


def _layouts(job: Job) -> Iterator[Layout]:
    """Those that rentbench may choose for a cell. An older method keeps to the ones that it knew."""
    if job.shape is None:
        return
    current, wanted = job.method.models_engine, job.settings.expert_parallel
    tries_dp = current and job.machine.type.device == "cuda" and job.settings.routing == "least-busy"
    shape = job.shape if current else replace(job.shape, kinds=(), pattern=())
    gpus, nodes = job.layout.gpus, job.layout.nodes
    for one in every_layout(gpus, shape) if nodes == 1 else spanning_layouts(gpus // nodes, nodes, shape):
        spread_as_wanted = one.tp * one.dp == 1 or wanted in ("auto", one.expert_parallel)
        if job.prefill:
            routable = teams.can_hand_over(job.prefill, one)
        else:
            routable = job.settings.routing != "cache-aware" or one.replicas > 1
        if spread_as_wanted and routable and (one.dp == 1 or tries_dp or one == job.layout):
            yield one


def fitting_layouts(job: Job) -> list[Job]:
    """The cell at every layout that fits, best first. Expert parallelism comes after its plain twin.

    Layouts that may well fail to start are last, and TP goes before PP that promises no more.
    """

    def merit(one: Job) -> tuple[float, ...]:
        if not job.method.models_engine:
            return (one.promise,)
        return not _in_doubt(one), one.promise, -one.layout.pp

    return sorted(filter(_can_serve, (replace(job, layout=one) for one in _layouts(job))), key=merit, reverse=True)


def _can_serve(job: Job) -> bool:
    if job.first_fit:
        return not _machine_misfit(job) and job.first_fit.fits
    return not (_machine_misfit(job) or _flaw(job) or (job.fit and job.fit.misfit()))


def _safest_best(ranked: Sequence[Job], stated: Job) -> Job:
    """Where no search can fall back on another layout, DP is taken only if the study states it or nothing else fits."""
    return next((job for job in ranked if job.layout.dp == 1 or stated.layout.dp > 1), ranked[0])


def _plausible(ranked: Sequence[Job], stated: Job) -> list[Job]:
    """The layouts worth measuring. The one that the study states is among them, if it fits.

    Few measured runs stand behind the estimates for DP, and none behind those for PP. So only the best layout with DP
    is taken, and neither can push out the best layout of TP alone. Where load probes make a try cheap, so is any
    layout that the estimate cannot tell from the best.
    """
    with_dp, plain = ([job for job in ranked if (job.layout.dp > 1) == wanted] for wanted in (True, False))
    least = PLAUSIBLE_SHARE * (plain or with_dp)[0].promise
    tp_alone = [job for job in plain if job.layout.pp == 1 < job.layout.tp and job.method.models_engine]
    near = dict.fromkeys(job.layout for job in (*with_dp[:1], *tp_alone[:1], *plain) if job.promise >= least)
    hopeful = sorted((job for job in ranked if job.is_probed and not _in_doubt(job)), key=lambda job: -job.hope)
    level = [job.layout for job in hopeful[:MAX_HOPEFUL] if job.hope >= HOPEFUL_SHARE * hopeful[0].hope]
    return [job for job in ranked if job.layout in (*list(near)[:MAX_LAYOUTS], *level, stated.layout)]


def _in_doubt(job: Job) -> bool:
    return bool(job.fit and job.fit.in_doubt)


def _warnings(job: Job) -> Iterator[str]:
    if job.layout.idle_gpus:
        yield f"{job.layout.idle_gpus} of the {job.layout.gpus} GPUs stay idle, and count in the cost."
    if job.settings.vllm_version == server_flags.VERSION:
        yield from server_flags.doubts(job.server_args)
    current = replace(job, method=CURRENT)
    if job.method != CURRENT and (current.setup_key != job.setup_key or current.is_probed):
        yield "The results folder keeps the older method that it was begun with. For the current one, use a new folder."
    if job.machine.nvlink and job.layout.size > 1 and peer_to_peer.is_turned_off(job.settings.env):
        yield "env turns peer-to-peer off, and on NVLink such runs are invalid. Remove that, or use --include-invalid."
    if pacing := client.pacing(job.settings.client_args):
        yield f"With {pacing}, runs measure that load and not capacity. They are ranked apart from the others."
    yield from traffic_checks.warnings(job)
    yield from teams.warnings(job)
    yield from _store_warnings(job)
    if job.layout.dp > 1 and job.machine.type.device == "cpu":
        yield "vLLM's CPU build cannot pass tokens between DP ranks, and dies at the first request. Remove dp."
    if job.fit is None:
        yield "Fit not checked: the model's shape could not be read from here. The study's layout is used as it is."
    else:
        yield from _cache_warnings(job, job.fit)


def _store_warnings(job: Job) -> Iterator[str]:
    schedule, settings = job.schedule, job.settings
    lowest = min(schedule.concurrency, default=job.capacity)
    if job.waves_apart and (runs := schedule.runs_at(lowest)) > MANY_WAVES * settings.repeats:
        yield f"Each wave of conversations is a run, which makes {runs:,} at a concurrency of {lowest}. Ask for fewer."
    if job.shared_memory_gb:
        yield f"The KV caches in host memory need {job.shared_memory_gb:g} GB of /dev/shm."
    scattered = settings.workload.kind == "multi-turn" and settings.routing == "least-busy" and job.layout.replicas > 1
    if settings.routing == "sticky" and job.layout.dp > 1:
        yield "Sticky routing keeps a conversation on one replica, and vLLM still sends its turns to any DP rank there."
    if scattered and settings.kv_cache != "none":
        yield "Turns go to any replica, which favours a shared folder. To be fair, give the study routing: sticky."


def _cache_warnings(job: Job, fit: Fit) -> Iterator[str]:
    if fit.unchecked:
        yield f"Fit not checked: {fit.unchecked}"
    if fit.sequences is None or fit.kv_tokens is None:
        return
    if misfit := fit.misfit():
        yield f"vLLM may not start, since {misfit}. {_way_to_fit(job)}."
    elif fit.thin_margin:
        yield (
            f"Thin margin: each GPU has about {(fit.cache_bytes or 0) / 2**30:.1f} GiB for the KV cache, give or take"
            f" {fit.doubt_bytes / 2**30:.1f}, so vLLM may hold far fewer sequences or not start. More GPUs in a"
            " replica are safer."
        )
    if fit.lacks_states and fit.state_limit and fit.state_limit < (limit := job.batch_limit // job.layout.dp):
        yield (
            f"The cache holds the recurrent state of about {fit.state_limit} sequences, so vLLM may refuse to start"
            f" with {limit}. Add {BATCH_LIMIT_FLAG} {fit.state_limit} to server_args."
        )
    job = replace(job, method=replace(job.method, models_engine=True))  # advice is never an older method's
    best = next(iter(fitting_layouts(job)), job)
    starved = fit.sequences < max(job.highest_concurrency, best.capacity if not job.schedule.concurrency else 0)
    if starved and best.fit and best.promise > WORTH_A_WARNING * job.promise:
        yield (
            f"Starved: the KV caches hold {fit.sequences} sequences in all. {best.layout} would hold"
            f" {best.fit.sequences}; set {best.layout.settings_over(job.layout)}, or use --tune."
        )
    if job.settings.kv_cache == "host" and job.kv_memory_gb < job.working_set_gb:
        yield (
            f"Each replica has {job.kv_memory_gb:g} GB of host memory for a working set of"
            f" {job.working_set_gb:.1f} GB, so it will seldom hit. Raise kv_memory_gb."
        )
    workload = job.settings.workload
    if workload.kind in ("repeated-prefix", "multi-turn"):
        conversations = job.schedule.size(job.highest_concurrency)
        working_set = workload.shared_tokens + workload.history_tokens(conversations)
        held = fit.kv_tokens * job.layout.replicas
        verdict = "exceeds" if working_set > held else "fits in"
        outlook = "can pay" if working_set > held else "has little to gain"
        yield f"The working set, {working_set:,} tokens, {verdict} the GPUs' KV cache ({held:,}): a store {outlook}."
