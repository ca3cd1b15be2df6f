"""`rentbench compare`, on made-up records."""

import json
from statistics import fmean

import pytest
from typer.testing import CliRunner

from rentbench.analysis.cells.grouping import build_cells
from rentbench.analysis.runs import load
from rentbench.cli import app
from rentbench.plugins.plugin_utils.errors import InputError
from support.records import at_rate, made_run


def repeats(*rates, **fields):
    return [made_run(tok_s=rate, repeat=repeat, **fields) for repeat, rate in enumerate(rates)]


@pytest.fixture
def compare(tmp_path):
    def run(before, after, *flags):
        for name, made in (("a", before), ("b", after)):
            if not (tmp_path / name / "runs").exists():
                (tmp_path / name / "runs").mkdir(parents=True)
                for one in made:
                    one.write(tmp_path / name)
        folders = str(tmp_path / "a"), str(tmp_path / "b")
        return CliRunner().invoke(app, ["compare", *folders, *flags], catch_exceptions=False)

    return run


@pytest.mark.parametrize(
    ("before", "after", "ratio", "significant"),
    [
        ([10_000], [7000], 0.7, True),
        ([1000], [970], 0.97, False),
        ([999, 1000, 1001], [969, 970, 971], 0.97, True),
        ([800, 1000, 1200], [700, 900, 1100], 0.9, False),
        ([1000], [1300], 1.3, True),
    ],
)
def test_a_fall_past_the_limit_fails_whether_or_not_it_is_beyond_the_noise(compare, before, after, ratio, significant):
    result = compare(repeats(*before), repeats(*after), "--json", "--fail-below", "98")
    (cell,) = json.loads(result.stdout)["cells"]
    assert (cell["gpu"], cell["model"], cell["significant"]) == ("h100", "org/model", significant)
    assert cell["ratio"] == pytest.approx(ratio)
    assert result.exit_code == cell["failed"] == (ratio < 0.98)


@pytest.mark.parametrize(("limit", "status"), [("75", 1), ("25%", 1), ("-25", 1), ("65", 0), ("35", 0), (None, 0)])
def test_the_limit_is_a_share_of_the_first_folder_or_a_fall_from_it(compare, limit, status):
    assert compare(repeats(1000), repeats(700), *([f"--fail-below={limit}"] if limit else [])).exit_code == status


@pytest.mark.parametrize("limit", ["0.95", "nan", "101", "much"])
def test_a_limit_that_is_no_percentage_is_refused(compare, limit):
    with pytest.raises(InputError, match="give 95"):
        compare(repeats(1000), repeats(700), "--fail-below", limit)


def test_two_versions_on_two_hosts_are_paired_entry_by_entry_and_their_differences_named(compare):
    def folder(version, host, *rates):
        entries = {"vllm_version": version}, {"vllm_version": version, "--kv-cache-dtype": "fp8"}
        made = [made_run(tok_s=rate, host=host, settings=one) for rate, one in zip(rates, entries, strict=True)]
        for run in made:
            run.record["provenance"]["vllm"] = version
        return made

    before, after = [*folder("0.34.0", "old", 1000, 2000), made_run("b200")], folder("0.35.0", "new", 1000, 1000)
    found = json.loads(compare(before, after, "--json").stdout)
    assert sorted(cell["ratio"] for cell in found["cells"]) == [0.5, 1]
    differences = {"host": {"a": "old", "b": "new"}, "vllm": {"a": "0.34.0", "b": "0.35.0"}}
    assert [cell["differences"] for cell in found["cells"]] == [differences] * 2
    assert ([cell["gpu"] for cell in found["only_in_a"]], found["only_in_b"]) == (["b200"], [])
    printed = compare(before, after).stdout
    for line in (
        "B is 50.0% slower, which is beyond the noise.",
        "vllm: 0.34.0 in A, 0.35.0 in B",
        "Only in A: 2 × B200",
    ):
        assert line in printed


def test_a_cell_that_now_fails_or_cannot_start_fails_the_check(compare, tmp_path):
    before, after = [made_run(), made_run("b200"), made_run("h200")], [made_run(error="it crashed")]
    compare(before, after)
    note = {"gpu": "b200", "gpus": 2, "model": "org/model", "reason": "It ran out of memory."}
    (tmp_path / "b/skipped.json").write_text(json.dumps([note]))
    result = compare(before, after, "--fail-below", "95")
    assert result.exit_code == 1
    assert "It ran out of memory." in result.stdout
    assert "2 cells fell below 95% of A" in result.stdout


def test_folders_with_no_cell_in_common_pass_no_check(compare):
    with pytest.raises(InputError, match="no usable run of a cell"):
        compare([made_run()], [made_run("b200")], "--fail-below", "95")


@pytest.mark.parametrize(
    ("before", "after", "flagged"),
    [
        ([10_000], [7000], True),
        ([10_000], [8800], True),
        ([999, 1000, 1001], [959, 960, 961], True),
        ([1000], [970], False),
    ],
)
def test_a_combined_report_does_not_average_a_fall_away(tmp_path, before, after, flagged):
    for name, rates, day in (("a", before, "2026-01-01"), ("b", after, "2026-01-08")):
        for run in repeats(*rates, started_at=f"{day}T00:00:00+00:00"):
            run.write(tmp_path / name)
    (cell,) = build_cells(load([tmp_path / "b", tmp_path / "a"]).runs, False)
    finding = cell.assessment.findings.get("repeats-disagree")
    assert bool(finding) == flagged
    assert not flagged or f"{fmean(before):,.0f} output tok/s on 2026-01-01 on box, and another" in finding.evidence


def test_a_fall_is_flagged_where_two_searches_ended_at_other_loads(tmp_path):
    for name, rate, load_ in (("a", 10_000, 40), ("b", 7000, 38)):
        made_run(tok_s=rate, concurrency=load_).write(tmp_path / name)
        made_run(tok_s=rate, concurrency=load_, is_search=True).write(tmp_path / name)
    loaded = load([tmp_path / "a", tmp_path / "b"])
    (cell,) = build_cells(loaded.runs, False)
    assert "repeats-disagree" in cell.assessment.findings


def at_rates(served, missed, **fields):
    """Runs of one setup. Those at the `missed` rates fall behind."""
    made = [made_run(tok_s=100 * rate, concurrency=rate, **fields) for rate in (*served, *missed)]
    for run in made:
        rate = run.record["concurrency"]
        run.record |= {"concurrency": None, "rate": float(rate)}
        run.record["evidence"] |= {"queue_growth": 0.3 * (rate in missed), "arrivals_s": 9.5}
    return made


def test_runs_that_fell_behind_are_no_gain(compare):
    assert compare(at_rates([5], [8]), at_rates([], [5, 8]), "--fail-below", "95").exit_code == 1


def test_throughput_is_compared_within_the_objective(compare):
    before, after = (
        [made_run(tok_s=100 * n, concurrency=n, objective={"p99_ttft_ms": 500}) for n in (5, 10)] for _ in "ab"
    )
    after[1].client["p99_ttft_ms"] = 900
    (cell,) = json.loads(compare(before, after, "--json").stdout)["cells"]
    assert (cell["ratio"], cell["objective"]) == (0.5, {"p99_ttft_ms": 500})


@pytest.mark.parametrize(
    ("before", "after", "flagged"),
    [
        (at_rates([10], [12]), at_rates([7], [8]), True),
        (at_rates([10], [12]), at_rates([7], []), False),
        ([made_run(tok_s=10_000, concurrency=64)], [made_run(tok_s=7000, concurrency=n) for n in (48, 96)], True),
        ([made_run(tok_s=10_000, concurrency=64)], [made_run(tok_s=7000, concurrency=8)], False),
    ],
)
def test_a_fall_is_flagged_if_the_slower_folder_could_have_shown_more(tmp_path, before, after, flagged):
    for name, made in (("a", before), ("b", after)):
        for run in made:
            run.write(tmp_path / name)
    (cell,) = build_cells(load([tmp_path / "a", tmp_path / "b"]).runs, False)
    assert ("repeats-disagree" in cell.assessment.findings) == flagged


def test_a_noisy_fall_says_how_many_repeats_would_settle_it(compare):
    """B's deviation is 218, so its margin is 3.182 × 218 ÷ √4 = 347 with four repeats, and the gap is 450."""
    result = compare(repeats(1000, 1005, 995), repeats(800, 450, 400), "--fail-below", "95")
    assert (result.exit_code, "About 4 repeats of each would settle it." in result.stdout) == (1, True)


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ("", 0),
        ("--latency-above 120", 1),
        ("--latency-above 70%", 0),
        ("--fail-below 95", 1),
        ("--fail-below 95 --latency-above 200", 0),
    ],
)
def test_where_both_kept_up_with_every_rate_the_check_is_on_latency(compare, flags, status):
    before, after = ([at_rate("h100", 2), at_rate("h100", 3, ttft_ms=ms)] for ms in (178, 298))
    result = compare(before, after, *flags.split())
    assert "the load sets the throughput" in result.stdout
    assert (result.exit_code, "First token (P95): 178 ms in A, 298 ms in B (+67%)" in result.stdout) == (status, True)


def test_latencies_are_compared_at_one_load_and_each_side_has_its_own_price(compare, tmp_path):
    before, after = [made_run()], [made_run(), made_run(tok_s=1500, concurrency=40)]
    compare(before, after)
    for name, usd in (("a", 2), ("b", 6)):
        (tmp_path / name / "prices.yml").write_text(f"h100: {usd}\n")
    result = compare(before, after, "--latency-above", "105", "--json")
    (cell,) = json.loads(result.stdout)["cells"]
    assert (result.exit_code, cell["ratio"], cell["latencies"]["p95_ttft_ms"]) == (0, 1.5, {"a": 100, "b": 100})
    assert [cell[side]["usd_per_mtok_total"] for side in "ab"] == pytest.approx([4 / 14.4, 12 / 21.6])


def test_a_check_on_latency_does_not_pass_without_one(compare):
    silent = made_run()
    silent.client = {name: value for name, value in silent.client.items() if not name.endswith("_ms")}
    assert compare([made_run()], [silent], "--latency-above", "120").exit_code == 1


@pytest.mark.parametrize("limit", ["1.2", "nan", "inf", "much"])
def test_a_latency_limit_that_is_no_percentage_is_refused(compare, limit):
    with pytest.raises(InputError, match="give 120"):
        compare(repeats(1000), repeats(700), "--latency-above", limit)
