"""Load probes in the report, from made-up records."""

import csv

import pytest

import rentbench
from rentbench.report.command import report
from support.records import made_probe, made_run
from support.reports import content_in


def store(results, *made):
    for number, one in enumerate(made):
        one.write(results, f"{one.record['key']}-{number}")
    return content_in(results)


def rows(results, name):
    with (results / f"{name}.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_probes_stand_beside_the_run_and_never_win(results, capsys):
    probes = made_probe(800, 20), made_probe(1040, 40), made_probe(1060, 40), made_probe(5000, 40, tp=2)
    content = store(results, made_run(tok_s=1000, concurrency=40), *probes)
    report([results])

    (best,) = rows(results, "summary")
    assert [best[name] for name in ("tp", "output_tok_s", "sustained_output_tok_s")] == ["1", "1000", "1050"]
    assert (best["verdict"], len(rows(results, "runs")), len(rentbench.load(results))) == ("valid", 1, 1)
    assert sorted(int(row["sustained_output_tok_s"]) for row in rows(results, "probes")) == [800, 1040, 1060, 5000]
    (panel,) = next(chart for chart in content.charts if chart.name == "concurrency").panels
    drawn = {line.label: (line.probed, [(x, y.output) for x, y in line.points]) for line in panel.series}
    assert drawn == {
        "2 × H100": (False, [(40, 1000)]),
        "2 × H100 (load probes)": (True, [(20, 800), (40, 1050)]),
    }
    printed = capsys.readouterr().out
    assert ["40", "2", "4,200.00", "4,000.00", "10"] in [line.split()[-5:] for line in printed.splitlines()]
    assert "{basis}" not in printed + (results / "report.md").read_text()


@pytest.mark.parametrize(
    ("run", "in_step_usage", "disagrees"),
    [(950, 0.9, False), (800, 0.9, True), (800, 1.3, False), (650, 1.3, True), (1200, 1.3, True)],
)
def test_a_gap_to_the_probes_is_a_finding_unless_a_full_cache_explains_it(results, run, in_step_usage, disagrees):
    probe = made_probe(1000, 40, {"in_step_usage": in_step_usage})
    (cell,) = store(results, made_run(tok_s=run, concurrency=40), probe).cells
    assert ("probe-disagrees" in cell.assessment.findings) == disagrees


@pytest.mark.parametrize(("fills_at", "unsaturated"), [(40, False), (400, True)])
def test_the_probes_say_whether_the_peak_was_reached(results, fills_at, unsaturated):
    probes = made_probe(600, 20, {"fills_at": fills_at}), made_probe(1000, 40, {"fills_at": fills_at})
    (cell,) = store(results, made_run(tok_s=1000, concurrency=40), *probes).cells
    assert ("unsaturated" in cell.assessment.findings) == unsaturated
    assert "unsaturated" not in cell.assessment.not_checked


def test_a_probe_that_crashed_is_told_and_one_that_could_not_be_sent_is_no_failure(results):
    crashed, unsent = made_probe(1, 80, error="out of memory"), made_probe(2, 40, error="no Rust client")
    crashed.record["evidence"] |= {"reading": None, "replicas_down": [0]}
    unsent.record["evidence"] |= {"reading": None, "unsendable": True}
    content = store(results, made_run(concurrency=40), crashed, unsent)
    assert [run.verdict for run in content.runs] == ["valid", "invalid"]
    assert any("an engine crashed at concurrency 80" in note for note in content.notes)


def test_the_report_says_where_the_probes_show_more_than_the_ranking(results):
    overfull, unconfirmed = made_probe(1000, 40, {"in_step_usage": 1.3}), made_probe(1500, 40, tp=2)
    below, ahead = store(results, made_run(tok_s=880, concurrency=40), overfull, unconfirmed).notes
    assert "the run is 12% below the sustained figure" in below
    assert "put 1 × TP2 50% ahead, but it has no valid run" in ahead
