"""The folder of run records, as hosts and the controller both keep it. `rentbench.record` gives a record's format."""

import json
from dataclasses import dataclass
from pathlib import Path

from .errors import InputError
from .schedule import Point


@dataclass(frozen=True)
class Finished:
    setup: str
    model: str
    revision: str | None
    point: Point


def names(runs: Path) -> list[str]:
    """Every whole record, failed attempts included."""
    return sorted(path.name for path in runs.glob("[!.]*") if path.is_dir())


def finished(runs: Path) -> list[Finished]:
    """The measured runs that need not be repeated."""
    found = []
    for name in names(runs):
        try:
            record = json.loads((runs / name / "record.json").read_bytes())
            if record["origin"] == "measured" and not record["error"]:
                point = Point.of(record, json.loads((runs / name / "client.json").read_bytes()))
                found.append(Finished(record["setup"], record["model"], record["provenance"]["revision"], point))
        except (OSError, ValueError, KeyError) as error:
            raise InputError(f"{runs / name} is damaged ({error!r}). Delete that folder, and run again.") from None
    return found
