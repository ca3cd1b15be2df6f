"""What a client's options say about its requests, and whether a result can have come from them."""

import re
from pathlib import PurePosixPath
from typing import Any, Literal

from ..plugins.plugin_utils.engines.sglang import recorded as sglang
from ..plugins.plugin_utils.records.validity import PROMPT_COUNT_TOLERANCE, TEMPLATE_TOKENS
from .found import Options, StatedSettings, first_count, number, whole_number

_RANDOM = ("random-input-len", "random-output-len", "random-range-ratio", "random-prefix-len")
_INPUT, _OUTPUT = ("input-len", "random-input-len", "isl"), ("output-len", "random-output-len", "osl")
_COUNTS = ("num-prompts", "max-concurrency", "request-rate", "dataset-name", "dataset-path")
# A dataset's options start with its name, but for these.
_DATASET_PREFIXES = {"generated-shared-prefix": "gsp", "prefix_repetition": "prefix-repetition", "image": "random"}
_SHARING = ("prefix_repetition", "generated-shared-prefix", "sonnet", "mooncake")
_SHAPING = ("backend", "dataset-name", "request-rate", "random-range-ratio", "random-prefix-len")
# Other options that can move a result, with the values at which they add nothing to a setup.
_USUAL = {
    **dict.fromkeys(("top-k", "min-p", "logprobs", "lora-modules", "lora-name", "extra-body"), ()),
    **dict.fromkeys(("extra-request-body", "chat-template-kwargs", "ramp-up-strategy", "label", "tag"), ()),
    **dict.fromkeys(("disable-ignore-eos", "disable-stream", "apply-chat-template", "flush-cache"), ("False",)),
    **dict.fromkeys(("burstiness", "top-p"), ("1", "1.0")),
    "temperature": ("0", "0.0"),
}
OPTIONS = frozenset([*_COUNTS, *_SHAPING, *_USUAL, "num-conversations", "multi-turn-concurrency"])
WORKLOAD_OPTIONS = re.compile(rf"(?:random|sharegpt|gsp|sonnet|dataset)(?:-.*)?|{'|'.join(_INPUT + _OUTPUT)}")


def in_full(options: Options) -> Options:
    """Spell out shortened flags. The clients accept any unambiguous start of one, such as --num-prompt."""
    known = (*_RANDOM, *_COUNTS)
    starting = {name: [full for full in known if full.startswith(name) and len(name) > 4] for name in options}
    return {starting[name][0] if len(starting[name]) == 1 else name: value for name, value in options.items()}


def requests_of(options: Options, *, by_sglang: bool) -> StatedSettings:
    """Read the number of requests, and their fixed lengths or else their dataset."""
    name = _dataset_name(options, by_sglang)
    options = sglang.DEFAULT_RANDOM | options if by_sglang else options
    # Before version 0.8.4 vLLM's ratio meant what SGLang's does. Since then it is refused at 1.
    fixed_ratios = (sglang.FIXED_RANGE_RATIO,) if by_sglang else (0, 1)
    is_fixed = (
        name in ("random", "random-ids")
        and number(options.get("random-range-ratio", 0)) in fixed_ratios
        and not number(options.get("random-prefix-len"))
    )
    is_counted = name in sglang.COUNTED_DATASETS if by_sglang else name != "prefix_repetition"
    dataset = f"{sglang.NAME} {_dataset(name, options)}" if by_sglang else _dataset(name, options)
    return StatedSettings(
        dataset=None if is_fixed else dataset,
        prompts=_prompts(name, options),
        input_len=first_count(options, *_INPUT) if is_fixed else None,
        output_len=first_count(options, *_OUTPUT) if is_fixed else None,
        num_prompts=first_count(options, "num-prompts", "num-conversations") if is_counted else None,
        concurrency=first_count(options, "max-concurrency", "multi-turn-concurrency"),
    )


def _prompts(dataset: str, options: Options) -> Literal["random", "shared"] | None:
    if dataset in _SHARING or options.get("multi-turn", "False") != "False":
        return "shared"
    if dataset not in ("random", "random-ids"):
        return None
    if number(options.get("random-prefix-len")):
        return "shared"
    # A result's JSON does not name vLLM's dataset, so the default is certain only beside one of its options.
    return "random" if options.keys() & {"dataset-name", *_INPUT} else None


def _dataset_name(options: Options, by_sglang: bool) -> str:
    return options.get("dataset-name") or (sglang.DEFAULT_DATASET if by_sglang else "random")


def _dataset(name: str, options: Options) -> str:
    """Describe a dataset, as in `random input-len 1024 output-len 128 range-ratio 0.5`.

    Seeds and counts are left out, because they only choose a sample of it.
    """
    prefix = _DATASET_PREFIXES.get(name, "random" if name.startswith("random") else name.replace("_", "-")) + "-"
    own = {option.removeprefix(prefix): value for option, value in options.items() if option.startswith(prefix)}
    if name in ("random", "random-ids"):
        own = {option: value for option, value in own.items() if prefix + option in _RANDOM}
    elif name != "sharegpt":
        own["file"] = PurePosixPath(options.get("dataset-path", "")).name
    own |= {option: options[option] for option in ("input-len", "output-len") if option in options}
    stated = {option: value.removesuffix(".0") for option, value in sorted(own.items())}
    return " ".join([name, *(f"{option} {value}" for option, value in stated.items() if value not in ("", "0"))])


def shaping(options: Options) -> Options:
    """Return the options of a command that tell its setup from another."""
    unusual = {name: options[name] for name, usual in _USUAL.items() if name in options and options[name] not in usual}
    return {name: options[name] for name in _SHAPING if name in options} | unusual


def contradiction(options: Options, figures: dict[str, Any], *, by_sglang: bool) -> str | None:
    """Return why these figures cannot have come from these options, or None if they can.

    Too few requests or tokens are no contradiction. They become findings.
    """
    if "backend" in figures and not by_sglang:
        return "vLLM's client, and the table is from SGLang's"
    backend = options.get("backend", "$")
    if "$" not in backend and figures.get("backend", backend) != backend:
        return f"the backend {backend}, and the result has {figures['backend']}"
    if "multi-turn" in options:  # it counts conversations, and its table counts turns
        return None
    stated = requests_of(options, by_sglang=by_sglang)
    if stated.concurrency and figures.get("max_concurrency", stated.concurrency) != stated.concurrency:
        return f"a concurrency of {stated.concurrency}, and the result has {figures['max_concurrency'] or 'no limit'}"
    asked, paced = number(options.get("request-rate")), figures.get("request_rate") or float("inf")
    if asked and "request_rate" in figures and round(asked, 2) != round(paced, 2):
        return f"a request rate of {asked:g}, and the result has {paced:g}"
    completed, failed = whole_number(figures.get("completed")) or 0, figures.get("failed")
    sent = completed + (whole_number(failed) or 0)
    if stated.num_prompts and (sent > stated.num_prompts or (failed is not None and sent < stated.num_prompts)):
        return f"{stated.num_prompts} prompts, and the result has {sent}"
    return length_contradiction(options, figures, by_sglang=by_sglang)


def length_contradiction(options: Options, figures: dict[str, Any], *, by_sglang: bool) -> str | None:
    """Return why the result's lengths cannot have come from these options, or None if they can.

    Only random prompts have lengths that are known beforehand. A range ratio is a share of the given length.
    """
    completed = whole_number(figures.get("completed"))
    ratio, prefix = (number(options.get(name, 0)) for name in ("random-range-ratio", "random-prefix-len"))
    is_random = _dataset_name(options, by_sglang) in ("random", "random-ids") and figures.get("mode") != "multi_turn"
    if not (completed and is_random) or ratio is None or prefix is None:
        return None
    if by_sglang:
        low, high = ratio, 1.0
    elif ratio % 1:  # a command does not say which of its two meanings vLLM gave the ratio
        low, high = min(ratio, 1 - ratio), 1 + ratio
    else:
        low, high = 1.0, 1.0
    for kind, names in (("input", _INPUT), ("output", _OUTPUT)):
        asked, total = first_count(options, *names), whole_number(figures.get(f"total_{kind}_tokens"))
        if not asked or not total:
            continue
        mean, slack = total / completed, asked * PROMPT_COUNT_TOLERANCE + 2  # special tokens
        least, added = (asked * low - slack, prefix + TEMPLATE_TOKENS) if kind == "input" else (0, 0)
        if not least <= mean <= asked * high + slack + added:
            return f"{asked} {kind} tokens a request, and the result has {mean:.0f}"
    return None
