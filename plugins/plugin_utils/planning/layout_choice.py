"""Which layouts can serve a cell, which of them to measure, and what would fit where none does."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..capacity.layout import Layout, every_layout, flaw, spanning_layouts, token_shards_flaw
from ..capacity.speed import dp_caution
from ..config import catalogue
from ..config.settings import MAX_GPUS, MAX_NODES
from ..grouping import group
from . import engine_choice, teams
from .forecast import Forecast, forecast, unmet
from .job import Job

MAX_LAYOUTS = 4  # in a layout search
PLAUSIBLE_SHARE = 0.5  # of the best layout's estimated throughput
MAX_LEVEL, LEVEL_SHARE = 6, 0.92  # the same two, for those that are added where a try is cheap
MACHINE_SIZES = (1, 2, 4, 8, 16)  # the GPU counts that are for rent
LARGEST_USUAL_MACHINE = 8
_NO_LAYOUT = f"No layout of up to {MAX_GPUS} of them fits"


def candidates(job: Job) -> list[Job]:
    """Choose the layouts to measure, the most promising first.

    The stated layout stands where it is fixed, or where no layout fits. It also stands where it may hold a model
    of which only the size is known.
    """
    if job.settings.layout == "fixed" or (job.shape and job.shape.is_guessed and _can_serve(job)):
        return [job]
    ranked = fitting_layouts(job) or _grown(job)
    if not ranked:
        return [job]
    return _plausible(ranked, job) if job.settings.layout == "search" else [_safest_best(ranked, job)]


def fitting_layouts(job: Job) -> list[Job]:
    """Return the cell at every layout that fits, best first.

    Expert parallelism comes after the same split without it. Layouts that may well fail to start are last, and TP goes
    before PP that promises no more.
    """

    def merit(one: Job) -> tuple[float, ...]:
        return not in_doubt(one), one.load.cautious_tok_s, -one.layout.pp

    return sorted(filter(_can_serve, (replace(job, layout=one) for one in _layouts(job))), key=merit, reverse=True)


def most_promising(jobs: Sequence[Job]) -> tuple[Job, Forecast] | None:
    """Return the layout that should serve the most, within its objective if it has one. Of equals, the first."""
    able = [(job, expected) for job in jobs if not unmet(job) and (expected := forecast(job))]
    return max(able, key=lambda pair: (not in_doubt(pair[0]), pair[1].requests_s), default=None)


def _layouts(job: Job) -> Iterator[Layout]:
    """Yield the layouts that rentbench may choose for a cell."""
    if job.shape is None:
        return
    shape, wanted = job.shape, job.settings.expert_parallel
    tries_dp = job.machine.type.device == "cuda" and job.settings.routing == "least-busy"
    gpus, nodes = job.layout.gpus, job.layout.nodes
    for one in every_layout(gpus, shape) if nodes == 1 else spanning_layouts(gpus // nodes, nodes, shape):
        spread_as_wanted = one.tp * one.dp == 1 or wanted in ("auto", one.expert_parallel)
        if job.prefill:
            routable = teams.can_hand_over(job.prefill, one)
        else:
            routable = job.settings.routing != "cache-aware" or one.replicas > 1
        if spread_as_wanted and routable and (one.dp == 1 or tries_dp or one == job.layout):
            yield one


def _can_serve(job: Job) -> bool:
    return not (machine_misfit(job) or layout_flaw(job) or (job.fit and job.fit.misfit()))


def layout_flaw(job: Job) -> str | None:
    if problem := job.engine.layout_flaw(job.settings, job.layout, job.shape):
        return problem
    shards, flag = job.server.options.token_shards, job.engine.names.token_shards
    if job.layout.tp % shards:
        return f"TP{job.layout.tp} cannot be divided into {shards} shards. Change tp, or {flag}."
    if job.shape is None or job.shape.is_guessed or not job.engine.has_limits:
        return None
    if problem := flaw(job.layout, job.shape):
        return problem
    understood = not (job.shape.unread or job.server.options.unplanned)
    problem = token_shards_flaw(job.layout, job.shape, shards) if understood else None
    return problem and f"{problem} Change tp, or {flag}."


def machine_misfit(job: Job) -> str | None:
    layout, machine = job.layout, job.machine
    if machine.count and layout.gpus > machine.count * layout.nodes:
        return f"the machine has {machine.count} × {machine.gpu}"
    names = machine.stated.get("names")
    if machine.gpu_name and names and catalogue.gpu_id(machine.gpu_name) not in map(catalogue.gpu_id, names):
        return f"the host has {machine.gpu_name}, which is not among the names of {machine.gpu} in gpu_types"
    if not layout.replicas:
        return f"one replica needs {layout.size} GPUs"
    if job.settings.kv_cache == "host" and machine.type.device == "cpu":
        return f"{job.engine.title} keeps a KV cache in host memory only beside a GPU"
    if layout.expert_parallel and not job.server.options.expert_parallel:
        return "server_args turns off the expert parallelism of this layout"
    if machine.shm_mib is not None and job.kv_memory.shared_memory_gb * 1e9 > machine.shm_mib * 2**20:
        return (
            f"its KV caches in host memory need {job.kv_memory.shared_memory_gb:g} GB, and /dev/shm has"
            f" {machine.shm_mib * 2**20 / 1e9:.0f} GB (enlarge it, or lower kv_memory_gb)"
        )
    return None


def _safest_best(ranked: Sequence[Job], stated: Job) -> Job:
    """Choose the one layout to measure.

    Where no search can fall back on another layout, DP is taken only if the study states it or nothing else fits.
    """
    return next((job for job in ranked if job.layout.dp == 1 or stated.layout.dp > 1), ranked[0])


def _plausible(ranked: Sequence[Job], stated: Job) -> list[Job]:
    """Return the layouts worth measuring. The one that the study states is among them, if it fits.

    No measured runs stand behind the estimates for DP or PP. So only the best layout with DP is taken, and neither can
    push out the best layout of TP alone. Where runs begin mid-stream a try is cheap, so any layout that the estimate
    cannot tell from the best is taken too. So is the TP that is best within an objective, whatever its peak.
    """
    with_dp, plain = ([job for job in ranked if (job.layout.dp > 1) == wanted] for wanted in (True, False))
    least = PLAUSIBLE_SHARE * (plain or with_dp)[0].load.cautious_tok_s
    tp_alone = [job for job in plain if job.layout.pp == 1 < job.layout.tp]
    near = dict.fromkeys(
        job.layout for job in (*with_dp[:1], *tp_alone[:1], *plain) if job.load.cautious_tok_s >= least
    )
    cheap = [job for job in ranked if job.schedule.is_search and job.schedule.start == "mid-stream"]
    sure = sorted((job for job in cheap if not in_doubt(job)), key=_level, reverse=True)
    level = [job.layout for job in sure[:MAX_LEVEL] if _level(job) >= LEVEL_SHARE * _level(sure[0])]
    of_each_tp = [alike[0] for alike in group(ranked, lambda job: job.layout.tp).values()]
    within_objective = most_promising(of_each_tp) if stated.settings.objective else None
    quick = [within_objective[0].layout] if within_objective else []
    return [job for job in ranked if job.layout in (*list(near)[:MAX_LAYOUTS], *level, *quick, stated.layout)]


def _level(job: Job) -> float:
    """A model with experts has many layouts with DP, and without the caution they would fill a search."""
    if job.server.options.stalls_in_pipeline:
        return job.load.cautious_tok_s
    return job.load.tok_s / dp_caution(job.layout)


def in_doubt(job: Job) -> bool:
    return bool(job.fit and job.fit.in_doubt)


def _grown(job: Job) -> list[Job]:
    """Return the layouts of a cell on several machines.

    Where the study leaves the number of machines open, a cell takes as many of the sweep's as it needs.
    """
    is_open = "nodes" not in job.settings.model_fields_set
    return _in_smallest_team(job, min(MAX_NODES, len(job.mates) + 1)) if is_open else []


def _in_smallest_team(job: Job, most: int) -> list[Job]:
    """Return the layouts of a cell that is too large for its machine, on the fewest machines that hold it with ease."""
    gpus = job.machine.count
    if not gpus or job.layout.gpus != gpus * job.layout.nodes or not engine_choice.is_installed(job.settings):
        return []
    doubtful: list[Job] = []
    for nodes in range(2, most + 1):
        ranked = fitting_layouts(replace(job, layout=Layout(gpus * nodes, nodes=nodes)))
        if ranked and not teams.impossibility(ranked[0]):
            if not in_doubt(ranked[0]):
                return ranked
            doubtful = doubtful or ranked
    return doubtful


def way_to_fit(job: Job) -> str:
    """Name the smallest layout that holds the model and fills a machine. Like any reason, it has no full stop."""
    count = job.machine.count or 0
    whole = replace(job, layout=Layout(count))
    on_one = _way_to_fit_one_machine(job)
    if not count or fitting_layouts(whole):
        return on_one
    team = _in_smallest_team(whole, MAX_NODES)
    if not team:
        return on_one
    layout = team[0].layout
    in_team = f"It fits as {str(layout).removeprefix('1 × ')} of this size: set {layout.settings_over(job.layout)}"
    return in_team if count >= LARGEST_USUAL_MACHINE or on_one.startswith(_NO_LAYOUT) else f"{in_team}. {on_one}"


def _way_to_fit_one_machine(job: Job) -> str:
    roomy = replace(job, machine=replace(job.machine, count=None, shm_mib=None))
    sizes = {job.machine.count, *MACHINE_SIZES}  # any other would leave GPUs idle
    every = _layouts(replace(roomy, layout=Layout(MAX_GPUS)))
    layouts = (replace(one, gpus=one.size) for one in every if one.size in sizes)
    tried = (replace(roomy, layout=one) for one in sorted(layouts, key=lambda one: (one.size, one.pp, one.dp)))
    fitting = (one.layout for one in tried if _can_serve(one) and not in_doubt(one))
    smallest = next(fitting, None)
    if smallest is None:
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
