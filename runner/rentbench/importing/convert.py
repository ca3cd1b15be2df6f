"""Build a record from what a file states and what the user's flags add. Nothing is guessed."""

import re
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from pydantic import ValidationError

from ..plugins.plugin_utils.engines.sglang import recorded as sglang
from ..plugins.plugin_utils.engines.vllm import recorded as vllm
from ..plugins.plugin_utils.errors import InputError
from ..plugins.plugin_utils.records import keys, simulated
from ..plugins.plugin_utils.records.client_result import ClientResult
from ..plugins.plugin_utils.records.record import DATASET, ENGINE, LABEL, Evidence, Logged, Provenance, Record
from ..plugins.plugin_utils.records.workload import Workload
from ..plugins.plugin_utils.text import first_problem, one_line
from . import layouts, metadata
from .found import Found, StatedSettings, is_hub_id, whole_number
from .hardware import StatedGpus, contradicted, stated_gpus, with_flags
from .path_names import PathNames, named_settings

T = TypeVar("T")
PRINTED_STEP = 0.01  # tables round to this
_USUAL_BACKENDS = ("openai", "vllm", "sglang")
_MOST_SERVER_SETTINGS = 40  # that are spelt out
# The keys of stored runs were hashed from these fields of a workload and of a layout.
_KEYED = {"kind", "input_len", "output_len", "prefix_len", "prefixes", "turns", "conversations", "think_time_s"}
_KEYED_LAYOUT = {"tp", "pp", "replicas", "expert_parallel"}


@dataclass(frozen=True)
class Given:
    """The user's flags, for what a file does not state."""

    gpu: str | None = None
    gpus: int | None = None
    model: str | None = None
    input_len: int | None = None
    output_len: int | None = None
    label: str | None = None


class UnstatedError(InputError):
    """A result does not say what was measured. Another file with the same figures may."""

    def __init__(self, message: str, figures_key: str = "") -> None:
        super().__init__(message)
        self.figures_key = figures_key


def figures_key(run_key: str) -> str:
    """Return the part of a run's key that is the same for one result, however it was labelled."""
    return run_key.partition("-")[0]


def to_record(found: Found, source: str, names: PathNames, given: Given) -> tuple[Record, list[str]]:
    """Return a result's record, and what the user should be told about it. `source` is the path of its file."""
    try:
        return _to_record(found, one_line(source), names, given)
    except ValidationError as error:
        raise InputError(
            f"the result is incomplete or damaged ({first_problem(error)}). Copy the file again."
        ) from None


def _to_record(found: Found, source: str, names: PathNames, given: Given) -> tuple[Record, list[str]]:
    client, notes = ClientResult.model_validate(found.figures), list(found.settings.notes)
    if not found.is_windowed:
        _check_arithmetic(client)

    stated_model = found.settings.model  # --model may name a path or a nickname
    model = _agreed("--model", given.model, stated_model if is_hub_id(stated_model) else None) or stated_model
    figures = figures_key(keys.imported_run([], _figures(client)))
    if not model and found.is_wrapped:
        model = f"unnamed model {figures[:6]}"
        notes.append("It names no model, so it is ranked alone. To compare it, import it again with --model ID.")
    own, outer = (_without(model, texts) for texts in (found.settings.names + names.own, names.outer))
    settings = _with_names(found.settings, named_settings(own))
    hardware = _hardware(settings, own, outer, given)
    gpu, gpus = hardware.gpu, hardware.gpus or layouts.gpus_used(settings.layout)
    if not (gpu and gpus and model):
        wanted = {"--gpu TYPE": gpu, "--gpus N": gpus, "--model ID": model}
        missing = " ".join(flag for flag, value in wanted.items() if not value)
        message = f"neither the file nor its name says for certain what was measured. Add {missing}."
        raise UnstatedError(" ".join([message, *notes]), figures)
    layout = layouts.settled(settings.layout, gpus, settings.engine)
    used = layouts.gpus_used(layout) or layout.size
    if gpus < used:
        raise InputError(f"its replicas used {used} GPUs, but the count is given as {gpus}. Fix the name or the flag.")

    input_len = _agreed("--input-len", given.input_len, settings.input_len)
    output_len = _agreed("--output-len", given.output_len, settings.output_len)
    workload = _workload(found.figures, client, input_len, output_len)
    if not (input_len and output_len) and not settings.dataset:
        notes.append(
            f"Its mean lengths, {workload.label}, are used as the workload. Set them with --input-len and --output-len."
        )

    cell = [gpu, gpus, model, workload.model_dump(include=_KEYED)]
    paced = client.request_rate if client.request_rate != float("inf") else None
    engine = settings.engine if settings.engine != vllm.NAME else None
    naming = {key: one for key, one in ((ENGINE, engine), (LABEL, given.label), (DATASET, settings.dataset)) if one}
    dp = settings.layout.dp if settings.layout.dp != 1 else None
    pcp = {"pcp": settings.layout.pcp} if settings.layout.pcp else None
    further = [one for one in (naming, hardware.product, dp, pcp) if one]
    record = Record(
        key=keys.imported_run(cell, _figures(client)),
        setup=keys.imported_setup(
            cell, settings.layout.model_dump(include=_KEYED_LAYOUT), settings.distinguishing, paced, *further
        ),
        origin="imported",
        started_at=settings.started_at,
        gpu=gpu,
        gpu_name=hardware.product,
        gpus=gpus,
        model=model,
        workload=workload,
        layout=layout,
        settings=naming | _shown(settings.distinguishing),
        concurrency=whole_number(found.figures.get("max_concurrency")) or settings.concurrency,
        num_prompts=settings.num_prompts,
        provenance=Provenance(
            server_command=settings.server_command,
            client_command=settings.client_command,
            source=source,
            mean_lengths=not output_len,
        ),
        evidence=Evidence(logged=_logged(found.logged, settings, workload)),
    )
    return record, notes


def _logged(logged: Logged | None, settings: StatedSettings, workload: Workload) -> Logged | None:
    """Weigh cache hits by the prompts. They prove a fault on random ones, and are expected on those that recur."""
    if logged is None or logged.cached_share is None or (settings.prompts == "random" and workload.kind == "random"):
        return logged
    is_expected = settings.prompts == "shared" or workload.kind != "random"
    return logged.model_copy(update={"cached_share": None} if is_expected else {"hits_are_doubtful": True})


def _without(model: str | None, names: tuple[str, ...]) -> list[str]:
    """Remove the model from each name. It can look like a GPU or a setting, as `Qwen3-30B-A3B-FP8` does."""
    short = (model or "").rpartition("/")[2]
    return [re.sub(re.escape(short), " ", name, flags=re.IGNORECASE) if len(short) > 3 else name for name in names]


def _with_names(stated: StatedSettings, named: StatedSettings) -> StatedSettings:
    """Fill in from names what the file leaves open. A server's own arguments leave only the dataset open."""
    if stated.input_len or stated.output_len:
        named = replace(named, dataset=None)
    return stated.over(StatedSettings(dataset=named.dataset) if "server" in stated.distinguishing else named)


def _hardware(settings: StatedSettings, own: list[str], outer: list[str], given: Given) -> StatedGpus:
    """Work out the run's GPUs. The outer folders give only what is still missing, so they never contradict a flag."""
    known = with_flags(stated_gpus(settings.gpu, settings.gpus, own), given.gpu, given.gpus)
    if known.gpu and (known.gpus or layouts.gpus_used(settings.layout)):
        return known
    farther = stated_gpus(given.gpu or settings.gpu, given.gpus or settings.gpus, own + outer)
    return replace(farther, gpu=known.gpu or farther.gpu, gpus=known.gpus or farther.gpus)


def _shown(distinguishing: dict[str, Any]) -> dict[str, str]:
    """Return the settings for a report, without those that it shows elsewhere."""
    facts = {name: value for name, value in distinguishing.items() if name != "server"}
    facts = {name if name.startswith("env ") else metadata.key_name(name): value for name, value in facts.items()}
    arguments = distinguishing.get("server", {})
    server = {name: value for name, value in arguments.items() if not metadata.has_own_column(name, value)}
    shown = {
        f"stated {name}" if name in (ENGINE, LABEL) else name: value
        for name, value in facts.items()
        if not metadata.has_own_column(name, value) and value not in _USUAL_BACKENDS
    }
    if len(server) > _MOST_SERVER_SETTINGS:
        shown["other server settings"] = keys.digest(server)[:6]
        simulating = [name for name, value in server.items() if simulated.any_stated(f"{name}={value}")]
        server = {name: server[name] for name in (*sglang.MAIN_SETTINGS, *simulating) if name in server}
    return shown | {f"server {name}": value for name, value in server.items()}


def _check_arithmetic(client: ClientResult) -> None:
    """Refuse a table whose figures disagree, because one that was cut short or retyped would give a wrong cost."""
    total_tokens = client.total_input_tokens + client.total_output_tokens
    for tokens, rate in (
        (client.total_output_tokens, client.output_throughput),
        (total_tokens, client.total_throughput),
    ):
        if abs(rate * client.duration - tokens) > 0.01 * tokens + PRINTED_STEP * (rate + client.duration):
            raise InputError(
                f"its figures disagree: {tokens} tokens in {client.duration:g} s are not {rate:g} tok/s. "
                "Give the client's unedited output."
            )


def _agreed(flag: str, flagged: T | None, stated: T | None) -> T | None:
    if flagged is not None and stated is not None and flagged != stated:
        raise contradicted(flag, flagged, stated)
    return stated if flagged is None else flagged


def _workload(figures: dict[str, Any], client: ClientResult, input_len: int | None, output_len: int | None) -> Workload:
    if not client.total_output_tokens and not (input_len and output_len):
        raise InputError(
            "no request in it succeeded, and it does not state its lengths. "
            "Add --input-len N --output-len N to keep it as an invalid run."
        )
    first = client.per_turn_metrics[0] if client.per_turn_metrics else client
    lengths: dict[str, Any] = {
        "input_len": input_len or round(first.total_input_tokens / max(1, first.completed)),
        "output_len": output_len or round(client.total_output_tokens / max(1, client.completed)),
    }
    if figures.get("mode") == "multi_turn":
        lengths |= {
            "kind": "multi-turn",
            "turns": figures.get("turns_per_conversation"),
            "conversations": figures.get("num_conversations"),
            "think_time_s": client.latency_ms.get("inter_turn_delay_ms", 0) / 1000,
        }
    return Workload.model_validate(lengths)


def _figures(client: ClientResult) -> list[object]:
    """Return the figures that identify a run, in its JSON and in its printed table alike."""
    figures = (client.duration, client.output_throughput, client.latency_ms.get("mean_ttft_ms", 0))
    return [client.completed, client.total_input_tokens, *(f"{figure:.2f}" for figure in figures)]
