"""`report`, `compare` and `load` on generated folders that mix every feature, verdict and gap.

test_page.py draws the charts and opens the page of a few of them. RENTBENCH_TEST_SEEDS=500 tries more.
"""

import csv
import json
import math
import re

import pytest

import rentbench
from rentbench.commands.compare import compare_folders
from rentbench.plugins.plugin_utils.errors import InputError
from rentbench.report.command import report
from support.mixed_results import SEEDS, assert_no_value_leaks, write_mixed


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def check_report(mixed, out, printed):
    runs, summary, sizing = (rows(out / f"{name}.csv") for name in ("runs", "summary", "sizing"))
    assert sorted(row["key"] for row in runs) == sorted(mixed.keys)
    assert mixed.invalid <= {row["key"] for row in runs if row["verdict"] == "invalid"}
    assert mixed.superseded <= {row["key"] for row in runs if row["superseded"] == "True"}

    def may_be_ranked(run):
        is_valid = run["verdict"] != "invalid" or mixed.flags["include_invalid"]
        is_wanted = run["superseded"] == "False" or mixed.flags["include_superseded"]
        return is_valid and is_wanted and run["search"] == "False" and run["output_tok_s"]

    for cell in summary:
        if cell["output_tok_s"]:
            own = [run for run in runs if all(run[name] == cell[name] for name in ("gpu", "gpus", "model", "measure"))]
            speeds = [float(run["output_tok_s"]) for run in own if may_be_ranked(run)]
            assert min(speeds) * 0.999 <= float(cell["output_tok_s"]) <= max(speeds) * 1.001
            assert cell["verdict"] != "invalid" or mixed.flags["include_invalid"]
        else:
            assert (cell["usd_per_mtok_total"], cell["verdict"]) == ("", "invalid")
    for fleet in sizing:
        if fleet["machines"]:
            assert int(fleet["machines"]) * float(fleet["requests_s"]) >= float(fleet["demand"]) * 0.999
            assert fleet["verdict"] != "invalid" or mixed.flags["include_invalid"]

    page_text = re.sub(r"(?s)<(script|style)\b.*?</\1>|<[^>]*>", " ", (out / "report.html").read_text())
    for text in (printed, page_text, *(path.read_text() for path in (out / "report.md", *out.glob("*.csv")))):
        assert_no_value_leaks(text)


def check_comparison(before, after, capsys):
    try:
        status = compare_folders(before, after, "95", "150", as_json=True)
    except InputError as refusal:
        assert "has no usable run of a cell" in str(refusal)
        return
    found = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    for cell in found["cells"]:
        if cell["ratio"] is not None:
            assert cell["ratio"] == pytest.approx(cell["b"]["output_tok_s"] / cell["a"]["output_tok_s"])
        assert status == 1 or not cell["failed"]
    assert compare_folders(before, after, "95", "150", as_json=False) == status
    assert_no_value_leaks(capsys.readouterr().out)


@pytest.mark.filterwarnings("ignore::UserWarning")  # `load` gives the report's notes as warnings
@pytest.mark.parametrize("seed", SEEDS)
def test_report_compare_and_load_get_through(seed, tmp_path, capsys, no_charts):
    mixed = write_mixed(tmp_path, seed)

    assert report(mixed.folders, tmp_path / "out", **mixed.flags).unreadable == mixed.damaged
    check_report(mixed, tmp_path / "out", capsys.readouterr().out)

    check_comparison(*mixed.folders, capsys)

    runs = rentbench.load(*mixed.folders)
    assert sorted(runs.key) == sorted(mixed.keys)
    assert not runs.select_dtypes("float64").isin([math.inf, -math.inf]).any(axis=None)
