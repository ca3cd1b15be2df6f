"""A traffic file as one table of numbers, with a row for each request. Prompts are not kept."""

import contextlib
import gc
import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic_core import from_json

from ...errors import InputError
from ...protocol.traffic import Prompt
from ...records.workload import TimeUnit, TrafficForm
from . import columns, prompts, rows, sharing, values
from .sharing import Blocks, Ids

CUT_SHARE = 0.01  # of prompts that are too short for their stated length, above which the text is not used
UNORDERED_SHARE = 0.25  # of the steps between rows that go up, and of those that go down


@dataclass(frozen=True)
class TrafficTable:
    """A file's requests, and how they were read.

    `requests` is indexed by line, and is in the order of time. Its columns:

    input, output            tokens, estimated where only text is known; an output of 0 is not known
    most_input, most_output  the most that they can be
    size                     of the prompt, in the unit of `block`
    start, blocks            where the prompt's blocks are in `ids`, and how many
    text                     a hash of the prompt and its answer
    answered                 whether the output's length is that of an answer's text
    time                     seconds after the first request, if the file has times
    """

    requests: pd.DataFrame
    ids: Ids
    block: int  # tokens, or bytes of text
    form: TrafficForm
    estimated: bool
    skipped: int  # rows that are no request
    names: dict[str, str]  # of the columns that were used, by meaning
    time_unit: TimeUnit | None  # None for dates
    notes: list[str] = field(default_factory=list)

    @property
    def timed(self) -> bool:
        return "time" in self.requests

    @property
    def blocks(self) -> Blocks:
        return Blocks(self.ids, self.requests["start"].to_numpy(), self.requests["blocks"].to_numpy())

    def shared(self) -> float:
        return self.blocks.shared(self.requests["size"].to_numpy(), self.block)

    def with_outputs(self) -> "TrafficTable":
        """Drop the requests whose output is not known, unless that is all of them."""
        known = self.requests[self.requests["output"] > 0]
        if known.empty:
            return self
        return replace(self, requests=known, skipped=self.skipped + len(self.requests) - len(known))


def read(path: Path, time_unit: TimeUnit | None = None, block_tokens: int | None = None) -> TrafficTable:
    try:
        reader = _Reader()
        with _without_garbage_collection():
            for part in rows.parts(path):
                reader.add(part)
        return reader.finish(time_unit, block_tokens)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None


@contextlib.contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Pause the garbage collector. Parsed rows have no cycles, and searching them would take a third of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def read_prompts(path: Path, lines: Collection[int]) -> dict[int, Prompt]:
    found: dict[int, Prompt] = {}
    for part in rows.parts(path):
        is_wanted = part.index.isin(list(lines))
        wanted = {meaning: column[is_wanted] for meaning, column in _by_meaning(part).items()}
        if "prompt" in wanted:
            found |= {line: one for line, one in zip(part.index[is_wanted], _prompts(wanted), strict=True) if one}
    return found


def _by_meaning(part: pd.DataFrame) -> dict[str, "pd.Series[Any]"]:
    """Return one column for each meaning. Where there are several, a row takes the preferred one that has a value."""
    found: dict[str, pd.Series[Any]] = {}
    for name, column in sorted(part.items(), key=lambda item: columns.rank_of(item[0])):
        if column.notna().any():
            meaning = _meaning(str(name), column)
            earlier = found.get(meaning)
            found[meaning] = column if earlier is None else earlier.where(earlier.notna(), column)
    return found


def _meaning(name: str, column: "pd.Series[Any]") -> str:
    """Return what a column holds. One such as `input` may hold text or its length, so the values decide."""
    counted = columns.COUNTS_OR_TEXT.get(name.lower())
    return counted if counted and values.are_counts(column) else str(columns.meaning_of(name))


def _listed(column: "pd.Series[Any]") -> list[Any]:
    """Return a column's cells as lists. A CSV file has them as JSON."""
    cells = column.tolist()
    try:
        for place, cell in enumerate(cells):
            if isinstance(cell, str):
                cells[place] = from_json(cell)
    except ValueError:
        values.refuse(column, np.arange(len(cells)) == place, "Write a list as JSON, in square brackets.")
    return cells


def _prompts(given: dict[str, "pd.Series[Any]"]) -> Iterator[Prompt | None]:
    column = given["prompt"]
    is_list = str(column.name).lower() in columns.LISTS and pd.api.types.infer_dtype(column) == "string"
    if is_list and "input" in given:  # a log may have a mark in place of the messages
        column = column.where(column.str.startswith("[", na=False))
    further = "system", "tools", "answer"
    others = (given[meaning].tolist() if meaning in given else [None] * len(column) for meaning in further)
    written = _listed(column) if is_list else column.tolist()
    for line, *cells in zip(column.index, written, *others, strict=True):
        try:
            yield prompts.parse(*cells)
        except InputError as error:
            raise InputError(f"{column.index.name} {line} {error}") from None


class _Reader:
    """Turns each part of a file into numbers, and joins the parts into a table."""

    def __init__(self) -> None:
        self._parts: list[pd.DataFrame] = []
        self._ids: dict[str, bytearray] = defaultdict(bytearray)  # it grows in place, and a list would need a copy
        self._names: dict[str, str] = {}
        self._dates: bool | None = None

    def add(self, part: pd.DataFrame) -> None:
        given, numbers = _by_meaning(part), pd.DataFrame(index=part.index)
        self._names = {meaning: str(column.name) for meaning, column in given.items()} | self._names
        for meaning in given.keys() & {"input", "output", "cap", "cache_read", "cache_write"}:
            numbers[meaning] = values.counts(given[meaning])
        if "time" in given:
            self._dates = values.are_dates(given["time"]) if self._dates is None else self._dates
            numbers["time"] = values.times(given["time"], dates=self._dates)
        if "hashes" in given:
            cells = _listed(given["hashes"])
            wrong = given["hashes"].notna() & np.array([not isinstance(cell, list) for cell in cells])
            if wrong.any():
                values.refuse(given["hashes"], wrong, "Write a list, such as [1, 2].")
            self._add_blocks(numbers, "hashes", [cell if isinstance(cell, list) else () for cell in cells])
        if "prompt" in given:
            self._add_text(numbers, list(_prompts(given)))
        self._parts.append(numbers)

    def _add_blocks(self, numbers: pd.DataFrame, source: str, hashes: list[Any]) -> None:
        numbers[source] = list(map(len, hashes))
        self._ids[source] += sharing.block_ids(hashes).tobytes()

    def _add_text(self, numbers: pd.DataFrame, found: list[Prompt | None]) -> None:
        each = [one or Prompt() for one in found]
        contents, answers = [prompts.content(one) for one in each], [one.answer.encode() for one in each]
        numbers["bytes"], numbers["answer_bytes"] = list(map(len, contents)), list(map(len, answers))
        numbers["most_input"] = list(map(prompts.most_tokens, each, map(len, contents)))
        numbers["chat"] = [int(bool(one.messages)) for one in each]
        digests = (hashlib.sha256(b"\0".join(pair)).digest() for pair in zip(contents, answers, strict=True))
        numbers["text"] = [int.from_bytes(digest[:6]) for digest in digests]  # as much as a float holds
        self._add_blocks(numbers, "text_blocks", list(map(sharing.text_hashes, contents)))

    def finish(self, time_unit: TimeUnit | None, block_tokens: int | None) -> TrafficTable:
        if not self._names.keys() & {"input", "prompt"}:
            raise InputError(rows.NO_COLUMNS if sum(map(len, self._parts)) else "it has no requests. Check the file.")
        read = pd.concat(self._parts)
        self._parts.clear()
        zero = pd.Series(0, index=read.index)
        present = {name: read[name].fillna(0).astype(np.int64) for name in read if name != "time"}
        whole = defaultdict(lambda: zero, present)  # the columns of whole numbers; one that the file lacks is zero
        has_text = whole["bytes"] > 0
        notes: list[str] = []
        if self._names.get("input", "").endswith("input_tokens"):
            self._add_cached(whole, notes)
        if "time" in read and self._holds_latencies(read["time"]):
            notes.append(f"Its {self._names.pop('time')} is in no order, so it is taken for a latency and not used.")
            del read["time"]
        failed = read["output"] == 0 if "output" in read else pd.Series(False, index=read.index)
        use_text = self._uses_text(whole, ~failed, notes)
        source = "text_blocks" if use_text else "hashes"
        requests = self._lengths(whole, use_text=use_text)
        requests["blocks"], requests["start"] = whole[source], whole[source].cumsum() - whole[source]
        requests = requests[(has_text if use_text else whole["input"] > 0) & ~failed]
        if requests.empty:
            raise InputError("no row has both input and output tokens. Check the file.")
        sizes, counts = requests["size"].to_numpy(), requests["blocks"].to_numpy()
        form: TrafficForm
        if use_text:
            form = "chat" if whole["chat"].any() else "text"
            block = sharing.TEXT_BLOCK_BYTES
        else:
            form = "lengths"
            block = block_tokens or sharing.block_tokens(sizes, counts)
        requests["blocks"] = np.minimum(counts, -(-sizes // block))
        if "time" in read:
            requests["time"], time_unit = self._seconds(read["time"][requests.index], time_unit)
            requests = requests.sort_values("time", kind="stable")
        estimated = use_text and bool((whole["input"][requests.index] == 0).any() or requests["answered"].any())
        ids = np.frombuffer(self._ids[source], np.uint64)
        unused = {"hashes"} if use_text else {"prompt", "system", "tools", "answer"}
        names = {meaning: self._names[meaning] for meaning in columns.NAMES if meaning in self._names.keys() - unused}
        return TrafficTable(requests, ids, block, form, estimated, len(read) - len(requests), names, time_unit, notes)

    def _add_cached(self, whole: dict[Any, "pd.Series[int]"], notes: list[str]) -> None:
        whole["input"] = whole["input"] + whole["cache_read"] + whole["cache_write"]
        if cached := whole["cache_read"].sum():
            share = cached / whole["input"].sum()
            notes.append(f"{share:.0%} of its input came from a cache. Lengths cannot show which, so all is sent new.")

    def _holds_latencies(self, times: "pd.Series[float]") -> bool:
        steps = times.diff()
        is_unordered = min((steps > 0).mean(), (steps < 0).mean()) > UNORDERED_SHARE
        return self._names["time"].lower() in columns.VAGUE_TIMES and is_unordered and times.max() < values.EPOCH_S[0]

    def _uses_text(self, whole: dict[Any, "pd.Series[int]"], served: "pd.Series[bool]", notes: list[str]) -> bool:
        """Decide whether to send the file's text. A log may hold only each prompt's start, or a mark in its place."""
        stated, has_text = (whole["input"] > 0) & served, (whole["bytes"] > 0) & served
        cut = stated & (whole["input"] > whole["most_input"] * has_text)
        if not has_text.any() or cut.sum() <= CUT_SHARE * has_text.sum():
            return bool(has_text.any())
        notes.append(
            f"{cut.sum():,} of its prompts are missing or too short for their length, so only lengths are used."
        )
        return False

    def _lengths(self, whole: dict[Any, "pd.Series[int]"], *, use_text: bool) -> pd.DataFrame:
        """Return the requests' lengths: as the file states them, or else estimated from their text."""
        stated, size = whole["output"], whole["bytes"]
        answer = whole["answer_bytes"] if use_text else pd.Series(0, index=size.index)
        is_capped = (whole["cap"] == 0).mean() <= CUT_SHARE  # the requests without a cap may be the longest
        if is_capped and not (stated.any() or answer.any()):
            stated, self._names["output"] = whole["cap"], self._names["cap"]
        self._names.pop("cap", None)
        answered, per_token = (stated == 0) & (answer > 0), prompts.BYTES_PER_TOKEN
        return pd.DataFrame(
            {
                "input": whole["input"].where(whole["input"] > 0, -(-size // per_token)),
                "output": stated.where(~answered, -(-answer // per_token)),
                "most_input": whole["most_input" if use_text else "input"],
                "most_output": stated.where(~answered, answer + 1),
                "size": size if use_text else whole["input"],
                "text": whole["text"] if use_text else 0,
                "answered": answered,
            }
        )

    def _seconds(self, times: "pd.Series[float]", unit: TimeUnit | None) -> tuple[values.Floats, TimeUnit | None]:
        name, numbers = self._names["time"], np.asarray(times, np.float64)
        missing = np.isnan(numbers)
        if missing.any():
            place = f"{times.index.name} {times.index[missing][0]}"
            raise InputError(f"{place} has no {name}, and others have. Add it, or remove that request.")
        mooncake = self._names.get("input") == "input_length"
        if self._dates:
            unit = None
        elif not unit:
            unit = values.unit_of(numbers, name, mooncake=mooncake)
        return np.round((numbers - numbers.min()) * values.SECONDS[unit or "s"], 6), unit
