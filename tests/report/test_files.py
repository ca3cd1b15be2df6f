"""The files that `rentbench report` writes."""

import csv
import json
from xml.etree import ElementTree

import openpyxl
import pytest
from PIL import Image

from rentbench.plugins.plugin_utils.errors import InputError
from rentbench.report import files
from rentbench.report.command import Outcome, report
from support.records import made_run

COLUMNS = (
    "gpu gpus model input_len output_len tp pp replicas concurrency completed failed output_tok_s total_tok_s "
    "p99_ttft_ms median_tpot_ms usd_per_hour usd_per_mtok_output usd_per_mtok_total verdict findings"
)
HOSTILE = "=1+1|[/red]<b>$\\frac$\x1b[2J\n![a](b)"


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_every_file_is_written_and_the_terminal_ends_with_the_path(results, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    made_run("pro6000", 123456.78, gpus=8, tp=8).write(results)
    made_run("h200").write(results)
    made_run("b200").losing(9).write(results)
    skipped = {"gpu": "rtx4090", "gpus": 1, "model": "org/model", "reason": "the weights do not fit"}
    (results / "skipped.json").write_text(json.dumps([skipped]))

    assert report([results]) == Outcome(unusable_cells=1, unreadable=0)

    *table, note, _, path = capsys.readouterr().out.splitlines()
    assert (path, note[:17]) == (f"Report: {results / 'report.html'}", "H200 has no price")
    assert max(map(len, table)) <= 80
    assert any("8 × RTX PRO 6000" in line and "493,827.12" in line for line in table)
    for name in ("runs.csv", "summary.csv"):
        by_gpu = {row["gpu"]: row for row in rows(results / name)}
        assert set(COLUMNS.split()) <= by_gpu["h200"].keys()
        assert (by_gpu["h200"]["usd_per_mtok_total"], by_gpu["b200"]["verdict"]) == ("", "invalid")
    for name in ("report.md", "report.html"):
        assert "the weights do not fit" in (results / name).read_text()
        assert "9 of 109 requests failed" in (results / name).read_text()
    book = openpyxl.load_workbook(results / "report.xlsx")
    assert book["Answers"]["C2"].value == "8 × RTX PRO 6000"
    assert 123456.78 in [cell.value for cell in book["Summary"][4]]
    with Image.open(results / "charts/cost.png") as picture:
        assert picture.width > 500


def test_editing_the_prices_reprices_and_a_chart_does_not_outlive_them(results):
    made_run("h100").write(results)
    report([results])
    assert (rows(results / "summary.csv")[0]["usd_per_hour"], (results / "charts/cost.svg").exists()) == ("4", True)
    (results / "prices.yml").write_text("h100:\n")
    report([results])
    assert (rows(results / "summary.csv")[0]["usd_per_hour"], (results / "charts/cost.svg").exists()) == ("", False)


def test_text_stays_text(results, tmp_path, capsys):
    made_run(model=HOSTILE, gpu_name=HOSTILE, host="{=A1}", variant="@x").write(results)
    made_run(model=HOSTILE, gpu_name=HOSTILE, error=HOSTILE).write(results)
    report([results], out=tmp_path, demand=5, apis=["=[red]=1/2"])
    printed = capsys.readouterr().out
    assert "[/red]<b>" in printed
    assert "\x1b" not in printed
    assert {row["model"][:6] for row in rows(tmp_path / "runs.csv")} == {"'=1+1|"}
    book = openpyxl.load_workbook(tmp_path / "report.xlsx")
    formulas = [(sheet.title, cell.value) for sheet in book for row in sheet for cell in row if cell.data_type == "f"]
    assert [title for title, formula in formulas if title != "Sizing" or "red" in str(formula)] == []
    assert r"=1+1\|\[/red\]&lt;b&gt;\$\\frac\$ !\[a\](b)" in (tmp_path / "report.md").read_text()
    assert "[/red]<b>" not in (tmp_path / "report.html").read_text()
    assert "<b>$\\frac$" in "".join(ElementTree.parse(tmp_path / "charts/cost.svg").getroot().itertext())


def test_a_folder_in_which_nothing_fitted_is_reported(tmp_path):
    (tmp_path / "skipped.json").write_text('[{"gpu": "h100", "gpus": 1, "model": "m", "reason": "too large"}]')
    assert report([tmp_path]).unusable_cells == 0
    assert "too large" in (tmp_path / "report.html").read_text()


def test_no_runs_and_an_unwritable_folder_are_told(results):
    with pytest.raises(InputError, match="no runs to report on"):
        report([results])
    made_run().write(results)
    with pytest.raises(InputError, match="cannot be written"):
        report([results], out=results / "prices.yml")


@pytest.mark.parametrize("needs", [{}, {"demand": 5}, {"apis": ["acme=1/2"]}])
def test_a_first_model_with_no_usable_run_does_not_stop_the_report(results, capsys, no_charts, needs):
    made_run(model="org/a").losing(50).write(results)
    made_run(model="org/b").write(results)
    assert report([results], **needs) == Outcome(unusable_cells=1, unreadable=0)
    printed = capsys.readouterr().out
    assert printed.index("org/b") < printed.index("No machine can be recommended.")
    assert "No machine can be recommended." in (results / "report.html").read_text()
    assert ("## Sizing: org/a" in (results / "report.md").read_text()) == ("apis" in needs)


@pytest.mark.parametrize("needs", [{}, {"demand": 5}])
def test_a_folder_of_only_invalid_runs_is_reported(results, capsys, needs):
    made_run().losing(50).write(results)
    assert report([results], **needs) == Outcome(unusable_cells=1, unreadable=0)
    for text in (capsys.readouterr().out, (results / "report.md").read_text(), (results / "report.html").read_text()):
        assert "1 measured run: 0 valid, 0 with warnings, 1 invalid." in text
        assert "failed-requests" in text


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_report_that_fails_at_its_last_file_leaves_the_earlier_one_whole(results, monkeypatch):
    made_run().write(results)
    report([results])
    made_run("b200").write(results)
    before = files_in(results)
    monkeypatch.setattr(files, "to_html", lambda content: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        report([results])
    assert files_in(results) == before


def test_a_file_that_cannot_be_put_in_place_brings_the_earlier_files_back(tmp_path):
    earlier = {"runs.csv": b"old", "probes.csv": b"old", "charts/rate.png": b"old", "report.html/mine": b"mine"}
    files.replace(tmp_path, earlier)
    new = {"runs.csv": b"new", "charts/cost.png": b"new"}
    with pytest.raises(IsADirectoryError):
        files.replace(tmp_path, new | {"report.html": b"new"})
    assert files_in(tmp_path) == earlier
    files.replace(tmp_path, new)
    assert files_in(tmp_path) == new | {"report.html/mine": b"mine"}
