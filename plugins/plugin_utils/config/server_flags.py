"""The flags of `vllm serve`, read as its parser reads them, with short forms, negations and abbreviations.

A flag keeps the spelling that its user gave it, since that is part of a run's key. server_flags.txt has a line for each
flag: its spellings, and after a bar those that turn it off. `make test-cuda` compares it with the real parser.
"""

import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import NamedTuple

from .flags import Flags, first, number

VERSION = "0.35.0"  # the vLLM version that server_flags.txt describes

# The flags that rentbench sets itself, and what to do instead.
OWNED = {
    "--tensor-parallel-size": "Set tp instead.",
    "--pipeline-parallel-size": "Set pp instead.",
    "--enable-expert-parallel": "Set expert_parallel instead.",
    "--trust-remote-code": "Set trust_remote_code on the model instead.",
    "--revision": "Set revision on the model instead.",
    "--hf-token": "Export HF_TOKEN instead, which stays out of logs and records.",
    "--disable-log-stats": "The checks need the engine's metrics.",
    "--data-parallel-size": "Set dp instead, for a model with experts. Others get independent replicas without it.",
    **dict.fromkeys(
        ("--host", "--port", "--model", "--served-model-name", "--api-key"),
        "rentbench starts the replicas itself, on loopback.",
    ),
}

# The flags that take several values, as `vllm serve --help=all` shows them.
_LISTS = (
    *("--allowed-media-domains", "--collect-detailed-traces", "--cpu-offload-params", "--cudagraph-capture-sizes"),
    *("--ignore-patterns", "--kv-cache-dtype-skip-layers", "--logits-processors", "--lora-modules"),
    *("--lora-target-modules", "--masked-token-ids", "--numa-bind-cpus", "--numa-bind-nodes", "--offload-params"),
    *("--sleep-preserve-parameter-names", "--api-key", "--served-model-name", "--device-ids"),
)
# These make a server one part of a larger one.
_OF_OUTSIDE_RANKS = (
    *("--data-parallel-rank", "--data-parallel-start-rank", "--data-parallel-external-lb"),
    *("--data-parallel-hybrid-lb", "--data-parallel-multi-port-external-lb", "--headless"),
)


class Meaning(NamedTuple):
    name: str  # the full name, with any dotted key
    on: bool = True


@cache
def _spellings() -> dict[str, Meaning]:
    known: dict[str, Meaning] = {}
    for line in Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").splitlines():
        on, _, off = line.partition("|")
        name = on.split()[0]
        known |= dict.fromkeys(on.split(), Meaning(name)) | dict.fromkeys(off.split(), Meaning(name, on=False))
    return known


@cache
def _candidates(spelling: str) -> frozenset[Meaning]:
    if spelling in _spellings():
        return frozenset([_spellings()[spelling]])
    if spelling.startswith("-O"):  # vLLM reads -O3 as a flag and its value
        return frozenset([Meaning("--optimization-level")])
    return frozenset(meaning for known, meaning in _spellings().items() if known.startswith(spelling))


def meaning(flag: str) -> Meaning:
    """Return a flag's full name, and whether it turns the option on.

    An unknown or ambiguous flag keeps its spelling.
    """
    spelling, dot, key = flag.partition(".")
    found = _candidates(spelling)
    if len(found) != 1:
        return Meaning(flag)
    (only,) = found
    return Meaning(only.name + dot + key, only.on)


def merged(earlier: Flags, later: Flags) -> Flags:
    """Merge two sets of flags. The later flags win, however either side spells them.

    Flags are passed in sorted order, and vLLM takes the last. So an earlier flag is removed only if it sorts later.
    """
    result = dict(earlier)
    for flag, values in later.items():
        for other in [other for other in result if meaning(other).name == meaning(flag).name]:
            removal = values is None or result[other] is None
            is_overridden = meaning(other) == meaning(flag) if removal else other > flag
            if is_overridden:
                del result[other]
        result[flag] = values
    return result


def in_force(given: Flags) -> Flags:
    """Return the flags by their full names. A flag that is turned off has the value None."""
    passed = ((meaning(flag), values) for flag, values in sorted(given.items()) if values is not None)
    return {name: values if on else None for (name, on), values in passed}


def is_known(flag: str) -> bool:
    """Return whether vLLM has a flag of exactly this spelling."""
    return flag in _spellings()


def is_switch(flag: str) -> bool:
    """Return whether the flag takes no value."""
    return Meaning(meaning(flag).name, on=False) in _spellings().values()


def takes_one_value(flag: str) -> bool:
    """Return whether a flag is known to take one value at most."""
    found = _candidates(flag.partition(".")[0])
    return len(found) == 1 and meaning(flag).name not in _LISTS


def remedy(flag: str) -> str | None:
    """Return what to do instead of giving a flag that rentbench sets. None for other flags, and for negated ones."""
    name, on = meaning(re.sub(r"^-(-[tpd]p)(-size)?$", r"\1", flag))  # SGLang's spellings
    return OWNED.get(name) if on else None


def of_a_team(given: Flags) -> list[str]:
    """Return the given flags that rentbench must set itself for a replica that spans machines."""
    named = in_force(given)
    ours = ["--nnodes", "--node-rank", "--master-addr", "--master-port", "--headless"]
    if first(named, "--distributed-executor-backend") != "mp":
        ours.append("--distributed-executor-backend")
    return [flag for flag in ours if flag in named]


def beyond_layout(given: Flags, env: Mapping[str, str], dp: int) -> str | None:
    """Return the setting with which a replica would need other GPUs than its layout gives it, with the remedy."""
    named = in_force(given)
    if (ranks := number(named, "--prefill-context-parallel-size") or 1) > 1:
        return (
            f"--prefill-context-parallel-size {ranks:g} needs {ranks:g} times the GPUs of a replica, which gets only"
            " TP × PP × DP. Remove it and raise tp, or start that server yourself and measure it with --url."
        )
    if (number(named, "--nnodes") or 1) > 1:
        return "--nnodes spreads a replica over several machines. Remove it, and set nodes instead."
    if number(named, "--data-parallel-size-local") not in (None, dp):
        return f"--data-parallel-size-local differs from the layout's DP of {dp}. Remove it, and set dp instead."
    if env.get("VLLM_DP_SIZE", "1") not in ("1", str(dp)):
        return "VLLM_DP_SIZE multiplies the GPUs of a replica. Remove it from env, and set dp instead."
    if outside := [flag for flag in _OF_OUTSIDE_RANKS if named.get(flag) not in (None, ["0"])]:
        return f"{outside[0]} makes a replica wait for ranks that nothing starts. Remove it, and set dp or nodes."
    if named.get("--device-ids"):
        return "--device-ids would give every replica the same GPUs. Remove it, and set gpus instead."
    return None


def doubts(given: Flags) -> Iterator[str]:
    """Yield a sentence for each flag that this version of vLLM would refuse as it starts."""
    for spelling, values in ((flag.partition(".")[0], values) for flag, values in given.items() if values is not None):
        found = _candidates(spelling)
        if values and is_switch(spelling):
            yield f"{spelling} takes no value, so vLLM will not start. Remove {values[0]}."
        elif not found:
            near = "".join(f" Did you mean {one}?" for one in get_close_matches(spelling, _spellings(), n=1))
            yield f"vLLM {VERSION} has no flag {spelling}, and will not start.{near}"
        elif len(found) > 1:
            names = " or ".join(sorted({one.name for one in found})[:4])
            yield f"{spelling} could be {names}, so vLLM will not start. Write it in full."


def logs_prompts(given: Flags, env: Mapping[str, str]) -> str | None:
    """Return the setting with which vLLM would log requests or their answers, if there is one."""
    for flag in ("--enable-log-requests", "--enable-log-outputs", "--log-error-stack"):
        if any(values is not None and flag.startswith(spelling) for spelling, values in given.items()):
            return flag
    responses = "VLLM_DEBUG_LOG_API_SERVER_RESPONSE"
    if env.get(responses, "").lower() == "true":
        return responses
    levels = {"VLLM_LOGGING_LEVEL": env.get("VLLM_LOGGING_LEVEL"), "--log-level": first(given, "--log-level")}
    return next((f"{name} {level}" for name, level in levels.items() if level and level.upper() == "DEBUG"), None)
