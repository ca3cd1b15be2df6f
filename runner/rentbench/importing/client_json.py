"""A client's JSON: one result, a list of them, one after another, or wrapped in the JSON of a script that ran it."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from ..plugins.plugin_utils.engines.sglang import recorded as sglang
from ..plugins.plugin_utils.errors import InputError
from . import client_options, metadata, unread
from .figures import figures_in, is_result, other_latencies
from .found import Found, NoResultError, Options, StatedSettings, counted_hits, number, whole_number
from .logged_settings import deployed_settings, settings_before
from .servers import logged_servers, reported_server
from .tools import tool_of
from .tools.reading import read_result
from .tools.schema import Source, Tool, at

_OF_A_RESULT = re.compile(r'"(?:completed|successful_requests|model_id|backend|gpu_name)"')
_MEASUREMENTS = ("steady_state", "cache_report", "server_info")  # objects in a result that are not metadata
_COMMAND = re.compile(r".*(?:command|cmd)")
_MAX_DEPTH = 6
_NO_PATH = PurePath()


def read_json(text: str, path: PurePath = _NO_PATH) -> Iterator[Found | InputError]:
    """Yield each result in a JSON file. One that cannot be read is yielded as its error, so the others still are."""
    start, any_result = _next_word(text, 0), False
    while start < len(text):
        try:
            document, end = json.JSONDecoder().raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            kind = InputError if any_result or _OF_A_RESULT.search(text) else NoResultError
            yield kind(f"not valid JSON ({error}). Copy the file again: it may be cut short.")
            return
        for result, around, keys in _results(document, {}, (), _MAX_DEPTH):
            any_result = True
            try:
                if not is_result(result) and (tool := tool_of(result)):
                    yield _found_by(tool, result, around, keys, Source(path, document))
                else:
                    yield _found(result, around, keys, text[start:end] if result is document else None)
            except InputError as error:
                yield error
        start = _next_word(text, end)
    if not any_result:
        yield NoResultError(f"JSON, but not a result of {unread.READ}. Give the file that the tool wrote.")


def _next_word(text: str, start: int) -> int:
    word = re.compile(r"\S").search(text, start)
    return word.start() if word else len(text)


def _results(
    value: object, around: Options, keys: tuple[str, ...], depth: int
) -> Iterator[tuple[dict[str, Any], Options, tuple[str, ...]]]:
    """Yield each result, with the facts of the objects around it and the keys that lead to it, innermost first."""
    if isinstance(value, list) and depth:
        for item in value:
            yield from _results(item, around, keys, depth - 1)
    elif isinstance(value, dict) and (is_result(value) or (tool_of(value) and not _wraps_client(value))):
        yield value, around, keys
    elif isinstance(value, dict) and depth and "benchmark_values" not in value:  # vLLM's copy for PyTorch's dashboard
        holders = [key for key, item in value.items() if any(_results(item, {}, (), depth - 1))]
        facts = around | metadata.flattened({k: v for k, v in value.items() if k not in holders}) if holders else {}
        for key in holders:
            yield from _results(value[key], facts, (key, *keys), depth - 1)


def _wraps_client(value: dict[str, Any]) -> bool:
    """Return whether an object holds a client's result. A script's summary of it can have another tool's keys."""
    return any(is_result(result) for result, _, _ in _results(list(value.values()), {}, (), depth=2))


def _found_by(tool: Tool, result: dict[str, Any], around: Options, keys: tuple[str, ...], source: Source) -> Found:
    """Read another tool's result. A script's keys around it are its metadata."""
    found = read_result(tool, result, source)
    is_own_wrapper = keys[:1] == ("benchmarks",)  # guidellm's, which has seeds and limits too
    settings = {} if is_own_wrapper else {name: one for name, one in around.items() if metadata.is_setting(name, one)}
    described = replace(metadata.described_by(around), names=keys, distinguishing=settings)
    return replace(found, settings=found.settings.over(described))


def _found(result: dict[str, Any], around: Options, keys: tuple[str, ...], source: str | None) -> Found:
    figures = result | figures_in(result)
    if isinstance(figures.get("request_rate"), str) and number(figures["request_rate"]) is None:
        figures["request_rate"] = None  # SGLang writes `trace`
    if "failed" not in figures and isinstance(result.get("errors"), list) and sglang.wrote(result):
        figures["failed"] = sum(map(bool, result["errors"]))
    latencies, unclear = other_latencies(result, figures)
    figures = latencies | figures
    note = f"{', '.join(unclear)} may be in seconds or milliseconds, and went unused. Add _s or _ms to their names."
    settings = _settings(result, around, figures).over(StatedSettings(names=keys, notes=(note,) if unclear else ()))
    stored = source if source and figures == result else json.dumps(figures)
    logged = counted_hits(at(figures, "cache_report.total_cached_tokens"), figures.get("total_input_tokens"))
    return Found(figures, settings, {"client.json": stored + "\n"}, is_wrapped=bool(keys), logged=logged)


def _settings(result: dict[str, Any], around: Options, figures: dict[str, Any]) -> StatedSettings:
    """Read a result's settings. The client writes each `--metadata KEY=VALUE` beside its own keys."""
    facts = around | metadata.flattened({key: value for key, value in result.items() if key not in _MEASUREMENTS})
    compose = facts.pop("compose", "")
    commands = "\n".join(facts.pop(name) for name in list(facts) if _COMMAND.fullmatch(name))
    shown = {name: figures[name] for name in figures_in(figures) if isinstance(figures[name], int | float)}
    commanded = (
        deployed_settings(commands, compose, shown)
        if compose
        else settings_before(commands, shown, logged_servers(commands))
    )
    requests = client_options.requests_of(facts, by_sglang=sglang.wrote(result))
    if reason := client_options.length_contradiction(facts, figures, by_sglang=sglang.wrote(result)):
        note = f"The lengths in its metadata were not used, as it has {reason}."
        requests = replace(requests, dataset=None, input_len=None, output_len=None, notes=(note,))
    # What a wrapper says of the server adds nothing to the server's command.
    telling = (metadata.stated(result) if commanded.server_command else facts) | metadata.listed(result)
    spelt = {metadata.key_name(key): key for key in result}  # as stored setups were hashed
    own = StatedSettings(
        distinguishing={spelt.get(name, name): one for name, one in telling.items() if metadata.is_setting(name, one)},
        engine=metadata.engine_in(facts.get("backend", "")) if sglang.wrote(result) else None,
        concurrency=whole_number(figures.get("max_concurrency")),
    )
    return _server(result).over(commanded).over(own).over(requests).over(metadata.described_by(facts))


def _server(result: dict[str, Any]) -> StatedSettings:
    """Read what the server said about itself, which SGLang's client stores. A router in front of several says less."""
    info = result.get("server_info")
    if not isinstance(info, dict) or not info:
        return StatedSettings()
    options = sglang.lasting_settings(metadata.scalars(sglang.server_arguments(info)))
    server = reported_server(options, sglang.NAME)
    return server if "tp-size" in options else replace(server, layout=StatedSettings().layout)
