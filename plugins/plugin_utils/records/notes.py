"""The two files in which a sweep tells the report what it cannot learn from runs."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError

from ..errors import InputError
from ..text import first_problem
from .keys import DEFAULT_ENGINE
from .record import Setup
from .tried import Tried

WANTED, SKIPPED = "plan.json", "skipped.json"

Note = TypeVar("Note")


class Skipped(BaseModel, frozen=True):
    """A cell or a layout that has no valid run, and why."""

    gpu: str
    gpus: int
    model: str
    variant: str = ""
    engine: str = DEFAULT_ENGINE
    reason: str
    setup: str | None = None  # its key; None in a note about every setup of a model on these GPUs
    offer: str = ""
    workload: str = ""
    traffic_file: str = ""
    layout: str = ""
    settings: str = ""  # those that tell it from another entry of the same model
    tried: Tried | None = None  # of a setting that --tune was to try

    @classmethod
    def of(cls, setup: Setup, reason: str, settings: str = "") -> "Skipped":
        named = setup.model_dump(include={*setup.cell, "engine", "setup", "offer", "traffic_file"})
        named |= {"workload": setup.workload.label, "layout": setup.layout.label, "tried": setup.tried}
        parts = setup.prefill.label if setup.prefill else "", settings, setup.tried.label if setup.tried else ""
        return cls(**named, reason=reason, settings=", ".join(filter(None, parts)))


def skipped(folder: Path) -> list[Skipped]:
    return read(folder / SKIPPED, TypeAdapter(list[Skipped]))


def read(path: Path, form: TypeAdapter[list[Note]]) -> list[Note]:
    try:
        return form.validate_json(path.read_bytes())
    except FileNotFoundError:
        return []
    except ValidationError as error:
        raise InputError(
            f"{path} is damaged ({first_problem(error)}). Delete it, and run the study again: the runs are kept."
        ) from None
