"""The workbook's formulas, as LibreOffice calculates them after a reader has changed its inputs."""

import subprocess
from dataclasses import replace

import openpyxl
import pytest

from rentbench.report.command import report
from support import purchase
from support.purchase import BY_THE_HOUR, DAY, EXAMPLES, FIRST, OWNED, PAIR
from support.reports import content_in

TYPED = [*(one for one in EXAMPLES if not one.limit_ms), FIRST.at(b200="0.7"), replace(FIRST, api=("0.01", "0"))]
ANOTHER_DAY = replace(BY_THE_HOUR[1], hours=(*DAY.hours[:-1], "250"))


def set_price(book, gpu, usd):
    next(row for row in book["Prices"] if row[0].value == gpu)[1].value = usd


def type_in(book, example):
    typed = {"B2": example.demand, "B3": example.average, "B8": example.api[0], "C8": example.api[1]}
    for cell, text in typed.items():
        book["Sizing"][cell] = float(text) if text else None
    book["Sizing"]["B4"] = float(example.headroom) / 100
    set_price(book, "b200", float(example.prices["b200"]))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A folder of reports, and their edited workbooks in calculated/. LibreOffice starts once for them all."""
    root = tmp_path_factory.mktemp("workbooks")
    report([purchase.write_results(root / "purchase")], **FIRST.flags)
    report([purchase.write_team_results(root / "teams")], demand="60", headroom="0")
    for number, example in enumerate(TYPED):
        book = openpyxl.load_workbook(root / "purchase/report.xlsx")
        type_in(book, example)
        book.save(root / f"{number}.xlsx")  # saving drops every stored result
    book = openpyxl.load_workbook(root / "teams/report.xlsx")
    set_price(book, "h100", 5)
    book.save(root / "teams.xlsx")
    for number, example in enumerate(BY_THE_HOUR[1:]):
        # A day is typed over another day. Its base is the one that the report would have chosen.
        report([root / "purchase"], root / f"hours-{number}", **(example if number else ANOTHER_DAY).flags)
        book = openpyxl.load_workbook(root / f"hours-{number}/report.xlsx")
        for row, rate in enumerate(example.hours, start=2):
            book["Hours"][f"B{row}"] = float(rate)
        next(row for row in book["Sizing"] if row[0].value == OWNED)[-2].value = example.mixed[1]
        book.save(root / f"hours-{number}.xlsx")
    own_profile = f"-env:UserInstallation={(root / 'profile').as_uri()}"
    convert = ["soffice", own_profile, "--convert-to", "xlsx", "--outdir", root / "calculated"]
    subprocess.run([*convert, *root.glob("*.xlsx")], check=True, capture_output=True, timeout=300)
    return root


def sizing_rows(path):
    """Return the rows of the sheet Sizing, by the name of their machine or API."""
    lines = list(openpyxl.load_workbook(path, data_only=True)["Sizing"].values)
    start = next(index for index, line in enumerate(lines) if line[0] == "choice")
    rows = [dict(zip(lines[start], line, strict=True)) for line in lines[start + 1 :] if line[0]]
    labels = {"spot": "{}, interruptible", "acme": "API {}"}
    return {labels.get(row["offer"], "{}").format(row["choice"]): row for row in rows}


def test_the_stored_results_and_the_formulas_give_the_worked_examples(root):
    calculated = [(root / f"calculated/{number}.xlsx", example) for number, example in enumerate(TYPED)]
    for path, example in [(root / "purchase/report.xlsx", FIRST), *calculated]:
        rows = sizing_rows(path)
        found = {label: (row["machines"], pytest.approx(row["usd_per_month"])) for label, row in rows.items()}
        assert found == example.bills
        assert [label for label, row in rows.items() if row["cheapest"]] == [example.shown[0][0]]
        (sizing,) = content_in(root / "purchase", **example.flags).sizings
        even = sizing.break_even(*sizing.needs.apis)
        assert rows["API acme"]["break_even_demand"] == (pytest.approx(even.first) if even else "never")


def test_the_price_of_the_prefills_gpus_is_part_of_the_formula(root):
    assert sizing_rows(root / "calculated/teams.xlsx")[PAIR]["usd_per_month"] == 2 * 7 * 730


@pytest.mark.parametrize(
    ("path", "number"), [("calculated/hours-0.xlsx", 1), ("calculated/hours-1.xlsx", 2), ("hours-1/report.xlsx", 2)]
)
def test_fleets_that_follow_the_demand_are_the_worked_examples(root, path, number):
    rows, example = sizing_rows(root / path), BY_THE_HOUR[number]
    assert {
        label: (row["machines"], pytest.approx(row["usd_per_month"])) for label, row in rows.items()
    } == example.bills
    for label, (counts, usd) in example.scaled.items():
        assert (rows[label]["scaled_min_machines"], rows[label]["scaled_usd_per_month"]) == (
            min(counts),
            pytest.approx(usd),
        )
    usd, _, label, _ = example.mixed
    assert (rows[OWNED]["mixed_peak"], rows[OWNED]["mixed_usd_per_month"]) == (label, pytest.approx(usd))
    (cheapest,) = (label for label, row in rows.items() if row["cheapest"])
    assert example.shown[0][0].startswith(cheapest)
