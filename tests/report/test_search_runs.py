"""Search runs in the report, and what a cell says when something held its load back. The records are made up."""

import json

import pytest

import rentbench
from rentbench.commands.compare import compare_folders
from rentbench.report.command import report
from rentbench.report.formats import terminal
from support.records import at_rate, made_run, steady
from support.reports import content_in, markdown_of, runs_in, summary_of

OBJECTIVE = {"objective": {"p95_ttft_ms": 500}}


def store(results, *made):
    for number, one in enumerate(made):
        one.record["started_at"] = f"2026-01-01T00:00:{number:02}+00:00"
        one.write(results, f"run-{number}")
    return content_in(results)


def searched(tok_s, concurrency, **fields):
    return steady(tok_s=tok_s, concurrency=concurrency, is_search=True, **fields)


def steady_rate(rate, **fields):
    return at_rate("h100", rate, measure="steady", **fields)


def crashed(run):
    run.record["error"] = "replica-0 went down"
    run.record["evidence"] |= {"replicas_down": [0], "window": None}
    run.client = None
    return run


def refused(run):
    run.record["evidence"]["server"] = {"rate_limited": 90}
    return run.losing(90)


def at_batch_limit(run):
    run.record["provenance"]["batch_limit"] = int(max(run.samples["replicas"][0]["running"]))
    return run


def search_table(content):
    (table,) = next(section for section in content.comparisons if section.title == "Search").tables
    return table


def test_a_search_run_is_listed_and_drawn_but_never_ranked(results):
    search = searched(800, 20), searched(1040, 40), searched(1160, 40), searched(5000, 40, tp=2)
    content = store(results, *search, steady(tok_s=1000, concurrency=40, stop="full"))

    (best,) = summary_of(content)
    columns = "tp", "output_tok_s", "repeats", "verdict", "measure", "search_stop"
    assert [best[name] for name in columns] == ["1", "1000", "1", "valid", "steady", "full"]
    assert [row["search"] for row in runs_in(content)] == ["True"] * 4 + ["False"]
    assert list(rentbench.load(results).search) == [True] * 4 + [False]
    assert "Made by a search, and not ranked: 4 runs." in content.lead
    assert "the search put 1 × TP2 355% ahead, but it has no valid ranked run" in content.notes[0]
    (panel,) = next(chart for chart in content.charts if chart.name == "concurrency").panels
    drawn = {line.label: (line.searched, [(x, y.output) for x, y in line.points]) for line in panel.series}
    assert drawn == {"2 × H100": (False, [(40, 1000)]), "2 × H100 (search)": (True, [(20, 800), (40, 1100)])}


def test_an_invalid_search_run_is_not_ranked_even_on_request(results):
    store(results, searched(5000, 20).losing(90), steady(concurrency=40))
    assert [row["output_tok_s"] for row in summary_of(content_in(results, include_invalid=True))] == ["1000"]


@pytest.mark.parametrize("width", [80, 120])
def test_the_search_is_explained_on_the_basis_of_the_ranking(results, capsys, monkeypatch, width):
    """The short runs are far apart, the ranked one is far above them, and the batch limit ended the search."""
    fields = {"gpu": "pro6000", "gpus": 8, "tp": 8}
    search = [searched(tok_s, 32, **fields) for tok_s in (4000, 7000, 10_000)]
    ranked = at_batch_limit(steady(tok_s=14_000, concurrency=32, stop="full", **fields))
    content = store(results, searched(3000, 32, **fields | {"tp": 4}), searched(3500, 16, **fields), *search, ranked)
    monkeypatch.setenv("COLUMNS", str(width))
    terminal.show(content, details=True)

    printed = capsys.readouterr().out
    rows = [" ".join(line.split()) for line in printed.partition("Search:")[2].splitlines()]
    assert rows[3:5] == [
        "8 × RTX PRO 6000 1 × TP8 32 3 28,000.00 -43% to +43% yes",
        "8 × RTX PRO 6000 2 × TP4 32 1 12,000.00 – no",
    ]
    reason = "the search stopped because the engines were at their batch limit (--max-num-seqs)."
    assert reason in " ".join(printed.split())
    assert reason in markdown_of(content)
    assert "56,000.00" in printed
    assert summary_of(content)[0]["findings"] == "batch-limit"


@pytest.mark.parametrize(
    ("stop", "reason", "findings"),
    [
        ("full", "the engines were full", ""),
        ("level", "throughput no longer rose", ""),
        ("limit", "rentbench's own limit", "unsaturated"),
        ("budget", "the budget ran short", "unsaturated"),
    ],
)
def test_a_cell_is_unsaturated_only_if_its_search_stopped_short(results, stop, reason, findings):
    content = store(results, searched(900, 20), searched(1000, 40), steady(concurrency=40, stop=stop))
    assert reason in search_table(content).conclusions[0]
    assert summary_of(content)[0]["findings"] == findings


HELD_BACK = {
    "a crash": (lambda: [crashed(searched(1, 80))], "failure", "unsaturated", "At concurrency 80 an engine crashed"),
    "HTTP 429": (lambda: [refused(searched(1, 80))], "failure", "unsaturated;rate-limited", "80 requests failed"),
    "rentbench's limit": (list, "limit", "unsaturated", "concurrency of 40, the most that rentbench's search sends"),
    "the batch limit": (lambda: [at_batch_limit(searched(1000, 40))], "peak", "batch-limit", "limit of 20 requests"),
    "its queue": (lambda: [at_batch_limit(searched(1000, 40))], "queue", "batch-limit", "at their batch limit"),
}


@pytest.mark.parametrize("cause", ["a crash", "HTTP 429", "rentbench's limit"])
def test_a_concurrency_that_was_held_back_says_so(results, cause):
    above, stop, findings, evidence = HELD_BACK[cause]
    content = store(results, searched(1000, 40), *above(), steady(concurrency=40, stop=stop))
    assert summary_of(content)[0]["findings"] == findings
    assert evidence in markdown_of(content)


@pytest.mark.parametrize("cause", HELD_BACK)
def test_a_rate_whose_peak_was_held_back_says_so(results, cause):
    above, stop, findings, evidence = HELD_BACK[cause]
    content = store(results, searched(1000, 40), *above(), steady_rate(9, is_search=True), steady_rate(9, stop=stop))
    assert summary_of(content)[0]["findings"] == findings
    assert evidence in markdown_of(content)


@pytest.mark.parametrize(
    ("above", "findings"),
    [
        (steady_rate(8, growth=0.2, is_search=True), ""),
        (steady_rate(8, is_search=True), "unsaturated"),
        (at_batch_limit(steady_rate(8, growth=0.2, is_search=True)), "batch-limit"),
        (crashed(steady_rate(8, is_search=True)), "unsaturated"),
        (refused(steady_rate(8)), "unsaturated;rate-limited"),
    ],
    ids=["fell behind", "met", "batch limit", "crash", "429"],
)
def test_a_rate_says_what_happened_at_the_next_one(results, above, findings):
    (row,) = summary_of(store(results, above, steady_rate(5)))
    assert (row["rate"], row["findings"]) == ("5", findings)


def test_a_long_run_that_crashed_where_a_short_one_did_not_is_told(results):
    full = searched(1000, 40)
    full.record["evidence"]["backlog"] = True
    made = full, crashed(steady(concurrency=40)), searched(900, 30), steady(tok_s=900, concurrency=30, stop="failure")
    (cell,) = store(results, *made).cells
    assert "At concurrency 40 an engine crashed" in cell.assessment.findings["unsaturated"].evidence


def test_a_crash_far_beyond_the_peak_is_a_note_and_no_finding(results):
    content = store(results, searched(1000, 40), crashed(searched(1, 80)), steady(concurrency=40, stop="level"))
    assert summary_of(content)[0]["findings"] == ""
    assert "an engine crashed at concurrency 80" in content.notes[0]


@pytest.mark.parametrize("failures", [0, 1])
def test_a_folder_with_only_search_runs_has_no_answer_and_says_why(results, capsys, no_charts, failures):
    store(results, searched(900, 20), searched(1000, 40), *[crashed(searched(1, 80))] * failures)
    assert report([results]).unusable_cells == failures
    printed = capsys.readouterr().out
    assert "on 2 × H100: the search ended before its ranked run, so there is no answer" in printed
    assert "per million" not in printed


def test_steady_runs_and_batches_are_never_averaged_and_the_batches_are_marked(results):
    family = {"family": "Acme"}
    other_build = made_run("b200", 700, model="org/other", **family)
    content = store(results, made_run(tok_s=800, **family), steady(**family), other_build)
    (ranking,) = content.rankings
    found = sorted((entry.best.output_tok_s, "batch" in entry.cell.label) for entry in ranking.entries)
    assert found == [(700, True), (800, True), (1000, False)]
    assert any("steady runs are ranked beside batches" in note for note in content.notes)


def test_batches_alone_are_not_marked(results):
    content = store(results, made_run("h100"), made_run("b200"))
    assert ([cell.label for cell in content.cells], content.notes) == (["2 × B200", "2 × H100"], [])


def test_compare_says_that_the_measure_differs(tmp_path, capsys):
    made_run(tok_s=800).write(tmp_path / "a")
    steady().write(tmp_path / "b")
    compare_folders(tmp_path / "a", tmp_path / "b", None, as_json=False)
    printed = capsys.readouterr().out
    assert "measure: batch in A, steady in B" in printed
    assert "A batch and a steady run can differ on one machine" in printed


def test_compare_pairs_runs_of_one_measure_first(tmp_path, capsys):
    made_run(tok_s=800).write(tmp_path / "a")
    made_run(tok_s=800).write(tmp_path / "b")
    steady().write(tmp_path / "b")
    compare_folders(tmp_path / "a", tmp_path / "b", None, as_json=True)
    (cell,) = json.loads(capsys.readouterr().out)["cells"]
    assert (cell["ratio"], cell["differences"]) == (1, {})


@pytest.mark.parametrize("repeats", [1, 2])
def test_a_percentile_that_a_window_lacks_is_unknown_and_meets_no_objective(results, capsys, repeats):
    made = [steady_rate(5, repeat=repeat, **OBJECTIVE) for repeat in range(repeats)]
    for name in ("p95_ttft_ms", "p99_ttft_ms"):  # the client has both, for the whole run
        del made[-1].record["evidence"]["window"]["latency_ms"][name]
    content = store(results, *made)
    (row,) = summary_of(content)
    assert [row[name] for name in ("p95_ttft_ms", "p99_ttft_ms", "objective_rate")] == ["", "", ""]
    assert runs_in(content)[-1]["p95_ttft_ms"] == ""
    assert content.sizings[0].fleets == []
    assert "| – | latency not reported |" in markdown_of(content)
    assert "the first token (P95) is not known for 1 run" in content.notes[0]


def test_no_direction_is_claimed_for_a_warning_that_has_none(results, capsys):
    made = steady(tok_s=700), steady(repeat=1)
    made[0].record["evidence"]["window"]["drift"] = 0.2
    content = store(results, *made)
    terminal.show(content, details=True)
    said = " ".join(capsys.readouterr().out.split()) + markdown_of(content)
    assert summary_of(content)[0]["findings"] == "drifting;repeats-disagree"
    assert not [claim for claim in ("understate", "overstate", "serve more", "too low", "too high") if claim in said]
