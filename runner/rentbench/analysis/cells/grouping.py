"""Which runs belong to one cell, and which of those are repeats of one point."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence

from ...plugins.plugin_utils.config import distinctions
from ...plugins.plugin_utils.config.catalogue import gpu_type
from ...plugins.plugin_utils.config.money import is_reserved, ownership_of
from ...plugins.plugin_utils.engines import known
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
    objective: dict[str, float] | None = None,
    prices: Mapping[str, float] | None = None,
) -> list[Cell]:
    """Group runs into cells. A cell is one exact product, count and offer under one set of settings, in any layouts.

    An `objective` replaces those of the studies. `prices` say how each offer is sold.
    """
    searches = group((run for run in runs if run.record.is_search), _search_key)
    # A cell whose search has not reached a ranked run is shown by its failures, if it has any.
    failures = [run for run in unfinished_searches(runs) if not run.is_steering]
    runs_by_cell = group([*(run for run in runs if not run.record.is_search), *failures], _cell_key)
    firsts = [members[0] for members in runs_by_cell.values()]
    records = [run.record for run in firsts]
    differing = _differing_settings(firsts)
    cells, prices = [], prices or {}
    for members in runs_by_cell.values():
        record = members[0].record
        search = searches.get(_search_key(members[0]), [])
        ranked = [run for run in members if not run.record.is_search]
        usable = [run for run in ranked if include_invalid or run.verdict != "invalid"]
        cell = Cell(
            product=_product(record, records),
            particulars=_particulars(members[0], firsts, differing[question(members[0]), record.engine]),
            runs=[*(run for run in search if not run.is_steering), *ranked] if ranked else members,
            points=_points(usable),
            searched=_points([run for run in search if run.is_steering]),
            objectives=[objective] if objective else _objectives(members),
            tariff=Tariff.of(record, prices),
            owned=bool(ownership_of(prices.get(offer_of(record)))),
            reserved=is_reserved(prices.get(offer_of(record))),
        )
        cells.append(cell)
    return in_order(cells)


def unfinished_searches(runs: Sequence[Run]) -> list[Run]:
    """Return the runs of the searches whose cell has no other run."""
    finished = {_search_key(run) for run in runs if not run.record.is_search}
    return [run for run in runs if run.record.is_search and _search_key(run) not in finished]


def _points(runs: Sequence[Run]) -> list[Point]:
    made_tokens = (run for run in runs if run.metrics.output_tok_s)
    return [Point(repeats) for repeats in group(made_tokens, _point_key).values()]


def in_order(cells: Iterable[Cell]) -> list[Cell]:
    """Sort cells by model and machine. The variants of one keep the order in which they were measured."""
    return sorted(
        cells, key=lambda cell: (cell.record.model.lower(), cell.record.gpu, cell.record.gpus, cell.machine_label)
    )


def compared_variants(cells: Sequence[Cell]) -> list[list[Cell]]:
    """Return each set of cells that differ only in their variant, with the baseline first."""
    stated = (cell for cell in cells if not cell.record.tried)
    alike = group(stated, lambda cell: (cell.machine_label, cell.record.model, cell.record.workload, cell.pacing))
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
    return _search_key(run), run.pacing


def _search_key(run: Run) -> Hashable:
    """Return a cell's key without its pacing, since the search for a rate begins at a concurrency."""
    record = run.record
    asked = record.model, record.workload, record.variant, record.measure == "steady"
    return asked, _hardware(record), record.engine, _settings(record), _content(record), record.tried


def _point_key(run: Run) -> Hashable:
    """Return what repeats share. Imported runs can differ tenfold in length, so theirs must be equal too."""
    record = run.record
    size = record.num_prompts if record.origin == "imported" else None
    return record.setup, record.measure, record.concurrency, record.rate, size


def _objectives(runs: Sequence[Run]) -> list[dict[str, float]]:
    """Return each folder's objective, the latest last. A folder's latest run has the one that its study has today."""
    latest_first = group(reversed(runs), lambda run: run.folder).values()
    return [own[0].record.objective for own in reversed(latest_first) if own[0].record.objective]


def _differing_settings(firsts: Sequence[Run]) -> dict[Hashable, dict[str, None]]:
    """Return, by question and engine, the names of the settings in which two cells on the same hardware differ."""
    differing: dict[Hashable, dict[str, None]] = defaultdict(dict)
    alike_but_for_settings = group(firsts, lambda run: ((question(run), run.record.engine), _hardware(run.record)))
    for (asked, _), alike in alike_but_for_settings.items():
        differing[asked] |= dict.fromkeys(distinctions.differing([run.record.stated_settings for run in alike]))
    return differing


def _product(record: Record, all_records: Sequence[Record]) -> str:
    """Return the name of a cell's GPU. A CPU's own name is shown only where there are several."""
    kind = gpu_type(record.gpu)
    names = {other.gpu_name for other in all_records if other.gpu == record.gpu}
    if record.gpu_name and (kind.device == "cuda" or len(names) > 1):
        return short_name(record.gpu_name)
    return kind.title


def _content(record: Record) -> str | None:
    """Return what an image or a host's environment held. That can change while its name stays the same."""
    made = record.provenance
    if made.image_digest:
        return f"digest {made.image_digest.removeprefix('sha256:')[:12]}"
    return made.engine_version if "engine_python" in (record.settings or {}) else None


def _source(record: Record) -> Hashable:
    return record.engine, *((record.settings or {}).get(name) for name in ("image", "engine_python"))


def _differing_content(record: Record, all_runs: Sequence[Run]) -> str:
    own, same_name = _content(record), (run.record for run in all_runs if _source(run.record) == _source(record))
    return own if own and any(_content(other) not in (None, own) for other in same_name) else ""


def _particulars(run: Run, all_runs: Sequence[Run], differing: Iterable[str]) -> str:
    """Return the settings that tell a cell from the others on the same hardware, and mark a batch among steady runs."""
    record = run.record
    if record.origin == "imported":
        names = row_names(record)
        if any(other.record.origin == "measured" for other in all_runs):
            names = ["imported", *names]
    else:
        shown = ["url", *differing] if record.evidence.server else differing
        engine = "" if record.evidence.server else known.label(record, (other.record for other in all_runs))
        names = [
            engine,
            distinctions.label(record.stated_settings, dict.fromkeys(shown)),
            _differing_content(record, all_runs),
            record.tried.label if record.tried else "",
        ]
    alike = (other for other in all_runs if (other.record.workload, other.pacing) == (record.workload, run.pacing))
    if record.measure != "steady" and any(other.record.measure == "steady" for other in alike):
        names = [*names, "batch"]
    return ", ".join(filter(None, names))
