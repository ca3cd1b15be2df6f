"""`rentbench.load`, and the DataFrames behind the CSV and XLSX files."""

import shutil
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import rentbench
from rentbench.plugins.plugin_utils.errors import InputError
from rentbench.report.command import report
from rentbench.report.sheets.csv_text import to_csv
from rentbench.report.sheets.frames import to_frame
from support.records import made_run

RELEASED = Path(__file__).parents[1] / "released/0.1.0"


@pytest.mark.filterwarnings("ignore:.*is an example")
def test_it_has_the_rows_and_columns_of_runs_csv(tmp_path, no_charts):
    folders = [shutil.copytree(RELEASED / name / "results", tmp_path / name) for name in ("imported", "measured")]
    runs = rentbench.load(*map(str, folders))
    report(folders)
    written = pd.read_csv(folders[0] / "runs.csv", dtype=runs.dtypes.drop("started_at").to_dict())
    assert list(runs) == list(written)
    assert runs.started_at.notna().tolist() == written.started_at.notna().tolist()
    pd.testing.assert_frame_equal(
        runs.drop(columns="started_at").replace("", pd.NA), written.drop(columns="started_at")
    )


@pytest.mark.filterwarnings("ignore:.*is an example")
def test_a_column_has_one_type_whether_or_not_it_has_values():
    imported, measured = (rentbench.load(RELEASED / name / "results") for name in ("imported", "measured"))
    assert imported.host.isna().all()
    expected = {"host": "string", "method": "Int64", "tp": "Int64", "expert_parallel": "boolean"}
    expected |= {"mean_power_w": "float64", "usd_per_hour": "float64", "source": "string"}
    for runs in (imported, measured):
        assert runs.dtypes[list(expected)].astype(str).to_dict() == expected
        assert str(runs.started_at.dt.tz) == "UTC"


def test_prices_rank_as_in_the_report_and_what_is_missing_is_a_warning(results, tmp_path):
    for gpu in ("h100", "b200", "pro6000", "h200"):
        made_run(gpu, gpus=2).write(results)
    (results / "runs/damaged").mkdir()
    (tmp_path / "p.csv").write_text("h100,5\nb200,6\n")
    with pytest.warns(UserWarning) as caught:
        runs = rentbench.load(results, prices={"B200": 7}, prices_file=tmp_path / "p.csv").set_index("gpu")
    assert runs.usd_per_hour.fillna(0).to_dict() == {"h100": 10, "b200": 14, "pro6000": 2, "h200": 0}
    told = " ".join(str(warning.message) for warning in caught)
    assert "damaged is left out" in told
    assert "H200 has no price" in told


def test_nothing_to_load_is_an_error(results):
    with pytest.raises(InputError, match="no runs to load"):
        rentbench.load(results)
    with pytest.raises(InputError, match="at least one results folder"):
        rentbench.load()


def test_a_gap_in_a_column_does_not_change_how_its_values_are_written():
    full = {"count": 12345678901, "huge": 10**20, "flag": True, "figure": 2 / 3, "round": 4.0, "text": '-a, "b"'}
    assert to_csv(to_frame([full, dict.fromkeys(full)])).splitlines() == [
        "count,huge,flag,figure,round,text",
        '12345678901,100000000000000000000,True,0.6666666667,4,"\'-a, ""b"""',
        ",,,,,",
    ]


def test_the_workbook_keeps_types_and_leaves_unknown_values_blank(results, no_charts):
    made_run("h200", gpus=2).write(results)
    report([results])
    sheet = openpyxl.load_workbook(results / "report.xlsx")["Runs"]
    row = dict(zip(*sheet.values, strict=True))
    assert (row["gpu"], row["gpus"], row["usd_per_hour"]) == ("h200", 2, None)
    assert row["price_is_example"] is False
    assert (sheet.freeze_panes, sheet["A1"].font.b, sheet.auto_filter.ref) == ("A2", True, sheet.dimensions)
