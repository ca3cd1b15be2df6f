"""Builds of one model in one ranking, from made-up records."""

import math
import random

import pytest

from rentbench.plugins.plugin_utils.config import passages
from rentbench.plugins.plugin_utils.errors import InputError
from support.records import made_run
from support.reports import content_in, markdown_of, summary_of


def build(model, tok_s, excess=None, spread=0.0, text="a"):
    """Its passages differ far more from each other than from another build's. `excess` is in perplexity."""
    run, draw = made_run(tok_s=tok_s, model=model, family="Acme"), random.Random(1)
    if excess is not None:
        losses = [100 * (draw.uniform(1, 3) + math.log(1 + excess) + spread * (-1) ** n) for n in range(20)]
        run.record["evidence"]["text_score"] = {"text": text, "tokens": [100] * 20, "losses": losses}
    return run


def reported(results, *made):
    for run in made:
        run.write(results)
    content = content_in(results)
    return {row["model"]: row for row in summary_of(content)}, markdown_of(content)


@pytest.mark.parametrize(("excess", "spread", "marked"), [(0.04, 0.01, True), (0.04, 0.2, False), (0.005, 0, False)])
def test_a_cheap_build_is_marked_only_if_it_is_measurably_worse(results, excess, spread, marked):
    rows, text = reported(results, build("org/fp8", 1000, 0), build("org/awq", 2000, excess, spread))
    assert float(rows["org/awq"]["perplexity"]) / float(rows["org/fp8"]["perplexity"]) == pytest.approx(
        1 + excess, 1e-3
    )
    assert [rows[name]["lower_quality"] for name in ("org/fp8", "org/awq")] == ["False", str(marked)]
    assert f"Cheapest: 2 × H100 (awq){' (lower quality)' * marked}, for" in text
    assert "Next is 2 × H100 (fp8), at 2.00× the cost." in text
    (costs,) = content_in(results).charts[0].panels
    assert any("(lower quality)" in bar.label for bar in costs.series) == marked
    assert ("its perplexity is 4% higher" in text) == marked


def test_a_build_that_was_not_scored_alike_is_not_taken_for_as_good(results):
    rows, text = reported(results, build("a/m", 1000, 0), build("b/m", 1500), build("c/m", 2000, 0.5, text="b"))
    assert {row["lower_quality"] for row in rows.values()} == {""}
    assert "quality was not measured on 2 × H100 (b/m)" in text
    assert "scored on different texts" in text


def test_a_build_whose_speed_is_invalid_is_still_the_measure_of_quality(results):
    good = build("org/fp8", 1000, 0)
    good.record["error"] = "it crashed"
    assert reported(results, good, build("org/awq", 2000, 0.5))[0]["org/awq"]["lower_quality"] == "True"


def test_the_shipped_text_is_scored_whole_and_a_long_one_evenly(tmp_path):
    assert "\n\n".join(passages.read(passages.SHIPPED)) + "\n" == passages.SHIPPED.read_text()
    (book := tmp_path / "book").write_text(" ".join(f"w{number:06}" for number in range(32_000)))
    assert [passage[:7] for passage in passages.read(book)] == [f"w{1000 * place:06}" for place in range(32)]


def test_a_short_text_is_refused(tmp_path):
    (note := tmp_path / "note").write_text("One line.\n\n" * 30)
    with pytest.raises(InputError, match="at least 8 paragraphs"):
        passages.read(note)
