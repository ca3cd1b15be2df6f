"""What limits the answer: findings, checks that lacked evidence, and what is missing or superseded."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ..analysis.findings import Finding
from ..analysis.runs import Run, Skipped
from ..plugins.plugin_utils.config import distinctions
from ..plugins.plugin_utils.config.offers import offer_id, offer_title
from ..plugins.plugin_utils.engines.vllm import recorded
from ..plugins.plugin_utils.grouping import group
from ..plugins.plugin_utils.records.record import Record
from ..plugins.plugin_utils.text import counted, one_line
from .cells import Cell
from .contests import Contest
from .tables import Section, Table, Value


def not_run(skipped: Sequence[Skipped], contests: Sequence[Contest]) -> Section:
    rows = [
        _texts(_gpus(cell), _model(cell, cell.settings), cell.workload, cell.layout, cell.reason) for cell in skipped
    ]
    explained = {(_gpus(cell), cell.model) for cell in skipped}
    for contest in (one for one in contests if any(cell.record.origin == "imported" for cell in one.cells)):
        machines = (f"{gpus} × {offer_title(offer)}" for gpus, offer in contest.absent)
        rows += [
            _texts(machine, contest.model, contest.workload.label, "", "No run of it was imported.")
            for machine in machines
            if (machine, contest.model) not in explained
        ]
    tables = [Table("", ["GPUs", "Model", "Workload", "Layout", "Reason"], rows)]
    return Section("Not measured", "Machines and layouts that have no result for a model.", tables, True, is_prose=True)


def superseded(runs: Sequence[Run]) -> Section:
    """A row for each setup, with the settings in which it differs from the cell's other runs."""
    rows = []
    for alike in group(runs, lambda run: (_gpus(run.record), run.record.model, run.record.workload)).values():
        by_setup = group(alike, lambda run: (run.record.setup, run.superseded))
        telling = distinctions.differing([members[0].record.settings or {} for members in by_setup.values()])
        for members in (members for members in by_setup.values() if members[0].superseded):
            record = members[0].record
            model = _model(record, distinctions.label(record.settings or {}, telling))
            rows.append(_texts(_gpus(record), model, record.workload.label, record.layout.label, f"{len(members):,}"))
    caption = (
        "The study no longer asks for these, or has made them again at another size. They are in runs.csv, and"
        " --include-superseded ranks them."
    )
    return Section("Superseded", caption, [Table("", ["GPUs", "Model", "Workload", "Layout", "Runs"], rows)], True)


def _gpus(cell: Skipped | Record) -> str:
    return f"{cell.gpus} × {offer_title(offer_id(cell.gpu, cell.offer))}"


def _model(cell: Skipped | Record, settings: str) -> str:
    return ", ".join(filter(None, (cell.model, cell.variant and f"variant {cell.variant}", settings)))


def _texts(*texts: str) -> list[Value]:
    return [one_line(text) for text in texts]


def crashes(contests: Sequence[Contest]) -> Iterator[str]:
    """A note for each cell that has an answer although an engine crashed at a load that it never got through."""
    for contest in contests:
        for cell in (cell for cell in contest.cells if cell.best):
            made = [run.record for run in (*cell.runs, *cell.probes)]
            survived = {(record.key, record.concurrency) for record in made if not record.crashed}
            failed = (record for record in made if (record.key, record.concurrency) not in survived)
            places = dict.fromkeys(f"{record.load} as {record.layout.label}" for record in failed)
            if places:
                yield f"{contest.heading}: on {cell.label}, an engine crashed at {' and at '.join(places)}."


def unreported(contests: Sequence[Contest]) -> Iterator[str]:
    """A note for each contest whose objective names a latency that some of its runs do not have."""
    for contest in contests:
        for name in sorted({name for cell in contest.cells for objective in cell.objectives for name in objective}):
            clients = (run.client for cell in contest.cells for point in cell.points for run in point.runs)
            if lacking := sum(name not in client.latency_ms for client in clients if client):
                yield (
                    f"{contest.heading}: {name} is not known for {counted(lacking, 'run')}, which therefore cannot meet"
                    " the objective. Choose another latency, or measure again in a new results folder."
                )


def mixed_settings(contests: Sequence[Contest]) -> Iterator[str]:
    """A note for each contest whose cells differ in settings that their labels do not show."""
    for contest in contests:
        measured = [cell for cell in contest.cells if cell.record.origin == "measured" and cell.best]
        names = distinctions.differing([cell.record.settings or {} for cell in measured])
        if unshown := [name for name in names if name not in measured[0].label]:
            yield f"{contest.heading}: the GPUs differ in {', '.join(unshown)}. See `settings` in summary.csv."


def mixed_methods(contests: Sequence[Contest]) -> Iterator[str]:
    """A note for each contest that ranks runs of two methods, where the method can move the result."""
    for contest in contests:
        records = [run.record for cell in contest.cells for run in cell.runs if run.record.origin == "measured"]
        left_to_vllm = set(map(recorded.sized_own_cache, records))
        differs = (
            contest.workload.kind == "multi-turn" or len(left_to_vllm) > 1 or any(r.kv_cache == "host" for r in records)
        )
        if differs and len({record.method for record in records}) > 1:
            yield (
                f"{contest.heading}: these runs were made with different versions of rentbench's method, which can"
                " favour the newer. Measure the older ones again in a new results folder."
            )


def findings(contests: Sequence[Contest]) -> Section:
    """A row for each finding in each cell, so that the section grows with the cells and not with the runs."""
    tables, remedies = [], set()
    for contest in contests:
        rows: list[list[Value]] = []
        for cell in contest.cells:
            for name, finding, reach in _found_in(cell):
                rows.append([cell.label, f"{finding.severity}: {name}", reach, one_line(finding.evidence)])
                remedies.add((name, finding.remedy))
        tables.append(Table(contest.heading, ["GPUs", "Finding", "Found in", "Evidence"], rows))

    cells = [cell for contest in contests for cell in contest.cells]
    unchecked = Counter(name for cell in cells for name in cell.assessment.not_checked)
    lacking: list[list[Value]] = [
        [f"{count} of {counted(len(cells), 'result')}", ", ".join(names)]
        for count, names in sorted(group(unchecked, unchecked.__getitem__).items(), reverse=True)
    ]
    tables.append(Table("What to do", ["Finding", "Remedy"], [list(pair) for pair in sorted(remedies)]))
    tables.append(Table("Not checked, for lack of evidence", ["In", "Checks"], lacking))
    caption = "Invalid means that the number is wrong. A warning means that it is true but understates the machine."
    return Section("Findings", caption, tables, is_prose=True)


def _found_in(cell: Cell) -> Iterator[tuple[str, Finding, str]]:
    """Each finding once, with the best run's evidence where that run has it, and how far it reaches."""
    best = {id(run) for run in cell.best.runs} if cell.best else set()
    found = [(name, finding, id(run) in best) for run in cell.runs for name, finding in run.assessment.findings.items()]
    for alike in group(found, lambda item: (item[0], item[1].severity)).values():
        name, finding, in_best = max(alike, key=lambda item: item[2])
        reach = f"{len(alike)} of {counted(len(cell.runs), 'run')}"
        if best and len(alike) < len(cell.runs):
            reach += ", the best among them" if in_best else ", not the best"
        yield name, finding, reach
    for name, part in (("unsaturated", "layout"), ("repeats-disagree", "point"), ("probe-disagrees", "point")):
        if of_several_runs := cell.assessment.findings.get(name):
            yield name, of_several_runs, f"the best {part}"
