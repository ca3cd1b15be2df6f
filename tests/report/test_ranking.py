"""From runs to cells, answers and tables."""

import pytest

from rentbench.analysis.noise import margin
from rentbench.analysis.pricing.in_force import Prices
from rentbench.analysis.runs import Loaded
from rentbench.plugins.plugin_utils.errors import InputError
from rentbench.report.content import compose
from rentbench.report.sheets.rows import summary_row
from rentbench.report.tables.ranking import ranking_table
from rentbench.report.wording import decision
from rentbench.report.wording.amounts import as_text, styled
from support.records import made_run

PRICES = {"h100": 2.0, "b200": 3.0, "pro6000": 1.0}
CHAT = {"kind": "multi-turn", "turns": 3, "input_len": 300, "output_len": 100}


def content_of(*made, include_invalid=False, baseline=None):
    return compose(Loaded([run.checked() for run in made], [], []), Prices(PRICES), include_invalid, baseline)


def summary(*made, **options):
    return [summary_row(cell, PRICES) for cell in content_of(*made, **options).cells]


def repeats(gpu, *rates, **settings):
    return [made_run(gpu, rate, repeat=index, **settings) for index, rate in enumerate(rates)]


def rows_of(content, title):
    [table] = next(section.tables for section in content.comparisons if section.title.startswith(title))
    return [[as_text(value, PRICES) for value in row] for row in table.rows]


def test_cost_is_for_every_gpu_of_the_cell_on_both_bases():
    [row] = summary(made_run("h100", 1000, gpus=5, tp=2))
    assert (row["replicas"], row["usd_per_hour"]) == (2, 10)
    assert (row["usd_per_mtok_output"], row["usd_per_mtok_total"]) == pytest.approx((10 / 3.6, 10 / 14.4))


def test_repeats_are_averaged_before_the_best_point_is_chosen():
    [row] = summary(*repeats("h100", 1200, 700, concurrency=20), *repeats("h100", 990, 1000, 1010))
    assert (row["concurrency"], row["output_tok_s"], row["repeats"]) == (10, 1000, 3)
    half = 4.303 * 10 / 3**0.5
    assert (row["output_tok_s_low"], row["output_tok_s_high"]) == pytest.approx((1000 - half, 1000 + half))
    assert row["usd_per_mtok_output_high"] == pytest.approx(4e6 / 3600 / (1000 - half))


def test_an_interval_that_reaches_zero_leaves_cost_unbounded():
    [row] = summary(*repeats("h100", 700, 1300))
    assert (row["output_tok_s_low"], row["usd_per_mtok_output_high"]) == (0, None)


def test_between_the_tables_entries_the_interval_errs_wide():
    assert margin([1]) is None
    assert 1 < margin([99, 101] * 6) / (2.201 / 11**0.5 / 100) < 1.02


def test_other_layouts_are_rivals_and_not_repeats():
    [row] = summary(made_run(tok_s=1000), made_run(tok_s=1500, tp=2))
    assert (row["tp"], row["output_tok_s"], row["repeats"]) == (2, 1500, 1)


@pytest.mark.parametrize(
    "difference", [{"gpu_name": "NVIDIA H100 PCIe"}, {"origin": "imported"}, {"gpus": 4}, {"variant": "fp8"}]
)
def test_other_cells_compete_under_their_own_names(difference):
    [ranking] = content_of(made_run(), made_run(**difference)).rankings
    assert len({entry.cell.label for entry in ranking.entries}) == 2


@pytest.mark.parametrize(
    "difference",
    [{"workload": {"input_len": 8}}, {"model": "org/other"}, {"variant": "sharegpt", "origin": "imported"}],
)
def test_unlike_runs_are_never_ranked_together(difference):
    rankings = content_of(made_run(), made_run("b200", **difference)).rankings
    assert [len(ranking.entries) for ranking in rankings] == [1, 1]


def test_an_invalid_run_wins_only_when_asked_and_is_then_marked():
    runs = made_run(tok_s=1000), made_run(tok_s=2000, concurrency=20).losing(50)
    assert [(row["output_tok_s"], row["findings"]) for row in summary(*runs)] == [(1000, "unsaturated")]
    [ranking] = content_of(*runs, include_invalid=True).rankings
    assert decision.cheapest(ranking, PRICES).startswith("Cheapest: 2 × H100 (invalid), for")


def test_a_cell_with_nothing_usable_keeps_its_row_and_has_no_cost():
    [row] = summary(made_run().losing(50))
    assert (row["verdict"], row["findings"], row["failed"]) == ("invalid", "failed-requests", 50)
    assert (row["output_tok_s"], row["usd_per_mtok_total"]) == (None, None)


def test_the_answer_names_cheapest_and_fastest_and_the_break_even_prices():
    [ranking] = content_of(made_run("h100", 1000), made_run("b200", 1200), made_run("h200", 1100)).rankings
    assert decision.cheapest(ranking, PRICES, "output") == (
        "Cheapest: 2 × H100, for at most $1.1111 per million output tokens. Next is 2 × B200, at 1.25× the cost."
    )
    assert decision.fastest(ranking, "output") == (
        "Fastest: 2 × B200, at 1,200.00 output tokens per second. That is 1.09× the next, 2 × H200."
    )
    ties = {entry.best.record.gpu: price for entry, price in ranking.tie_prices(PRICES).items()}
    assert ties == pytest.approx({"h100": 2.5, "b200": 2.4, "h200": 2.2})


@pytest.mark.parametrize(("rate", "is_tie"), [(1530, True), (1700, False)])
def test_a_difference_inside_the_noise_is_a_tie(rate, is_tie):
    [ranking] = content_of(*repeats("h100", 990, 1000, 1010), *repeats("b200", rate - 10, rate, rate + 10)).rankings
    said = decision.cheapest(ranking, PRICES)
    assert (said[:18], "It is too close to call against 2 × H100." in said) == ("Cheapest: 2 × B200", is_tie)


def test_a_rising_cell_is_unsaturated():
    [row] = summary(made_run(tok_s=1000), made_run(tok_s=1500, concurrency=20))
    assert (row["verdict"], row["findings"]) == ("warning", "unsaturated")


def test_a_cell_whose_highest_concurrency_kept_a_queue_is_saturated():
    top = made_run(tok_s=1500, concurrency=20)
    top.record["evidence"]["backlog"] = True
    [row] = summary(made_run(tok_s=1000), top)
    assert row["verdict"] == "valid"


@pytest.mark.parametrize(
    ("objective", "tok_s"), [({"p99_ttft_ms": 150}, 1000), ({"p99_ttft_ms": 1}, None), ({"p1_ttft_ms": 999}, None)]
)
def test_an_objective_gets_the_fastest_point_that_meets_it(objective, tok_s):
    [row] = summary(made_run(objective=objective), made_run(tok_s=1100, concurrency=40, objective=objective))
    assert (row["output_tok_s"], row["objective_output_tok_s"]) == (1100, tok_s)


def test_an_objective_gets_its_own_answer():
    slow, quick = made_run("h100", 1000, objective={"p99_ttft_ms": 90}), made_run("b200", 1200)
    overall, within = content_of(slow, quick).questions
    assert [decision.cheapest(one, PRICES)[10:18] for one in (overall, within)] == ["2 × H100", "2 × B200"]
    table = ranking_table(within, PRICES)
    assert table.title.endswith("first token (P99) within 90 ms")
    assert [row[-1] for row in table.rows] == ["valid", "misses the objective"]


def test_variants_stand_against_their_baseline_and_turns_are_listed():
    stored = made_run(tok_s=2000, workload=CHAT, variant="folder", kv_cache="folder")
    stored.samples["replicas"][0]["external_hits"][-1] = 45_000
    stored.client["per_turn_metrics"][2]["mean_ttft_ms"] = 5
    content = content_of(stored, made_run(workload=CHAT, variant="none", baseline=True))
    rows = {heading: values for heading, *values in rows_of(content, "Variants")}
    assert rows["Requests/s ÷ baseline"] == ["–", "2.00× (noise unknown)"]
    assert rows["TTFT ms, later turns"] == ["25.0", "12.5 (0.50×)"]
    assert rows["KV store hits"] == ["0%", "50%"]
    assert rows["Cost ÷ baseline"] == ["–", "0.50×"]
    turns = rows_of(content_of(stored), "Conversations")
    assert [(turn, ttft) for _, turn, _, _, ttft, _, _ in turns] == [("1", "10.0"), ("2", "20.0"), ("3", "5.0")]


def test_ratios_are_to_the_slowest_gpu_or_the_one_asked_for():
    runs = made_run("h100", 1000), made_run("b200", 3000)
    assert rows_of(content_of(*runs), "Ratios") == [["2 × B200", "3.00×", "0.50×"]]
    assert rows_of(content_of(*runs, baseline="B200"), "Ratios") == [["2 × H100", "0.33×", "2.00×"]]
    with pytest.raises(InputError, match="no such GPU type"):
        content_of(*runs, baseline="a100")


def test_a_chart_is_there_only_with_its_data():
    assert [chart.name for chart in content_of(made_run()).charts] == ["cost", "throughput"]
    runs = [made_run(gpu, rate / tp, tp=tp) for gpu, rate in (("h100", 1000), ("pro6000", 600)) for tp in (1, 2)]
    charts = {chart.name: chart for chart in content_of(*runs, made_run(concurrency=5), made_run(gpus=1)).charts}
    assert list(charts) == ["cost", "throughput", "concurrency", "speed", "scaling", "interconnect"]
    [panel] = charts["interconnect"].panels
    assert [(width, as_text(share, {})) for bar in panel.series for width, share in bar.points] == [
        (1, "60%"),
        (2, "60%"),
    ]


def test_a_tiny_cost_is_never_shown_as_zero():
    assert styled(0.0000123, "usd") == "$0.0000123"


def test_a_run_without_peer_to_peer_on_nvlink_cannot_win_its_cell():
    fastest = made_run("h100", 9000, tp=2, provenance={"interconnect": "nvlink", "p2p_disabled": True})
    assert [(row["tp"], row["output_tok_s"]) for row in summary(fastest, made_run("h100", 1000))] == [(1, 1000)]
    assert [(row["output_tok_s"], row["verdict"]) for row in summary(fastest)] == [(None, "invalid")]


@pytest.mark.parametrize(("workload", "share", "noted"), [(CHAT, True, True), (None, False, True), (None, True, False)])
def test_a_ranking_of_two_methods_says_so_where_the_method_matters(workload, share, noted):
    fixed = {"server_command": ["--gpu-memory-utilization", "0.9"]}
    older = made_run("h100", workload=workload, provenance=fixed)
    newer = made_run("b200", workload=workload, method=2, provenance=fixed if share else {"server_command": []})
    assert ["versions of rentbench's method" in note for note in content_of(older, newer).notes] == [True] * noted
