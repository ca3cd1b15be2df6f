"""The runs as a DataFrame, for `rentbench.load`."""

import warnings
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

import pandas as pd

from ..analysis.pricing.in_force import resolve
from ..analysis.runs import load
from ..plugins.plugin_utils.config.money import source_of
from ..plugins.plugin_utils.errors import InputError
from .sheets.frames import to_frame
from .sheets.rows import run_row
from .wording.prices import notes, remarks


def load_runs(
    folders: Sequence[str | PathLike[str]], prices: Mapping[str, float | str], prices_file: str | PathLike[str] | None
) -> pd.DataFrame:
    """Return the rows of runs.csv. What the report would note, such as a missing price, becomes a warning."""
    if not folders:
        raise InputError('Give at least one results folder, as in rentbench.load("results/local").')
    paths = [Path(folder).expanduser() for folder in folders]
    loaded = load(paths)
    if not loaded.runs:
        advice = " ".join(loaded.problems[:3]) or "Make some with `rentbench run` or `rentbench import`."
        raise InputError(f"{', '.join(map(str, paths))}: no runs to load. {advice}")
    in_force = resolve(
        loaded.runs,
        paths,
        Path(prices_file).expanduser() if prices_file else None,
        [f"{gpu}={usd}" for gpu, usd in prices.items()],
    )
    sources = ((offer, source_of(usd)) for offer, usd in in_force.usd_per_gpu_hour.items())
    not_given = [f"The price of {offer} is {source}." for offer, source in sources if source]
    for note in (*loaded.problems, *notes(in_force), *(remark for _, remark in remarks(in_force)), *not_given):
        warnings.warn(note, stacklevel=3)
    runs = to_frame([run_row(in_force.charged(run), in_force.usd_per_gpu_hour) for run in loaded.runs])
    return runs.assign(started_at=pd.to_datetime(runs["started_at"], format="ISO8601", utc=True, errors="coerce"))
