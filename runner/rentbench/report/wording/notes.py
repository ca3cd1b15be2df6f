"""What a report says beside its answers: how many runs it has, and what a reader should know before trusting them."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ...analysis.cells.cell import Cell
from ...analysis.cells.grouping import unfinished_searches
from ...analysis.cells.points import fastest
from ...analysis.rankings import Ranking
from ...analysis.runs import Run, Skipped
from ...plugins.plugin_utils.config import distinctions
from ...plugins.plugin_utils.config.offers import offer_id, offer_title
from ...plugins.plugin_utils.engines import known, recorded
from ...plugins.plugin_utils.grouping import group
from ...plugins.plugin_utils.search.noise import MARGIN
from ...plugins.plugin_utils.text import counted
from .amounts import latency_title, listing
from .names import heading, workload

REPEATING = (
    "These commands measured the runs. Each results folder has them in inputs/commands.txt, beside a copy of its study."
    " To measure anew, run them with another --out."
)


def lead(runs: Sequence[Run], rankings: Sequence[Ranking], include_invalid: bool, include_superseded: bool) -> str:
    """Return the report's first sentences, which count its runs and its gaps."""
    origins = Counter(run.record.origin for run in runs)
    verdicts = Counter(run.verdict for run in runs)
    made = " and ".join(counted(count, f"{origin} run") for origin, count in origins.items()) or "No runs"
    said = [
        f"{made}: {verdicts['valid']:,} valid, {verdicts['warning']:,} with warnings, {verdicts['invalid']:,} invalid."
    ]
    if verdicts["invalid"]:
        said.append(f"Invalid runs are {'ranked, as --include-invalid asks' if include_invalid else 'not ranked'}.")
    if searches := sum(run.record.is_search for run in runs):
        said.append(f"Made by a search, and not ranked: {counted(searches, 'run')}.")
    if superseded := [run for run in runs if run.superseded]:
        treatment = "ranked, as --include-superseded asks" if include_superseded else "not ranked"
        said.append(f"Superseded, and {treatment}: {counted(len(superseded), 'run')}.")
    if absent := sum(len(ranking.absent) for ranking in rankings):
        present = sum(len({(cell.record.gpus, cell.offer) for cell in ranking.cells}) for ranking in rankings)
        verb = "have" if absent > 1 else "has"
        said.append(f"Of {absent + present:,} pairs of machine and model, {absent:,} {verb} no run.")
    return " ".join(said)


def crashes(rankings: Sequence[Ranking]) -> Iterator[str]:
    """Yield a note for each cell that has an answer although an engine crashed at a load that it never got through."""
    for ranking in rankings:
        for cell in ranking.cells:
            made = [run.record for run in (*cell.runs, *cell.search_runs)]
            survived = {(record.key, record.concurrency) for record in made if not record.crashed}
            failed = [record for record in made if (record.key, record.concurrency) not in survived]
            if cell.best and failed:
                places = dict.fromkeys(f"{record.load} as {record.layout.label}" for record in failed)
                yield f"{heading(ranking)}: on {cell.label}, an engine crashed at {' and at '.join(places)}."


def unreported_latencies(rankings: Sequence[Ranking]) -> Iterator[str]:
    """Yield a note for each ranking whose objective names a latency that some of its runs do not have."""
    for ranking in rankings:
        runs = [run for cell in ranking.cells for point in cell.points for run in point.runs]
        for name in sorted({name for cell in ranking.cells for objective in cell.objectives for name in objective}):
            if lacking := [run for run in runs if name not in run.latencies]:
                yield (
                    f"{heading(ranking)}: the {latency_title(name)} is not known for {counted(len(lacking), 'run')},"
                    " which therefore cannot meet the objective. A percentile needs enough requests, so raise"
                    " min_duration_s. If the client did not report it, choose another latency or measure in a new"
                    " results folder."
                )


def mixed_settings(rankings: Sequence[Ranking]) -> Iterator[str]:
    """Yield a note for each ranking whose cells differ in settings that their labels do not show."""
    for ranking in rankings:
        measured = [cell for cell in ranking.cells if cell.record.origin == "measured" and cell.best]
        unshown = {
            name: None
            for alike in group(measured, _meant_to_be_alike).values()
            for name in distinctions.differing([cell.record.stated_settings for cell in alike])
            if name not in alike[0].label
        }
        if unshown:
            yield f"{heading(ranking)}: the GPUs differ in {', '.join(unshown)}. See `settings` in summary.csv."


def _meant_to_be_alike(cell: Cell) -> tuple[str, str]:
    return cell.record.engine, "" if cell.record.baseline else cell.variant


def mixed_methods(rankings: Sequence[Ranking]) -> Iterator[str]:
    """Yield a note for each ranking that ranks runs of two methods, where the method can move the result."""
    for ranking in rankings:
        records = [run.record for cell in ranking.cells for run in cell.runs if run.record.origin == "measured"]
        left_to_engine = set(map(recorded.sized_own_cache, records))
        differs = (
            ranking.workload.kind == "multi-turn"
            or len(left_to_engine) > 1
            or any(r.kv_cache == "host" for r in records)
        )
        if len({cell.record.measure for cell in ranking.cells if cell.best}) > 1:
            yield (
                f"{heading(ranking)}: steady runs are ranked beside batches, which can read lower where the KV cache"
                " is full. Measure all in one way before you choose between them."
            )
        elif differs and len({record.method for record in records}) > 1:
            yield (
                f"{heading(ranking)}: these runs were made with different versions of rentbench's method, which can"
                " favour the newer. Measure the older ones again in a new results folder."
            )


def unranked_leaders(rankings: Sequence[Ranking]) -> Iterator[str]:
    """Yield a note for each layout that was clearly ahead in its search, and has no ranked run."""
    for ranking in rankings:
        for cell in ranking.cells:
            leader, own = fastest(cell.searched), fastest(cell.search_curve.values())
            if cell.objective or not (leader and own) or leader.record.setup in {p.record.setup for p in cell.points}:
                continue
            if (lead := leader.output_tok_s / own.output_tok_s - 1) > 2 * MARGIN:
                yield (
                    f"{heading(ranking)}: on {cell.label}, the search put {leader.record.layout.label}"
                    f" {lead:.0%} ahead, but it has no valid ranked run. Run the sweep again to resume."
                )


def only_searched(runs: Sequence[Run]) -> Iterator[str]:
    """Yield a note for each cell whose search has valid runs, and ended before its ranked run."""
    names = {}
    for record in (run.record for run in unfinished_searches(runs) if run.is_steering):
        machine = f"{record.gpus} × {offer_title(offer_id(record.gpu, record.offer))}"
        engine = known.label(record, (run.record for run in runs))
        details = ", ".join(filter(None, (engine, record.tried.label if record.tried else "")))
        traffic = workload(record.workload.label, record.traffic_file)
        names[f"{record.model}, {traffic} on {machine}{f' ({details})' if details else ''}"] = True
    for name in names:
        yield f"{name}: the search ended before its ranked run, so there is no answer. Run the sweep again to resume."


def network(runs: Sequence[Run]) -> Iterator[str]:
    """Yield a note for each URL that was measured, with its latest round trip."""
    servers = {(run.record.settings or {}).get("url"): run.record.evidence.server for run in runs}
    for url, server in servers.items():
        if url and server:
            trip = "" if server.round_trip_ms is None else f" A round trip took {server.round_trip_ms:g} ms."
            yield f"{url} was measured over the network, which is part of every latency and can limit throughput.{trip}"


def unequal_tuning(rankings: Sequence[Ranking], skipped: Sequence[Skipped]) -> Iterator[str]:
    """Yield a note where a row has a setting that --tune added, and a rival did not get to try its own."""
    for ranking in rankings:
        roots = {cell.record.tried.root for cell in ranking.cells if cell.record.tried}
        labels = {point.record.setup: cell.label for cell in ranking.cells for point in cell.points}
        untried = (one.tried for one in skipped if one.tried and one.tried.root in labels)
        if missing := [f"{tried.label} on {labels[tried.root]}" for tried in untried if roots - {tried.root}]:
            yield (
                f"{heading(ranking)}: the ranking favours the rows with a setting from --tune, since their rivals lack"
                f' a run of {listing(missing)}. The report says why under "Not measured".'
            )


def unknown_quality(rankings: Sequence[Ranking]) -> Iterator[str]:
    """Yield a note where builds could not be compared, so that none passes for one that was found to be as good."""
    for ranking in rankings:
        cells = ranking.cells
        if not cells[0].record.family or len(cells) == 1:
            continue
        if unscored := [cell.label for cell in cells if not cell.quality]:
            yield (
                f"{heading(ranking)}: quality was not measured on {listing(unscored)}. It is measured as a layout"
                " starts, so use a new results folder."
            )
        if len({cell.quality.score.basis for cell in cells if cell.quality}) > 1:
            yield (
                f"{heading(ranking)}: these builds were scored on different texts or tokens, so not all of their"
                " perplexities can be compared. Give them one perplexity_text and one tokenizer."
            )
