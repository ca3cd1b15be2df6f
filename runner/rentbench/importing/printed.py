"""The table that vLLM's or SGLang's client prints, anywhere in a log."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ..plugins.plugin_utils.config.money import parse_number
from ..plugins.plugin_utils.errors import InputError
from ..plugins.plugin_utils.text import ANSI_CODE
from . import log_evidence, logged_settings, metadata
from .figures import figure_name
from .found import Found, NoResultError, Options, StatedSettings
from .servers import logged_servers

HEADING = re.compile(r"=\s?Serving\sBenchmark\sResult\s?=+", re.IGNORECASE)
_TYPESET_DASH = re.compile(r" [\u2010-\u2015\u2212]+-?(?=[a-z])")  # from a web page
_CLOSING_RULE = "=" * 30
_LONGEST_LABEL = 4  # words
_ROW = re.compile(r"(?P<label>[a-z][a-z\d./() ]{0,60}): ?(?=(?P<value>not set|\S+))")
_STEADY = re.compile(
    r"Steady-State (?:Metrics|Result).{0,2000}?Output token throughput \(tok/s\):\s+([\d.]+)", re.DOTALL
)
# Older clients print these as they start, and not in the table.
_ANNOUNCED = re.compile(r"(Traffic request rate|Maximum request concurrency): ([\d.]+)[ \t]*$", re.MULTILINE)


def plain(text: str) -> str:
    """Return a log without its colours, and without what a web page did to its spaces and dashes."""
    return _TYPESET_DASH.sub(" --", ANSI_CODE.sub("", text).replace("\xa0", " "))


def read_tables(text: str) -> Iterator[Found | InputError]:
    """Yield each table in a log. One that cannot be read is yielded as its error, so the others still are."""
    before, *sections = HEADING.split(plain(text))
    if not sections:
        yield NoResultError("has no `Serving Benchmark Result` table. Give the client's output or its JSON.")
    servers: dict[str, StatedSettings] = {}
    is_claimed = False  # the commands before this table belong to the previous one
    is_reversed = logged_settings.commands_follow_tables(before, sections)
    variables, mentions = Options(), Options()
    for section, lines_of_run in zip(sections, log_evidence.by_run(before, sections), strict=True):
        lines = section.split("\n")
        end = next((index + 1 for index, line in enumerate(lines) if _CLOSING_RULE in line), 0)
        table, after = lines[:end], "\n".join(lines[end:])
        started = logged_servers(before)
        servers = {} if is_claimed else started or servers
        mentions = {} if is_claimed else log_evidence.mentioned(before) | ({} if started else mentions)
        variables = log_evidence.exported(before, variables)
        try:
            if not table:
                raise InputError("a table is cut short. Include all of it, down to its closing line of equals signs.")
            figures, rows = _read_table(table, before, after)
            if logged_settings.has_trailing_settings(after):
                settings = logged_settings.settings_after(after, figures)
            elif is_reversed:
                settings = logged_settings.settings_before(after, figures, servers)
            else:
                settings = logged_settings.settings_before("" if is_claimed else before, figures, servers)
            printed = StatedSettings(engine=metadata.engine_in(figures.get("backend", "")))
            files = {"client.json": json.dumps(figures, indent=2) + "\n", "client.log": "\n".join(rows) + "\n"}
            settings = settings.over(logged_settings.task_settings(before)).over(printed)
            settings = log_evidence.with_simulation(settings, variables, mentions)
            yield Found(figures, settings, files, logged=log_evidence.logged(lines_of_run, figures))
        except InputError as error:
            yield error
        before, is_claimed = after, logged_settings.has_trailing_settings(after)


def _read_table(lines: list[str], before: str, after: str) -> tuple[dict[str, Any], list[str]]:
    """Return a table's figures, and the lines that they came from."""
    figures: dict[str, Any] = {}
    kept = []
    for line in lines:
        for row in _ROW.finditer(" ".join(line.lower().split())):
            name = _name(row["label"])
            if not name:
                continue
            if name in figures:
                raise InputError(f"a table has two lines for {row['label']!r}. Give each client's output separately.")
            figures[name] = row["value"] if name == "backend" else _number(row["label"], row["value"])
            kept.append(line.rstrip())
    announced = {str(figure_name(label)): _number(label, value) for label, value in _ANNOUNCED.findall(before)}
    if steady := _STEADY.search(after):
        figures["steady_state"] = {"output_throughput": _number("steady-state throughput", steady[1])}
    return announced | figures, kept


def _name(label: str) -> str | None:
    """Return the figure that a label ends in. A logger may have put words of its own before it."""
    words = label.split()
    if words[-1] == "backend":
        return "backend"
    for start in range(max(0, len(words) - _LONGEST_LABEL), len(words) - 1):
        if name := figure_name(" ".join(words[start:])):
            is_another = "peak" in words[:start] or (name == "duration" and words[start] != "benchmark")
            return None if is_another else name
    return None


def _number(label: str, text: str) -> float | None:
    if text in ("nan", "inf", "none", "not set", "trace", "-0.00"):
        return None
    try:
        number = parse_number(text, thousands="," in text)
    except InputError:
        raise InputError(f"{label!r} is {text!r}, which is not a number. Give the client's unedited output.") from None
    return int(number) if number.is_integer() else number
