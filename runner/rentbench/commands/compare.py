"""`rentbench compare`."""

import json
import math
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rich.console import Console

from ..analysis.cells.cell import Cell
from ..analysis.cells.gains import judged
from ..analysis.cells.grouping import build_cells
from ..analysis.comparing import CellChange, Check, Comparison, compare
from ..analysis.figures import cost
from ..analysis.pricing.in_force import Prices, resolve
from ..analysis.pricing.tariffs import with_tariffs
from ..analysis.runs import Loaded, Skipped, load
from ..plugins.plugin_utils.errors import InputError
from ..report.wording import comparison as wording


def compare_folders(
    before: Path, after: Path, fail_below: str | None, latency_above: str | None = None, *, as_json: bool
) -> int:
    """Print how each cell changed between two results folders, and return the exit status."""
    check = Check(_least_share(fail_below), _most_share(latency_above))
    old, new = load([before]), load([after])
    for problem in (*old.problems, *new.problems):
        print(f"warning: {problem}", file=sys.stderr)
    sides = _priced_cells(old, before), _priced_cells(new, after)
    comparison, prices = compare(*map(list, sides)), sides[0] | sides[1]
    unmeasured = {cell: note for cell in sides[0] for note in new.skipped if _is_about(note, cell)}
    lost = [cell for cell in comparison.only_before if cell in unmeasured]
    if not (lost or any(change.point(change.before) for change in comparison.changes)):
        raise InputError(
            f"{before} has no usable run of a cell that {after} has too. A cell is a GPU type and count, a model, a"
            " workload and a variant. To rank different ones, give both folders to `rentbench report`."
        )
    failed = [*(change.before for change in comparison.changes if check.fails(change)), *lost] if check.is_asked else []
    if as_json:
        print(json.dumps(_json(comparison, prices, failed), indent=2))
    else:
        console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
        for line, style in wording.lines(comparison, check, prices, unmeasured, failed):
            console.print(line, style=style)
    could_not_tell = check.is_asked and (old.problems or new.problems)
    return 1 if failed or could_not_tell else 0


def _percent(text: str) -> float:
    try:
        return abs(float(text.removesuffix("%")))
    except ValueError:
        return math.nan


def _least_share(text: str | None) -> float | None:
    """Return the share of A's throughput that B must reach.

    95 and 5 both mean a fall of 5%, since nobody wants a check that lets a fall of more than half pass.
    """
    if text is None:
        return None
    percent = _percent(text)
    if not (percent == 0 or 1 <= percent <= 100):
        raise InputError(f"--fail-below {text}: not a percentage from 1 to 100. For a fall of over 5%, give 95.")
    return max(percent, 100 - percent) / 100


def _most_share(text: str | None) -> float | None:
    """Return the share of A's latencies that B may reach. 120 and 20 both mean a rise of 20%, and 1.2 is refused."""
    if text is None:
        return None
    percent = _percent(text)
    if not (percent == 0 or (3 <= percent < math.inf) or (percent < 3 and text.endswith("%"))):
        raise InputError(f"--latency-above {text}: not a percentage. For a rise of over 20%, give 120.")
    return percent / 100 if percent >= 100 else 1 + percent / 100


def _priced_cells(loaded: Loaded, folder: Path) -> dict[Cell, Mapping[str, float]]:
    """Return a folder's cells, each with that folder's prices."""
    runs = [run for run in loaded.runs if not run.superseded]
    try:
        prices = resolve(runs, [folder], None, ())
    except InputError as error:
        print(f"warning: Costs are left out. {error}", file=sys.stderr)
        prices = Prices({})
    cells = judged(build_cells(list(map(prices.charged, runs)), False, prices=prices.usd_per_gpu_hour))
    return dict.fromkeys(cells, with_tariffs(prices.usd_per_gpu_hour, (cell.tariff for cell in cells)))


def _is_about(note: Skipped, cell: Cell) -> bool:
    """Return whether the second folder's study asked for a cell of the first."""
    record = cell.record
    same = all(getattr(note, name) == getattr(record, name) for name in ("gpu", "gpus", "model", "variant"))
    same &= (note.tried and note.tried.settings) == (record.tried and record.tried.settings)
    return bool(cell.best) and same and note.workload in ("", record.workload.label)


def _json(comparison: Comparison, prices: Mapping[Cell, Mapping[str, float]], failed: list[Cell]) -> dict[str, Any]:
    def named(cell: Cell) -> dict[str, Any]:
        fields = cell.record.model_dump(include={"gpu", "gpus", "model", "variant"})
        return fields | {"workload": cell.record.workload.label, "failed": cell in failed}

    def side(change: CellChange, cell: Cell) -> dict[str, Any]:
        best = change.point(cell)
        return {
            "output_tok_s": best and best.output_tok_s,
            "margin": best and best.margin,
            "runs": len(best.runs) if best else 0,
            "started_at": best and best.record.started_at,
            "findings": list(cell.assessment.findings),
            "usd_per_mtok_total": best and cost(cell, best).value(prices[cell]),
        }

    cells = [
        named(change.before)
        | {"ratio": change.ratio, "significant": change.significant, "objective": change.objective}
        | {"set_by_load": change.is_set_by_load}
        | {"latencies": {name: {"a": a, "b": b} for name, (a, b) in change.latencies.items()}}
        | {"a": side(change, change.before), "b": side(change, change.after)}
        | {"differences": {name: {"a": a, "b": b} for name, (a, b) in change.differences.items()}}
        for change in comparison.changes
    ]
    only = {"only_in_a": comparison.only_before, "only_in_b": comparison.only_after}
    return {"cells": cells} | {name: list(map(named, unpaired)) for name, unpaired in only.items()}
