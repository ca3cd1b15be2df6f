"""Machines and dollars a month, in the terminal and sizing.csv. The page and the workbook have their own tests."""

import csv
import re
from dataclasses import replace
from fractions import Fraction

import pytest
from typer.testing import CliRunner

from rentbench.cli import app
from rentbench.plugins.plugin_utils.errors import InputError
from rentbench.report.command import report
from rentbench.report.flags import read_needs
from rentbench.report.formats import terminal
from rentbench.report.sheets.csv_text import to_csv
from rentbench.report.sheets.frames import to_frame
from rentbench.report.sheets.sizing_rows import sizing_rows
from rentbench.report.tables.ranking import ranking_table
from rentbench.report.wording.names import entry_name
from support import purchase
from support.purchase import BY_THE_HOUR, DAY, EXAMPLES, FIRST, OWNED, ROWS
from support.records import made_run
from support.reports import content_in, said


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return purchase.write_results(tmp_path_factory.mktemp("purchase"))


def sizing_of(folder, **flags):
    (sizing,) = content_in(folder, **flags).sizings
    return sizing


def bills_in(text):
    labels = {offer: label for label, (_, offer) in ROWS.items()} | {"acme": "API acme"}
    rows = (row for row in csv.DictReader(text.splitlines()) if row["usd_per_month"])
    return {
        labels["@".join(filter(None, (row["gpu"], row["offer"])))]: (
            int(row["machines"]) if row["gpu"] else None,
            pytest.approx(float(row["usd_per_month"])),
        )
        for row in rows
    }


def test_the_first_example_is_what_a_pencil_gives():
    assert FIRST.shown == [
        ("1 × RTX PRO 6000 (owned)", "17", "$7,446"),
        ("2 × H100 (spot, borrowed runs), interruptible", "4", "$8,760"),
        ("2 × H100", "4", "$11,680"),
        ("API acme", "–", "$14,717"),
        ("8 × B200", "1", "$15,184"),
    ]


def test_the_day_is_what_a_pencil_gives():
    """Two H100s may be given 12.8 requests a second, so the hours need 8, 5, 1 × 10, 2 × 10, 5 and 8 machines."""
    counts, usd = DAY.scaled["2 × H100"]
    assert (sum(counts), usd) == (56, (56 + Fraction(7, 4)) / 24 * 730 * 4)


@pytest.mark.parametrize("example", [*EXAMPLES, *BY_THE_HOUR])
def test_the_terminal_and_the_csv_give_the_worked_examples(folder, example, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "140")
    content = content_in(folder, **example.flags)
    terminal.show(content)
    assert re.findall(r"(?m)^(\S.*?) +((?:\d+ \+ )?[\d,–]+) +(\$[\d,.]+)  ", capsys.readouterr().out) == example.shown
    written = bills_in(to_csv(to_frame(list(sizing_rows(*content.sizings)))))
    assert (written, list(written)) == (example.bills, [label for label, *_ in example.shown if label in written])


@pytest.mark.parametrize("example", BY_THE_HOUR)
def test_the_csv_has_the_fleets_that_follow_the_demand(folder, example):
    rows = {(row["gpu"], row["offer"]): row for row in sizing_rows(sizing_of(folder, **example.flags))}
    for label, (counts, usd) in example.scaled.items():
        row = rows[ROWS[label][1].partition("@")[::2]]
        assert (row["scaled_min_machines"], row["scaled_usd_per_month"]) == (min(counts), pytest.approx(usd))
    owned, (usd, base, label, counts) = rows["pro6000", ""], example.mixed
    assert (owned["scaled_min_machines"], owned["scaled_usd_per_month"]) == pytest.approx(example.bills[OWNED])
    mixed = [owned[f"mixed_{name}"] for name in ("usd_per_month", "base_machines", "peak_gpu", "peak_machines")]
    assert mixed == [pytest.approx(usd), base, ROWS[label][1], max(counts)]
    assert sum(bool(row["recommended"]) for row in rows.values()) == 1


def test_the_day_is_drawn_only_while_there_is_one(folder, tmp_path, monkeypatch):
    monkeypatch.setattr("rentbench.report.formats.plots.draw", lambda *_: {})
    report([folder], tmp_path, **DAY.flags)
    assert "Rented by the hour" in (tmp_path / "charts/day.svg").read_text()
    assert "(charts/day.png)" in (tmp_path / "report.md").read_text()
    report([folder], tmp_path, **FIRST.flags)
    assert list(tmp_path.glob("charts/*")) == []


def test_the_command_writes_the_sizing_and_prints_the_answer(folder, tmp_path, no_charts):
    flags = "--demand 96 --average-demand 12,5 --headroom 0% --api acme=0.05/1.1 --objective p99_ttft_ms=500ms"
    arguments = ["report", str(folder), "--out", str(tmp_path), *flags.split()]
    result = CliRunner().invoke(app, arguments, env={"COLUMNS": "80"}, catch_exceptions=False)
    assert result.exit_code == 0
    assert bills_in((tmp_path / "sizing.csv").read_text()) == EXAMPLES[-2].bills
    assert "Use the API acme, for $4,106 a month, at a peak of 96 requests" in result.stdout
    assert "Use the API acme" in (tmp_path / "report.md").read_text()
    assert re.search(r"(?m)^8 × B200 +2 +\$30,368 +20% +60 +300 ms +valid", result.stdout)


def cheapest_at(example, demand):
    return min(usd for _, usd in example.fleets(demand).values())


@pytest.mark.parametrize("example", [*EXAMPLES, replace(FIRST, demand="1"), replace(FIRST, demand="12")])
def test_the_winner_changes_where_trying_every_demand_finds_it(folder, example):
    sizing, step, peak = sizing_of(folder, **example.flags), Fraction(1, 5), Fraction(example.demand)
    winner = next(label for label in ROWS if label.startswith(entry_name(sizing.fleets[0].machine.entry)))
    demands = [step * count for count in range(1, 2000)]  # every machine's capacity is a multiple of the step
    bills = {one: example.fleets(one) for one in demands}
    lost = [one for one, fleets in bills.items() if min(usd for _, usd in fleets.values()) < fleets[winner][1]]
    below, above = max((one for one in lost if one < peak), default=0), next((one for one in lost if one > peak), 0)
    for change, expected, at in zip(sizing.changes, (below, above - step), (below, above), strict=True):
        assert (change.demand if change else None) == (pytest.approx(expected) if at else None)
        assert not at or change.to.fixed_usd(float(at)) == pytest.approx(cheapest_at(example, at))


@pytest.mark.parametrize("example", [FIRST, replace(FIRST, average="22"), replace(FIRST, limit_ms="500")])
def test_machines_beat_the_api_just_above_the_break_even_and_always_above_the_lasting_one(folder, example):
    sizing = sizing_of(folder, **example.flags)
    first, lasting = map(Fraction, sizing.break_even(*sizing.needs.apis))

    def machines_win(demand):
        return cheapest_at(example, demand) < example.api_usd * demand / Fraction(example.demand)

    assert not any(machines_win(first * share / 100) for share in range(1, 100))
    assert machines_win(first * Fraction(1001, 1000))
    assert all(machines_win(lasting * share / 100) for share in range(101, 600))


def test_an_api_that_is_always_cheaper_is_said_to_be(folder):
    content = content_in(folder, demand=40, apis=["acme=0.01/0.01"])
    assert said(content, "title") == "Use the API acme, for $420.48 a month, at a constant 40 requests a second."
    assert "a fleet of fixed size is not cheaper than acme at any demand." in said(content)


def test_a_cell_that_misses_an_objective_shows_its_nearest_run_and_gets_no_machines(folder):
    content = content_in(folder, demand=40, objective=["p99_ttft_ms=250"])
    table = ranking_table(content.questions[-1], content.prices)
    shown = [table.columns.index(name) for name in ("GPUs", "Req/s", "First token (P99)", "Verdict")]
    assert [table.rows[2][index] for index in shown] == ["8 × B200", "60", "300 ms", "misses the objective"]
    assert table.rows[1][shown[2]] == "200 ms"
    rows = {row["gpu"]: row for row in sizing_rows(*content.sizings)}
    assert [rows["b200"][name] for name in ("requests_s", "machines", "usd_per_month")] == [None] * 3


@pytest.mark.parametrize(("demand", "is_close"), [(80, True), (7, False)])
def test_a_fleet_is_too_close_to_call_where_noise_could_change_the_machines(results, demand, is_close):
    made_run("h100", 1000).write(results)
    made_run("b200", 1450).write(results)
    assert ("too close to call against 2 ×" in said(content_in(results, demand=demand), "title")) == is_close


def test_each_turn_of_a_conversation_pays_the_api_for_the_earlier_ones(results):
    chat = {"kind": "multi-turn", "turns": 3, "prefix_len": 50, "input_len": 300, "output_len": 100}
    made_run(workload=chat).write(results)
    assert sizing_of(results).tokens == ((350 + 750 + 1150) / 3, 100)


def test_a_replay_that_one_machine_served_needs_one_machine(results):
    run = made_run(demand={"peak": 50, "average": 9})
    run.record |= {"concurrency": None, "rate": "recorded"}
    run.record["evidence"] |= {"queue_growth": 0, "arrivals_s": 8}
    run.write(results)
    (row,) = sizing_rows(sizing_of(results))
    assert (row["demand"], row["average_demand"], row["requests_s"], row["machines"]) == (12.5, 12.5, 12.5, 1)
    assert sizing_of(results, demand=12.5).winner.kept == 2


@pytest.mark.parametrize(
    ("flags", "told"),
    [
        ({"demand": "0"}, "--demand 0: give requests a second"),
        ({"demand": "1,500"}, "--demand: '1,500' is not a number"),
        ({"demand": "nan"}, "not a number"),
        ({"average_demand": "3"}, "needs --demand"),
        ({"demand": "2", "average_demand": "3"}, "is above --demand"),
        ({"hourly_demand": "1,2,3"}, "needs 24 numbers for a day, or 168 for a week, and has 3"),
        ({"hourly_demand": "0," * 24}, "not all zero"),
        ({"hourly_demand": "1," * 23 + "-1"}, "from 0 to"),
        ({"hourly_demand": "1,," + "1," * 22}, "'' is not a number"),
        ({"hourly_demand": "1,5 " * 24}, "not a number"),
        ({"hourly_demand": "1," * 24, "demand": "2"}, "Leave out --demand"),
        ({"headroom": "100"}, "from 0 to below 100"),
        ({"headroom": "0.2"}, "could be 0.2% or 20%"),
        ({"objective": ["p99_ttft_ms"]}, "expected KEY=MS"),
        ({"objective": ["ttft=5"]}, "is not a latency"),
        ({"objective": ["p99_ttft_ms=2s"]}, "not a number of milliseconds"),
        ({"apis": ["acme=1"]}, "expected NAME=IN/OUT"),
        ({"apis": ["acme=-1/2"]}, "at least one is above zero"),
    ],
)
def test_a_bad_need_is_refused(flags, told):
    with pytest.raises(InputError, match=told):
        read_needs(**flags)


@pytest.mark.parametrize("hour", ["1.5,", " 1.5 , ", "1,5;", "1,5\t", "1.5\r\n", "1.5 "])
def test_hours_are_read_as_people_type_or_paste_them(hour):
    assert read_needs(hourly_demand=hour * 24).demand.hours == (1.5,) * 24
