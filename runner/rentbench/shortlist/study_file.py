"""The study of a trial: what was asked for, and the estimates that the report will set beside its runs."""

import os
from pathlib import Path
from typing import Any

import yaml

from ..plugins.plugin_utils.config.estimates import EstimatedMachine, Estimates
from ..plugins.plugin_utils.errors import InputError
from ..plugins.plugin_utils.files import read_text, write_text
from ..plugins.plugin_utils.records.keys import digest
from ..sweep.inputs import portable
from .choices import Choice
from .question import Question
from .selection import Shortlist

_HEADING = "# Written by `rentbench shortlist`, which replaces this file only while it is unchanged ({}).\n"
_ESTIMATES = "\n# Estimates, and no measurements. With them, the report names the untried machines that could win.\n"


def refuse_to_replace(path: Path) -> None:
    """Refuse a file that the user wrote or changed."""
    if path.exists():
        heading, _, body = read_text(path).partition("\n")
        if heading + "\n" != _HEADING.format(digest(body)):
            raise InputError(f"--out {path}: it has your own changes, which would be lost. Choose another name.")


def write(path: Path, question: Question, shortlist: Shortlist) -> None:
    shift = Path(os.path.relpath(Path.cwd(), path.parent.resolve()))
    estimates = {"estimates": _estimates(question, shortlist).model_dump(exclude_defaults=True)}
    body = _ESTIMATES.join(map(_as_yaml, (portable(question.settings, shift), estimates)))
    write_text(path, _HEADING.format(digest(body)) + body)


def _as_yaml(settings: dict[str, Any]) -> str:
    return yaml.safe_dump(settings, sort_keys=False, default_flow_style=None, allow_unicode=True, width=200)


def _estimates(question: Question, shortlist: Shortlist) -> Estimates:
    job = shortlist.choices[0].serving.job
    return Estimates(
        model=job.model.id,
        workload=job.settings.workload.label,
        objective=job.settings.objective,
        demand=question.needs.demand.peak if question.needs.demand else None,
        machines=list(map(_machine, shortlist.distinct)),
    )


def _machine(choice: Choice) -> EstimatedMachine:
    likely, _, high = (float(f"{speed:.4g}") for speed in choice.requests_s)
    return EstimatedMachine(
        offer=choice.offer.id,
        gpus=choice.offer.gpus,
        replica_gpus=choice.serving.replica_gpus,
        requests_s=likely,
        at_best=high,
        price=choice.offer.usd_per_gpu_hour,
        source=str(choice.offer.source or ""),
        provider=choice.offer.provider,
    )
