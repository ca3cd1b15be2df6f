"""Which runs belong to one cell, and which of those are repeats of one point."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence

from ...plugins.plugin_utils.config import distinctions
from ...plugins.plugin_utils.config.catalogue import gpu_type
from ...plugins.plugin_utils.grouping import group
from ...plugins.plugin_utils.records.record import Record
from ..pricing.in_force import offer_of
from ..pricing.tariffs import Tariff
from ..runs import Run
from ..runs.imported import row_names
from .cell import Cell, short_name
from .points import Point


def build_cells(
    runs: Sequence[Run],
    include_invalid: bool,
    probes: Sequence[Run] = (),
    objective: dict[str, float] | None = None,
    owned: Collection[str] = (),
) -> list[Cell]:
    """Group runs into cells. A cell is one exact product, count and offer under one set of settings, in any layouts.

    An `objective` replaces those of the studies. `owned` has the offers that are owned.
    """
    probes_by_cell = group(probes, _cell_key)
    runs_by_cell = group(runs, _cell_key)
    firsts = [members[0] for members in runs_by_cell.values()]
    records = [run.record for run in firsts]
    differing = _differing_settings(firsts)
    cells = []
    for key, members in runs_by_cell.items():
        record = members[0].record
        usable = [run for run in members if run.metrics.output_tok_s and (include_invalid or run.verdict != "invalid")]
        cell = Cell(
            product=_product(record, records),
            particulars=_particulars(record, records, differing[question(members[0])]),
            runs=members,
            points=[Point(repeats, Tariff.of(record).key) for repeats in group(usable, _point_key).values()],
            probes=probes_by_cell.get(key, ()),
            objectives=[objective] if objective else _objectives(members),
            offer=offer_of(record),
            owned=offer_of(record) in owned,
        )
        cells.append(cell)
    return in_order(cells)


def in_order(cells: Iterable[Cell]) -> list[Cell]:
    return sorted(cells, key=lambda cell: (cell.record.model.lower(), cell.record.gpu, cell.record.gpus, cell.label))


def compared_variants(cells: Sequence[Cell]) -> list[list[Cell]]:
    """Return each set of cells that differ only in their variant, with the baseline first."""
    alike = group(cells, lambda cell: (cell.machine_label, cell.record.model, cell.record.workload, cell.pacing))
    return [
        sorted(members, key=lambda cell: (not cell.record.baseline, cell.record.variant))
        for members in alike.values()
        if len({cell.record.variant for cell in members}) > 1
    ]


def question(run: Run) -> Hashable:
    """Return what a run asks of its machine: the model, workload, variant and pacing."""
    return run.record.model, run.record.workload, run.record.variant, run.pacing


def _hardware(record: Record) -> Hashable:
    return record.gpu, record.gpu_name, record.gpus, record.offer, record.origin, record.layout.nodes, record.prefill


def _settings(record: Record) -> Hashable:
    return tuple(row_names(record)) if record.origin == "imported" else frozenset((record.settings or {}).items())


def _cell_key(run: Run) -> Hashable:
    return question(run), _hardware(run.record), _settings(run.record)


def _point_key(run: Run) -> Hashable:
    """Return what repeats share. Imported runs can differ tenfold in length, so theirs must be equal too."""
    record = run.record
    return record.setup, record.concurrency, record.rate, record.num_prompts if record.origin == "imported" else None


def _objectives(runs: Sequence[Run]) -> list[dict[str, float]]:
    """Return each folder's objective, the latest last. A folder's latest run has the one that its study has today."""
    latest_first = group(reversed(runs), lambda run: run.folder).values()
    return [own[0].record.objective for own in reversed(latest_first) if own[0].record.objective]


def _differing_settings(firsts: Sequence[Run]) -> dict[Hashable, dict[str, None]]:
    """Return, for each question, the names of the settings in which two cells on the same hardware differ."""
    differing: dict[Hashable, dict[str, None]] = defaultdict(dict)
    for (asked, _), alike in group(firsts, lambda run: (question(run), _hardware(run.record))).items():
        differing[asked] |= dict.fromkeys(distinctions.differing([run.record.settings or {} for run in alike]))
    return differing


def _product(record: Record, all_records: Sequence[Record]) -> str:
    """Return the name of a cell's GPU. A CPU's own name is shown only where there are several."""
    kind = gpu_type(record.gpu)
    names = {other.gpu_name for other in all_records if other.gpu == record.gpu}
    if record.gpu_name and (kind.device == "cuda" or len(names) > 1):
        return short_name(record.gpu_name)
    return kind.title


def _particulars(record: Record, all_records: Sequence[Record], differing: Iterable[str]) -> str:
    """Return the settings that tell a cell from the others on the same hardware."""
    if record.origin == "imported":
        names = row_names(record)
        if any(other.origin == "measured" for other in all_records):
            names = ["imported", *names]
        return ", ".join(names)
    shown = ["url", *differing] if record.evidence.server else differing
    return distinctions.label(record.settings or {}, dict.fromkeys(shown))
