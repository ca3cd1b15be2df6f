"""Reading the GPUs during a run."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ...module_utils import commands, smi

SERIES = {
    "power.draw": "power_w",
    "clocks.sm": "sm_mhz",
    "utilization.gpu": "utilization",
    "temperature.gpu": "temperature_c",
    "clocks_event_reasons.active": "throttle",
}
_FIELDS = ("index", *SERIES)
_FAULT = re.compile("requires reset|Unknown Error|GPU is lost|Unable to determine")


@dataclass(frozen=True)
class Reading:
    values: dict[int, dict[str, float | None]]  # by GPU, then by the name of the series
    faults: list[str]
    answered: bool


def _number(cell: str) -> float | None:
    try:
        return int(cell, 16) if cell.startswith("0x") else float(cell)
    except ValueError:
        return None


def parse(text: str, used: Sequence[int]) -> Reading:
    rows = {int(row["index"]): row for row in smi.parse_rows(text, _FIELDS) if row["index"].isdigit()}
    faults = [f"nvidia-smi: {line.strip()}" for line in text.splitlines() if _FAULT.search(line)]
    faults += [f"nvidia-smi no longer lists GPU {index}" for index in used if index not in rows]
    listed = (index for index in used if index in rows)
    values = {index: {name: _number(rows[index][field]) for field, name in SERIES.items()} for index in listed}
    return Reading(values, faults, answered=True)


def read(used: Sequence[int], timeout: float = 10) -> Reading:
    if not used:
        return Reading({}, [], answered=True)
    reply = _query(_FIELDS, timeout)
    return Reading({}, [], answered=False) if reply.status is None else parse(reply.text, used)


def holding_memory(used: Sequence[int]) -> list[int]:
    fields = ("index", "name", "memory.used")
    listed = map(smi.parse_gpu, smi.parse_rows(_query(fields, 10).text, fields)) if used else ()
    return [gpu["index"] for gpu in listed if gpu["index"] in used and smi.holds_memory(gpu)]


def _query(fields: Sequence[str], timeout: float) -> commands.Printout:
    return commands.run(
        "nvidia-smi", f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits", timeout=timeout
    )
