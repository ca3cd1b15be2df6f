"""The results folders that a release wrote give the figures that its own report gave.

These tests use only rentbench's public names, so that they hold however the code behind them is arranged.
"""

import csv
import shutil
from pathlib import Path

import pandas as pd
import pytest

import rentbench
import rentbench.results
from rentbench.report.command import report

HERE = Path(__file__).parent
FOLDERS = sorted(str(path.parent.relative_to(HERE)) for path in HERE.glob("*/*/results"))
TABLES = ("runs.csv", "summary.csv", "probes.csv", "sizing.csv")


@pytest.fixture(params=FOLDERS)
def released(request):
    return HERE / request.param / "results"


@pytest.fixture
def results(released, tmp_path):
    """Copy a released folder without its tables, so that every figure must come from the records."""
    return shutil.copytree(released, tmp_path / "results", ignore=shutil.ignore_patterns(*TABLES))


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def parse(column, value):
    """Convert a cell of a CSV file or of a DataFrame to a form that is the same for both."""
    text = "" if pd.isna(value) else str(value)
    if column == "started_at" and text:
        return pd.to_datetime(text, utc=True).isoformat()
    if column == "key":  # some keys look like numbers
        return text
    try:
        return float(text)
    except ValueError:
        return text


def assert_same_rows(rows, stored_rows):
    """Compare the columns that the release wrote, to the ten digits that it wrote.

    A later version may add columns, and may list more checks under `not_checked`, since old runs lack their evidence.
    """
    assert len(rows) == len(stored_rows)
    for row, stored in zip(rows, stored_rows, strict=True):
        actual = {column: parse(column, row[column]) for column in stored}
        expected = {column: parse(column, value) for column, value in stored.items()}
        assert pop_not_checked(actual) >= pop_not_checked(expected)
        figures = {column: pytest.approx(value, rel=1e-9) for column, value in expected.items() if type(value) is float}
        assert actual == expected | figures


def pop_not_checked(row):
    return set(row.pop("not_checked", "").split(";")) - {""}


def test_every_stored_run_and_load_probe_is_found(results):
    stored = [path.parent.name for path in results.glob("*/*/record.json")]
    loaded = rentbench.results.load([results])
    assert stored
    assert sorted(run.name for run in [*loaded.runs, *loaded.probes]) == sorted(stored)
    assert loaded.problems == []


@pytest.mark.filterwarnings("ignore::UserWarning")  # the notes on prices
def test_every_run_has_the_same_figures(released, results):
    assert_same_rows(rentbench.load(results).to_dict("records"), read_rows(released / "runs.csv"))


def test_the_report_has_the_same_tables(released, results):
    report([results])
    assert read_rows(released / "summary.csv")
    for table in released.glob("*.csv"):
        assert_same_rows(read_rows(results / table.name), read_rows(table))
