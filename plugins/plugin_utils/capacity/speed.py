"""How fast a model should run in a layout: the work of one step, times what each kind of work was measured to cost."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

from ..config.model_shape import Layer, ModelShape
from . import paging
from .fit import Fit
from .gpus import is_before_ada
from .layout import Layout
from .loaded import GB

# For a GPU type of unknown speed. They rank its layouts and share out a budget, and no estimate is shown from them.
UNLISTED_BANDWIDTH_GB_S, UNLISTED_TFLOPS = 1500, 200
LINK_GB_S = {"nvlink": 450, "pcie": 16, "cpu": 1}  # one way. The last is fitted to the demo's model with TP2.
PROMPT_STEP_TOKENS = 2048  # vLLM reads at least this much of waiting prompts in a step
SCHEDULING_S = 0.002  # assumed for the engine's own work in a step, which only a GPU can overlap
FP4_GAIN = 4
_HAS_FP4 = re.compile(r"G?B\d00|RTX (50[5-9]0|PRO)")  # Blackwell


class Work(NamedTuple):
    """Of one step. The first two are counts, and the others are seconds at the hardware's nominal speed."""

    layers: float  # one with experts counts twice, since it launches about twice as many kernels
    exchanges: float  # between GPUs
    weights_s: float  # reading them
    cache_s: float  # reading it
    arithmetic_s: float
    transfer_s: float


# The seconds that a unit of each takes. benchmarks/time_estimate.py fits them to measured runs.
COSTS = Work(3.03e-05, 1.71e-05, 1.44, 1.05, 1.12, 1.57)
# Measured runs stand behind TP, and none behind PP or DP. These two are assumptions, and only rank layouts.
PP_CAUTION = 1.25  # for each doubling on NVLink
DP_CAUTION = 1.25  # the ranks take each step together, so all wait for the busiest


def work(fit: Fit, batch: float) -> Work:
    """Return one engine's step for `batch` sequences, with its share of the prompts that replace those that finish."""
    workload = fit.workload
    batch = max(1, batch / fit.layout.pp)  # the stages work on different batches, and each batch passes through all
    prompt = batch * workload.prompt_len / workload.output_len
    return step_work(fit, batch, workload.mean_context, prompt)


def step_work(fit: Fit, batch: float, length: float, prompt: float, place: float | None = None) -> Work:
    """Return the work of a step that extends `batch` sequences of a mean `length`, and reads `prompt` tokens.

    `place` is how far into their prompts those are on average, if not halfway into the workload's.
    """
    shape, layout, workload, gpu = fit.shape, fit.layout, fit.workload, fit.gpus.type
    width = shape.width or shape.heads * shape.head_dim
    place = workload.prompt_len / 2 if place is None else place

    untouched = (1 - shape.experts_per_token / (shape.experts or 1)) ** (batch * layout.dp)
    untouched *= max(0, 1 - prompt * layout.dp / workload.prompt_len)  # a step with a prompt in it reads all experts
    weights = fit.weights.others + fit.weights.table + fit.weights.experts * (1 - untouched)
    cache, pairs = 0.0, 0.0
    for layer, count in _layer_counts(shape):
        if attention := layer.attention:
            window = attention.window or math.inf
            each = paging.token_bytes(attention, layout.tp, fit.options.kv_value_bytes)
            cache += count * batch * min(length, window) * each / fit.options.token_shards
            looked_at = batch * min(length, window) + prompt * min(place, window)
            pairs += count * looked_at * attention.head_values
        if layer.recurrence:
            state = paging.state_bytes(layer.recurrence, layout.tp, fit.options)
            cache += 2 * count * batch * state  # read, and written
    active = shape.weights.active_billions * 1e9 or shape.size_gb * GB * shape.active_share / shape.weights.bytes_each
    linear = active * (batch + prompt) / _arithmetic_gain(fit)
    flops = 2 * (linear + pairs * shape.heads) / layout.tp

    # TP sums its GPUs' results twice in a layer. DP gathers all ranks' tokens for the experts, and scatters them back.
    sums = 2 * shape.depth if layout.tp > 1 else 0
    gathers = 2 * shape.weights.expert_layers if layout.dp > 1 else 0
    copies = sums * 2 * (1 - 1 / layout.tp) + gathers * (layout.dp - 1)
    bandwidth = (gpu.bandwidth_gb_s or UNLISTED_BANDWIDTH_GB_S) * GB
    between_gpus = "nvlink" if fit.gpus.nvlink else "pcie"
    link = LINK_GB_S["cpu" if gpu.device == "cpu" else between_gpus] * GB
    return Work(
        layers=shape.depth + shape.weights.expert_layers,
        exchanges=sums + gathers,
        weights_s=weights / bandwidth,
        cache_s=cache / bandwidth,
        arithmetic_s=flops / ((gpu.tflops or UNLISTED_TFLOPS) * 1e12),
        transfer_s=copies * (batch + prompt) * width * fit.options.value_bytes / link,
    )


def _arithmetic_gain(fit: Fit) -> float:
    """Return how much faster than at 16 bits the weights are multiplied. Those that a GPU cannot take are widened."""
    if fit.shape.weights.nvfp4 and _HAS_FP4.match(fit.gpus.type.title):
        return FP4_GAIN
    return 2 if fit.weights.bytes_each == 1 and not is_before_ada(fit.gpus.type.title) else 1


def _layer_counts(shape: ModelShape) -> list[tuple[Layer, int]]:
    counted = [(layer, shape.pattern.count(kind)) for kind, layer in enumerate(shape.kinds)]
    return counted if shape.pattern else [(shape.stack[0], shape.layers)]


def batch_at(fit: Fit, concurrency: int) -> float:
    """Return the sequences that one engine runs at once. The others wait."""
    held = fit.held(fit.workload.sequence_len - fit.workload.output_len // 2)
    return min(concurrency / fit.layout.engines, fit.batch_limit, math.inf if held is None else max(1, held))


def token_s(fit: Fit, concurrency: int, costs: Iterable[float] = COSTS) -> float:
    """Return the time per output token."""
    return step_s(fit, work(fit, batch_at(fit, concurrency)), costs)


def step_s(fit: Fit, step: Work, costs: Iterable[float] = COSTS) -> float:
    busy_s = sum(amount * cost for amount, cost in zip(step, costs, strict=True))
    return busy_s + SCHEDULING_S if fit.gpus.type.device == "cpu" else max(busy_s, SCHEDULING_S)


def rate(fit: Fit, concurrency: int) -> float:
    """Estimate the output tokens a second of all replicas."""
    return fit.layout.engines * batch_at(fit, concurrency) / token_s(fit, concurrency)


def prompt_rate(fit: Fit) -> float:
    """Estimate the prompt tokens a second of all replicas, while they do nothing else."""
    tokens = max(fit.workload.prompt_len, PROMPT_STEP_TOKENS)
    return fit.layout.engines * fit.layout.pp * tokens / step_s(fit, step_work(fit, 0, 0, tokens))


def cautious_rate(fit: Fit, concurrency: int) -> float:
    """Return the rate by which layouts are compared."""
    return rate(fit, concurrency) / caution(fit)


def caution(fit: Fit) -> float:
    """Return how many times as long a step is assumed to take, in a layout that no measured runs stand behind."""
    is_wary = fit.gpus.nvlink or fit.options.stalls_in_pipeline
    for_pp = math.pow(PP_CAUTION if is_wary else 1, math.log2(fit.layout.pp))
    return for_pp * dp_caution(fit.layout)


def dp_caution(layout: Layout) -> float:
    return DP_CAUTION if layout.dp > 1 else 1
