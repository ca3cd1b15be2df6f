"""Turn any tool's result into the figures that vLLM's client would have given, by the tool's table."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from ...plugins.plugin_utils.errors import InputError
from ...plugins.plugin_utils.records.validity import MISSING_OUTPUT_SHARE
from .. import client_options
from ..found import TOOL, Found, Options, StatedSettings, counted_hits, whole_number
from .schema import Document, Quantity, Source, Tool, amount, first, latencies_ms

Amounts = Mapping[Quantity, float]

NOMINAL_REQUESTS = 100_000  # for a result that has only rates
RECOUNTED_SHARE = 0.05  # of the output, that a tool can lose by tokenising the text again
RATES_APART = 0.05
LEAST_TPOT_SHARE = 2 / 3  # of the time between a mean request's first and last token, for each token
_NAMED_CONCURRENCY = re.compile(r"(?<![a-z])conc(?:urrency)?[-_=]?(\d+)")
_NAMED_RATE = re.compile(r"request[-_]rate[-_=]?(\d+(?:\.\d+)?)")


def read_result(tool: Tool, result: Document, source: Source) -> Found:
    document = tool.prepare(result, source)
    amounts = {name: one for name, paths in tool.quantities.items() if (one := amount(document, paths)) is not None}
    figures = _totals(tool.name, amounts) | _load(amounts, source.path)
    if tool.is_windowed:
        # A window can hold more than its share of prompts or of answers. The lower of the two totals is the safe one.
        in_proportion = amounts["output_tok_s"] * (1 + amounts["mean_input"] / amounts["mean_output"])
        figures["total_token_throughput"] = min(in_proportion, amounts.get("total_tok_s") or in_proportion)
    latencies, notes = _sound_latencies(latencies_ms(tool, document), amounts["mean_output"])
    model = first(document, tool.model)
    own = StatedSettings(
        model=model if isinstance(model, str) else None,
        distinguishing={TOOL: tool.name} | _stated(document, tool.settings),
        notes=notes,
    )
    requests = _requests(tool, document, amounts, figures)
    files = {"client.json": json.dumps(figures | latencies, indent=2) + "\n"}
    settings = tool.server(document).over(own).over(requests)
    cached = amounts.get("cached") or amounts.get("mean_cached", 0) * figures["completed"]
    logged = counted_hits(cached, figures["total_input_tokens"])
    return Found(figures | latencies, settings, files, is_windowed=tool.is_windowed, logged=logged)


def _totals(tool: str, amounts: Amounts) -> dict[str, Any]:
    """Return the counts, duration and throughputs.

    The duration follows from the output and its rate. The one that a tool states is not always what it divided by.
    """
    if amounts.get("completed") == 0:
        raise InputError(f"no request in this result of {tool} succeeded. Read its errors, and measure again.")
    needed: dict[Quantity, str] = {
        "output_tok_s": "output token throughput",
        "mean_input": "mean input length",
        "mean_output": "mean output length",
    }
    if missing := [words for name, words in needed.items() if not amounts.get(name)]:
        raise InputError(
            f"this result of {tool} has no {' or '.join(missing)}. Give the whole result of a run that generates text."
        )
    rate, requests_s = amounts["output_tok_s"], amounts["output_tok_s"] / amounts["mean_output"]
    if abs(amounts.get("requests_s", requests_s) - requests_s) > RATES_APART * requests_s + 0.005:  # it can be rounded
        raise InputError(
            f"its figures disagree: {amounts['requests_s']:g} requests a second of {amounts['mean_output']:g} tokens "
            f"are not {rate:g} tok/s. Give the unedited output of {tool}."
        )
    completed = round(amounts.get("completed", NOMINAL_REQUESTS))
    inputs, outputs = round(completed * amounts["mean_input"]), round(completed * amounts["mean_output"])
    return {
        "completed": completed,
        "failed": round(amounts["failed"]) if {"completed", "failed"} <= amounts.keys() else None,
        "is_nominal": "completed" not in amounts,
        "duration": outputs / rate,
        "total_input_tokens": inputs,
        "total_output_tokens": outputs,
        "output_throughput": rate,
        "total_token_throughput": amounts.get("total_tok_s"),
    }


def _load(amounts: Amounts, path: PurePath) -> dict[str, Any]:
    """Return the concurrency and rate. A result that states neither may have them in its name or its folder's."""
    concurrency, rate = amounts.get("concurrency"), amounts.get("request_rate")
    if concurrency is None and rate is None:
        names = f"{path.name} {path.parent.name}".lower()
        concurrency, rate = _named(_NAMED_CONCURRENCY, names), _named(_NAMED_RATE, names)
    return {"max_concurrency": whole_number(concurrency), "request_rate": rate or None}


def _named(kind: re.Pattern[str], names: str) -> float | None:
    match = kind.search(names)
    return float(match[1]) if match else None


def _sound_latencies(latencies: dict[str, float], mean_output: float) -> tuple[dict[str, float], tuple[str, ...]]:
    """Leave out token times that cannot add up to a request's. Some tools count each streamed event as a token."""
    ttft, tpot, whole = (latencies.get(f"mean_{name}_ms") for name in ("ttft", "tpot", "e2el"))
    if not (ttft and tpot and whole) or tpot * mean_output >= LEAST_TPOT_SHARE * (whole - ttft):
        return latencies, ()
    note = (
        f"Its TPOT was left out: {mean_output:.0f} tokens at {tpot:.3g} ms do not fill the {whole - ttft:,.0f} ms "
        "that a mean answer took."
    )
    return {name: ms for name, ms in latencies.items() if "_ttft_" in name or "_e2el_" in name}, (note,)


def _stated(document: Document, paths: Mapping[str, str]) -> Options:
    values = {name: first(document, path) for name, path in paths.items()}
    return {
        name: value if isinstance(value, str) else json.dumps(value, sort_keys=True).removesuffix(".0")
        for name, value in values.items()
        if value and value != "None"
    }


def _requests(tool: Tool, document: Document, amounts: Amounts, figures: dict[str, Any]) -> StatedSettings:
    """Return the lengths that were asked for, if they are fixed and the result has them. Otherwise the means stand."""
    asked_input, asked_output = whole_number(amounts.get("asked_input")), whole_number(amounts.get("asked_output"))
    lengths = {name: str(one) for name, one in (("input-len", asked_input), ("output-len", asked_output)) if one}
    shaping = _stated(document, {**tool.varying, **tool.sharing})
    if shaping.get("turns") == "1":
        del shaping["turns"]
    if shaping:
        options = (f"{name} {PurePath(value).name}" for name, value in sorted((lengths | shaping).items()))
        shares = bool(shaping.keys() & tool.sharing.keys())
        return StatedSettings(dataset=" ".join([tool.name, *options]), prompts="shared" if shares else None)
    if not (asked_input and asked_output):
        return StatedSettings()
    if reason := client_options.length_contradiction(lengths, figures, by_sglang=False):
        return StatedSettings(notes=(f"The lengths in its settings were not used, as it has {reason}.",))
    fixed = StatedSettings(input_len=asked_input, output_len=asked_output, prompts="random")
    is_recounted = MISSING_OUTPUT_SHARE < 1 - amounts["mean_output"] / asked_output <= RECOUNTED_SHARE
    return replace(fixed, input_len=None, output_len=None) if is_recounted else fixed
