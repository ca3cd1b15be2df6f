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
# What a release wrote and what is right today, by folder and column. No run's own figure is among them.
CORRECTED = {
    # The study's --max-num-seqs held this cell back.
    ("stand-in-probes", "findings", "cpu-contention"): "batch-limit;cpu-contention",
    # A batch that kept up is sized by the rate of its arrivals, without its drain.
    ("stand-in-rates", "objective_requests_s", "18.86120279"): "19.99403163",
    ("stand-in-rates", "requests_s", "18.86120279"): "19.99403163",
    ("url", "requests_s", "3.899810021"): "3.998667111",
    # One machine served the replay, so it needs one machine, and not two.
    ("traffic-file", "machines", "2"): "1",
    ("traffic-file", "headroom", "0.2"): "0",
    ("traffic-file", "spare", "0.5"): "0",
    ("traffic-file", "usd_per_month", "116.8"): "58.4",
    ("traffic-file", "usd_per_mtok_at_demand", "0.03929889299"): "0.01964944649",
}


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


def stored_rows_of(table):
    """Read a release's table, without the columns that are meant to differ today.

    The load probes' figure has left summary.csv. `steady_output_tok_s` was the client's, wherever it gave one.
    """
    changed = {"sustained_output_tok_s"}
    if any('"steady_state"' in path.read_text() for path in table.parent.glob("runs/*/client.json")):
        changed.add("steady_output_tok_s")

    def today(column, value):
        is_of_a_run = column == "requests_s" and table.name != "sizing.csv"
        return value if is_of_a_run else CORRECTED.get((table.parents[1].name, column, value), value)

    return [{column: today(column, row[column]) for column in row.keys() - changed} for row in read_rows(table)]


def without_probes(rows):
    return [row for row in rows if row.get("measure") != "probe"]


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
    assert sorted(run.name for run in loaded.runs) == sorted(stored)
    assert loaded.problems == []


@pytest.mark.filterwarnings("ignore::UserWarning")  # the notes on prices
def test_every_run_has_the_same_figures(released, results):
    rows = rentbench.load(results).to_dict("records")
    assert_same_rows(without_probes(rows), stored_rows_of(released / "runs.csv"))


def test_the_report_has_the_same_tables(released, results):
    report([results])
    assert read_rows(released / "summary.csv")
    for table in released.glob("*.csv"):
        if table.name != "probes.csv":
            assert_same_rows(without_probes(read_rows(results / table.name)), stored_rows_of(table))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_load_probes_are_search_runs_with_the_same_figures():
    folder = HERE / "0.2.0/stand-in-probes/results"
    runs = rentbench.load(folder)
    names = {"sustained_output_tok_s": "output_tok_s", "window_s": "duration_s"}
    names |= {name: name for name in ("tp", "replicas", "concurrency", "ramp_s")}
    stored = [{new: row[old] for old, new in names.items()} for row in read_rows(folder / "probes.csv")]
    assert_same_rows(runs[runs.search].to_dict("records"), stored)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_clients_count_of_chunks_gives_way_to_the_engines_count_of_tokens():
    """The stand-in engine sends four tokens in a chunk."""
    folder = HERE / "0.2.0/stand-in-team/results"
    stored = float(read_rows(folder / "runs.csv")[0]["steady_output_tok_s"])
    assert rentbench.load(folder).steady_output_tok_s[0] == pytest.approx(4 * stored, rel=0.1)
