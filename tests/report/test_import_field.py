"""The import cases of the reference data, against the results that their notes give as right."""

import pytest

from rentbench.analysis.cells.grouping import build_cells
from rentbench.analysis.rankings import build_rankings
from rentbench.analysis.runs import load
from rentbench.commands.import_results import import_results

CASES = {  # the flags, and each row's label, layout, total tokens a second and verdict
    "engines-averaged": (
        {"gpus": 1, "model": "acme/demo-8b"},
        [("1 × RTX 5090", "not stated", 2162, "valid"), ("1 × RTX 5090 (SGLang)", "not stated", 800, "valid")],
    ),
    "gpu-in-folder-name": ({}, [("1 × H100", "1 × TP1", 1693, "valid")]),
    "indented-command": ({}, [("4 × B200", "not stated", 735, "invalid")]),
    "layouts-averaged": ({"gpu": "h100", "gpus": 8}, [("8 × H100", "1 × TP8", 33391, "valid")]),
    "near-equal-means": ({}, [("1 × H100", "not stated", 4282, "valid"), ("1 × H200", "not stated", 5239, "valid")]),
    "sglang-range-ratio": ({}, [("8 × H100 (SGLang)", "2 × TP4", 8039, "valid")]),
    "single-query-unsaturated": ({}, [("8 × H100", "not stated", 19129, "valid")]),
    "unlisted-gpu-in-name": (
        {},
        [("1 × H100", "not stated", 3000, "valid"), ("2 × L40S", "not stated", 6299, "valid")],
    ),
    "wrapped-json": ({}, [("4 × B200", "not stated", 952, "valid")]),
}


@pytest.mark.parametrize("case", CASES)
def test_a_case_gives_one_ranking_with_the_right_rows(reference_data, tmp_path, monkeypatch, case):
    flags, rows = CASES[case]
    monkeypatch.chdir(folder := reference_data.resolve() / "field" / case)
    assert import_results(sorted(folder.iterdir()), tmp_path, **flags) == 0
    [ranking] = build_rankings(build_cells(load([tmp_path]).runs, include_invalid=True))
    assert [
        (cell.label, cell.best.record.layout.label, round(cell.best.total_tok_s), cell.assessment.verdict)
        for cell in ranking.cells
    ] == rows
