"""What a study asks of one model in one variant, whatever serves it: a host, or a server at a URL."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import TypeVar

from ..capacity import context
from ..config import distinctions, flags, passages
from ..config.model_shape import ModelShape
from ..config.settings import Settings, engines_in
from ..config.study import Model, Study
from ..config.traffic import workloads
from ..config.traffic.workloads import ReadTraffic
from ..engines import client, known
from ..engines.engine import Engine
from ..errors import InputError, suggest
from ..grouping import group
from ..records.record import METHOD, Setup, StatedLayout
from ..records.window import Measure
from ..search.schedule import Schedule, Start
from . import engine_choice
from .machine import HostVariables

ShapeSource = Callable[[str, str], ModelShape | None]


@dataclass(frozen=True, kw_only=True)
class Entry:
    model: Model
    shape: ModelShape | None
    variant: str
    baseline: bool
    settings: Settings
    traffic: ReadTraffic | None = None  # the file that its workload was made from
    passages: tuple[str, ...] = ()  # on which it is scored, as a build in a family or for a setting that --tune tries
    variant_args: flags.Flags = field(default_factory=dict)  # the server flags that any of the study's variants has
    distinction: str = ""  # the settings that tell it from another entry of the same model

    @property
    def engine(self) -> Engine:
        return engine_choice.engine_of(self.settings)

    @property
    def name(self) -> str:
        """The model, with whatever tells it from the study's other entries."""
        particulars = ", ".join(filter(None, (self.variant, self.distinction)))
        return f"{self.model.id} ({particulars})" if particulars else self.model.id

    @property
    def why_only_batch(self) -> str | None:
        settings = self.settings
        if settings.rate == "recorded":
            return "a replay has the times of its file"
        return client.why_only_batch(settings.workload, settings.client, settings.client_args)

    @property
    def measure(self) -> Measure:
        return "batch" if self.settings.asks_for_batch or self.why_only_batch else "steady"

    def schedule_of(self, setup_key: str, replicas: int, *, mid_stream: bool) -> Schedule:
        """Return the runs that the settings ask of a setup. `mid_stream` says whether its servers allow that start."""
        settings, workload, is_steady = self.settings, self.settings.workload, self.measure == "steady"
        replayed = self.traffic.source.replayed if self.traffic else None
        stated = None if settings.num_prompts == "auto" or is_steady else settings.num_prompts
        mid_stream &= client.can_begin_mid_stream(workload, settings.client_args, settings.server_args)
        start: Start = "mid-stream" if mid_stream else "apart"
        # Latencies at a concurrency are only a bound, so an objective is searched at arrival rates.
        seeks_rate = is_steady and settings.objective and settings.concurrency == "auto"
        return Schedule(
            setup=setup_key,
            replicas=replicas,
            concurrency=[] if settings.concurrency == "auto" else settings.concurrency,
            num_prompts=workload.conversations or replayed or stated,
            waves=settings.waves,
            min_duration_s=0 if workload.runs_waves_apart else settings.min_duration_s,
            multiple_of=workload.prefixes,
            repeats=settings.repeats,
            objective=settings.objective,
            waves_apart=workload.runs_waves_apart,
            rate=settings.rate or ("auto" if seeks_rate else None),
            start=start if is_steady else "together",
            output_len=workload.output_len,
            varies=workload.varies,
            tail_waves=self.traffic.tail_waves if self.traffic else 0,
        )

    def setup_on(self, host: str, gpu: str, gpus: int) -> Setup:
        """Return what every record of this entry says. The caller adds the key, and how the model is served."""
        return Setup(
            setup="",
            host=host,
            gpu=gpu,
            gpus=gpus,
            model=self.model.id,
            family=self.model.family,
            variant=self.variant,
            engine=self.engine.name,
            baseline=self.baseline,
            method=METHOD,
            measure=self.measure,
            workload=self.settings.workload,
            layout=StatedLayout(),
            objective=self.settings.objective,
            demand=self.traffic.demand if self.traffic else None,
            traffic_file=Path(self.traffic.source.path).name if self.traffic else "",
        )


AnyEntry = TypeVar("AnyEntry", bound=Entry)


def entries(
    study: Study,
    gpu: str,
    defaults: Settings,
    variables: HostVariables,
    shape_of: ShapeSource,
    folder: Path,
    *,
    at_url: bool = False,
) -> list[Entry]:
    """List each chosen model in each variant and engine, with its settings on a GPU type.

    `folder` is the study's, where the relative paths that it names start.
    """
    variants = list(study.variants) or [""]
    text = passages.read(folder / Path(study.perplexity_text or passages.SHIPPED).expanduser())
    found = []
    for model, variant in product(_chosen(study, variables.only), variants):
        layers = [defaults, *study.layers(gpu, model, variant), variables]
        layers = engine_choice.for_any_engine(layers) if at_url else layers
        shape = shape_of(model.id, model.revision)
        for engine in engines_in(layers):
            settings = engine_choice.settings_of(model, gpu, layers, engine)
            traffic = _traffic(settings, shape, Path() if variables.workload.path else folder)
            entry = Entry(
                model=model,
                shape=shape,
                variant=variant,
                baseline=len(variants) > 1 and variant == variants[0],
                settings=settings.model_copy(update={"workload": traffic.workload}) if traffic else settings,
                traffic=traffic,
                passages=text,
                variant_args=_variant_args(study, engine),
            )
            found.append(entry)
    return found


def _variant_args(study: Study, engine: str) -> flags.Flags:
    layers = (layer for variant in study.variants.values() for layer in (variant, variant.per_engine.get(engine)))
    return {flag: values for layer in layers if layer for flag, values in layer.server_args.items()}


def told_apart(listed: Sequence[AnyEntry], setup_of: Callable[[AnyEntry], Setup]) -> list[AnyEntry]:
    """Name each entry by its engine, and by the settings that differ where a study lists one model twice."""
    setups = [setup_of(entry) for entry in listed]
    alike = group(setups, lambda setup: setup.cell_key)
    differing = {cell: distinctions.differing([one.settings or {} for one in same]) for cell, same in alike.items()}
    named = []
    for entry, setup in zip(listed, setups, strict=True):
        parts = known.label(setup, setups), distinctions.label(setup.settings or {}, differing[setup.cell_key])
        named.append(replace(entry, distinction=", ".join(filter(None, parts))))
    return named


def _chosen(study: Study, only: str | list[str]) -> list[Model]:
    """Return the models whose ids contain one of the words."""
    words = [only] if isinstance(only, str) else only
    for word in words:
        if not any(word.lower() in model.id.lower() for model in study.models):
            raise InputError(f"No model of the study matches {word!r}. {suggest(word, {m.id for m in study.models})}")
    return [model for model in study.models if any(word.lower() in model.id.lower() for word in words or [""])]


def model_context(shape: ModelShape | None, settings: Settings) -> int | None:
    """Return the longest sequence that the engine allows a model under these settings, or None if that is unknown."""
    options = engine_choice.engine_of(settings).from_flags(settings.server_args)
    return context.limit(shape, options, engine_choice.planned_release(settings))


def _traffic(settings: Settings, shape: ModelShape | None, folder: Path) -> ReadTraffic | None:
    if settings.workload.kind != "file":
        return None
    stated = engine_choice.engine_of(settings).from_flags(settings.server_args).context
    longest = int(stated or model_context(shape, settings) or 0)
    most = workloads.MAX_REPLAYED + 1 if settings.num_prompts == "auto" else settings.num_prompts
    replayed = most if settings.rate == "recorded" else None
    return workloads.read(settings.workload, folder, longest or None, replayed=replayed)
