"""Turn a study's `path` into a workload that is identified by its content, and into the requests for a host."""

import contextlib
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from ... import __version__
from ...errors import InputError
from ...files import read_json, write_json
from ...protocol import wire
from ...protocol.traffic import TEXT_BLOCK_TOKENS, Pool, TrafficSource
from ...records.keys import digest
from ...records.load import Demand
from ...records.workload import TrafficFacts, Workload
from ...user_folders import state_folder
from .spread import Spread

if TYPE_CHECKING:
    from .table import TrafficTable

MAX_REPLAYED = 100_000  # requests
_VERSION = __version__, 4  # of what is kept on disk


@dataclass(frozen=True)
class ReadTraffic:
    """A file as one cell uses it."""

    workload: Workload
    source: TrafficSource
    replay_s: float  # from the first replayed request to the last
    notes: list[str]
    demand: Demand | None  # where the file has times
    tail_waves: float  # that its longest answers take to fill the KV cache
    spread: Spread


def read(written: Workload, folder: Path, context: int | None, *, replayed: int | None = None) -> ReadTraffic:
    """Read the traffic file that a study's workload names.

    `folder` is where a relative path starts. `replayed` is the most requests to send at their recorded times.
    Ansible plans in a new process at every step, so the answer is kept on disk. It holds no text of the file.
    """
    path = (folder / Path(written.path or "").expanduser()).absolute()
    stated = written.output_bounds if "output_len" in written.model_fields_set else None
    where = tuple(
        (column, str(value))
        for column, given in (written.where or {}).items()
        for value in (given if isinstance(given, list) else [given])
    )
    source = TrafficSource(str(path), written.time_unit, written.block_tokens, stated, context, replayed, where=where)
    kept = state_folder() / "traffic" / f"{digest(_VERSION, asdict(source), _file_state(path))}.json"
    with contextlib.suppress(OSError, ValueError):
        return wire.decode(ReadTraffic, read_json(kept))
    found = _read(source)
    with contextlib.suppress(OSError):
        write_json(kept, wire.encode(found))
    return found


def pool(source: TrafficSource) -> Pool:
    from . import sample

    table, _ = sample.sendable(_table(source), source)
    if sample.content(table) != source.content:
        raise InputError(f"{source.path} has changed since the sweep began. Measure a copy that nothing writes to.")
    return Pool(requests=sample.pool(table, source))


def _file_state(path: Path) -> tuple[int, ...]:
    """Return numbers that change whenever the file does."""
    try:
        status = path.stat()
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the workload's path.") from None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _table(source: TrafficSource) -> "TrafficTable":
    file = TrafficSource(source.path, source.time_unit, source.block_tokens, where=source.where)
    return _table_of(file, _file_state(Path(source.path)))


@lru_cache(maxsize=1)
def _table_of(file: TrafficSource, state: tuple[int, ...]) -> "TrafficTable":
    """Read a file, once for as long as it is unchanged. `state` only serves as part of the cache's key."""
    from . import table

    found = table.read(Path(file.path), file.time_unit, file.block_tokens, file.where)
    if found.sums:
        raise InputError(f"{file.path}: {found.sums.explanation}")
    return found


def _read(source: TrafficSource) -> ReadTraffic:
    from . import sample, summary

    table, left_out = sample.sendable(_table(source), source)
    requests = table.requests
    facts = TrafficFacts(
        content=sample.content(table),
        form=table.form,
        requests=len(requests),
        left_out=left_out,
        longest=sample.longest(table, source.context),
        shared=round(table.shared(), 3),
        block_tokens=table.block if table.form == "lengths" else TEXT_BLOCK_TOKENS,
        estimated=table.estimated,
    )
    input_len, output_len = (max(1, round(requests[name].mean())) for name in ("input", "output"))
    workload = Workload(kind="file", input_len=input_len, output_len=output_len, traffic=facts)
    source = replace(source, content=facts.content, replayed=source.replayed and min(source.replayed, len(requests)))
    notes = summary.notes(table if source.replayed else replace(table, time_unit=None))
    replay_s = _replay_s(table, source) if source.replayed else 0
    tail_waves = sample.tail_waves(table, source.context)
    spread = sample.spread(table, source.context)
    return ReadTraffic(workload, source, replay_s, notes, summary.demand(_table(source)), tail_waves, spread)


def _replay_s(table: "TrafficTable", source: TrafficSource) -> float:
    times = table.requests["time"].head(source.replayed or 0).tolist() if table.timed else [0]
    if times[0] == times[-1]:
        raise InputError(
            f"rate: recorded needs the times of the requests, and {source.path} has none that differ. Add a column"
            " timestamp, or set rate to a number or auto."
        )
    if len(times) > MAX_REPLAYED:
        raise InputError(
            f"A replay has at most {MAX_REPLAYED:,} requests, and {source.path} has {len(table.requests):,}."
            " Set num_prompts to replay its start, or keep only its busiest stretch."
        )
    return float(times[-1] - times[0])
