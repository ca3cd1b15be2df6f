"""What each machine would serve in its best layout, what that would cost, and why the others are dropped."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

from ..analysis.estimates import Costing
from ..analysis.needs import Needs
from ..control.inventory import TUNE
from ..plugins.plugin_utils.capacity.layout import Layout
from ..plugins.plugin_utils.config import catalogue
from ..plugins.plugin_utils.config.model_shape import ModelShape
from ..plugins.plugin_utils.config.settings import MAX_GPUS
from ..plugins.plugin_utils.config.study import Study
from ..plugins.plugin_utils.config.variable_names import PREFIX
from ..plugins.plugin_utils.errors import InputError
from ..plugins.plugin_utils.grouping import group
from ..plugins.plugin_utils.planning import estimate, forecast, machine
from ..plugins.plugin_utils.planning.estimate import Span
from ..plugins.plugin_utils.planning.forecast import Forecast
from ..plugins.plugin_utils.planning.job import Job
from ..plugins.plugin_utils.planning.layout_choice import fitting_layouts, in_doubt, most_promising
from ..plugins.plugin_utils.planning.plan import PlannedCell, plan
from ..plugins.plugin_utils.scheduling import time_left
from .offers import Offer

# The model is too large, or too slow, or cannot run as the study asks; or the machine cannot be planned.
Cause = Literal["memory", "objective", "study", "machine"]


class Range(NamedTuple):
    likely: float
    low: float
    high: float


@dataclass(frozen=True)
class Dropped:
    gpu: str
    gpus: int
    cause: Cause
    reason: str  # without a full stop


@dataclass(frozen=True)
class Serving:
    """One machine, whatever its price."""

    cells: Sequence[PlannedCell]  # that a trial would measure
    job: Job  # the best of their layouts
    forecast: Forecast

    @property
    def replica_gpus(self) -> int:
        return self.job.layout.size

    @property
    def may_not_fit(self) -> bool:
        return in_doubt(self.job)

    @property
    def is_safe(self) -> bool:
        """Whether a trial should give an answer, even at the bad end of the estimate."""
        return not (self.may_not_fit or self.forecast.may_miss)

    @cached_property
    def trial_time(self) -> Span:
        job = self.job
        downloads = estimate.downloading(job.download.size_gb) + estimate.pulling(cell.job for cell in self.cells)
        measuring = time_left.of_cells(self.cells, (), estimate.NO_EXPERIENCE)
        return estimate.together([estimate.provisioning(job.machine.type.device), downloads, *measuring])


@dataclass(frozen=True, eq=False)
class Choice:
    offer: Offer
    serving: Serving
    costing: Costing

    @property
    def requests_s(self) -> Range:
        expected = self.serving.forecast
        return Range(expected.requests_s, expected.low, expected.high)

    @cached_property
    def usd_per_mtok(self) -> Range:
        return self._range_of(self.costing.usd_per_mtok)

    @cached_property
    def usd(self) -> Range:
        """What choices are compared by: the cost of a month, or of a million tokens where there is no demand."""
        return self._range_of(self.costing.usd)

    def _range_of(self, cost: Callable[[float, float], float]) -> Range:
        price, speed = self.offer.usd_per_hour, self.requests_s
        return Range(cost(price, speed.likely), low=cost(price, speed.high), high=cost(price, speed.low))

    @property
    def trial_usd(self) -> Range:
        time, price = self.serving.trial_time, self.offer.trial_usd_per_hour
        return Range(*(price * seconds / 3600 for seconds in (time.likely, time.low, time.high)))


def weigh(study: Study, shape: ModelShape, offers: Sequence[Offer], needs: Needs) -> tuple[list[Choice], list[Dropped]]:
    """Return a choice for each offer whose machine can serve the study, and the machines that cannot."""
    choices, dropped = [], []
    for (gpu, gpus), alike in sorted(group(offers, lambda offer: (offer.gpu, offer.gpus)).items()):
        found = _serving(study, shape, gpu, gpus)
        if isinstance(found, Dropped):
            dropped.append(found)
        else:
            costing = _costing(found.job, needs)
            choices += [Choice(offer, found, costing) for offer in alike]
    planned = [one for one in dropped if one.cause != "machine"]
    if planned and not choices and all(one.cause == "study" for one in planned):
        raise InputError(f"{study.models[0].id} cannot be served as you ask. {planned[-1].reason}.")
    return choices, dropped


def _costing(job: Job, needs: Needs) -> Costing:
    workload, logged = job.settings.workload, job.traffic.demand if job.traffic else None
    return Costing(workload.mean_input + workload.output_len, needs.demand or logged, needs.headroom)


def _why_unknown(gpu: str, gpus: int) -> str | None:
    known = catalogue.gpu_type(gpu)
    if known.device == "other":
        return "only NVIDIA's GPUs can be measured"
    if not (known.tflops and (known.memory_mib or known.device == "cpu")):
        return "its memory or speed is unknown. Name an exact product that docs/planning.md lists"
    return f"rentbench plans for at most {MAX_GPUS} GPUs in a machine" if gpus > MAX_GPUS else None


def _serving(study: Study, shape: ModelShape, gpu: str, gpus: int) -> Serving | Dropped:
    """Plan a machine as `run --tune` would, and take the layout that should serve the most."""
    if reason := _why_unknown(gpu, gpus):
        return Dropped(gpu, gpus, "machine", reason)
    variables = {PREFIX + name: value for name, value in (TUNE | {"gpu": gpu, "gpu_count": gpus}).items()}
    cells = plan(study, machine.from_inventory(gpu, variables), lambda *_: shape)
    fitting = [cell for cell in cells if cell.fits]
    if not fitting:
        return Dropped(gpu, gpus, "memory" if cells[0].lacks_memory else "study", _misfit(cells[0]).rstrip("."))
    jobs = [job for cell in fitting for job in cell.jobs]
    if best := most_promising(jobs):
        return Serving(fitting, *best)
    quickest = max(fitting_layouts(jobs[0]) or jobs, key=lambda job: job.layout.tp)
    return Dropped(gpu, gpus, "objective", forecast.unmet(quickest) or "no layout is expected to meet it")


def _misfit(cell: PlannedCell) -> str:
    """Return why a cell does not fit. A lack of memory is told for the whole machine, and not for one GPU."""
    gpus = cell.job.layout.gpus
    spread = replace(cell.job, layout=Layout(gpus, pp=gpus)).fit if cell.lacks_memory else None
    reason = (spread and spread.misfit()) or str(cell.problem)
    return reason.replace(f"{gpus} × {cell.job.machine.gpu} has room", "there is room")
