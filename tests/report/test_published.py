"""CloudRift's published figures, reproduced from their raw files, and real output of vLLM's clients."""

import csv

import pytest

from rentbench.analysis.runs import load
from rentbench.commands.import_results import import_results
from rentbench.report.command import report

DATACENTER = {  # total tok/s and $ per million total tokens, on pro6000, h100, h200 and b200
    "GLM-4.5-Air": ((2290.69, 2556.03, 5463.32, 9675.24), (0.9022, 1.6606, 0.8379, 0.6155)),
    "Qwen3-Coder-480B": ((1602.96, 2328.63, 4262.88, 6438.43), (1.2893, 1.8227, 1.0739, 0.9250)),
    "GLM-4.6": ((1651.67, 2833.77, 5587.54, 8036.71), (1.2513, 1.4978, 0.8193, 0.7410)),
}
MACHINES = [(gpu, count) for gpu in ("rtx4090", "rtx5090") for count in (1, 2, 4)] + [("pro6000", 1)]
CONSUMER = {
    "Qwen3-Coder-30B": (2259.13, 4744.94, 8902.50, 4569.74, 8411.16, 12743.99, 8424.65),
    "Llama-3.3-70B": (None, 467.26, 897.30, None, 1230.14, 2443.53, 1030.78),
    "GLM-4.5-Air": (None, None, 1731.44, None, None, 4622.08, 3168.82),
}


@pytest.fixture
def summary(reference_data, tmp_path, no_charts):
    def run(study, **options):
        assert import_results([reference_data / "studies" / study], tmp_path) == 0
        report([tmp_path], **options)
        return list(csv.DictReader((tmp_path / "summary.csv").read_text().splitlines()))

    return run


def figures(rows, model, gpu, gpus):
    [row] = [row for row in rows if model in row["model"] and (row["gpu"], row["gpus"]) == (gpu, str(gpus))]
    return float(row["total_tok_s"]), round(float(row["usd_per_mtok_total"]), 4)


def test_the_datacenter_study(summary, tmp_path):
    rows = summary("datacenter/published", include_invalid=True)
    assert len(rows) == 12
    for model, published in DATACENTER.items():
        ours = [figures(rows, model, gpu, 8) for gpu in ("pro6000", "h100", "h200", "b200")]
        assert ours == list(zip(*published, strict=True))
    text = (tmp_path / "report.md").read_text()
    assert text.count("**Cheapest: 8 × B200") == text.count("Against 8 × RTX PRO 6000") == 3
    for ratio in ("B200 | 4.22×", "B200 (invalid) | 4.02×", "B200 | 4.87×"):
        assert ratio in text


def test_the_consumer_study(summary):
    rows = summary("consumer/published", prices=["pro6000=1.29"])
    prices = {"rtx4090": 0.39, "rtx5090": 0.65, "pro6000": 1.29}
    assert len(rows) == 15
    for model, rates in CONSUMER.items():
        for (gpu, gpus), rate in zip(MACHINES, rates, strict=True):
            if rate:
                assert figures(rows, model, gpu, gpus) == (rate, round(prices[gpu] * gpus / rate / 3600 * 1e6, 4))


def test_all_raw_datacenter_runs(summary, tmp_path):
    rows = summary("datacenter/all-runs")
    runs = load([tmp_path]).runs
    flagged = [run for run in runs if "failed-requests" in run.findings]
    assert len({run.record.provenance.source for run in runs}) == 45
    assert (len(runs), sorted(run.failed for run in flagged)) == (45, [1, 5, 8, 24, 37, 48, 50, 65, 73])
    assert {row["workload"] for row in rows} == {"8000 / 8000"}
    assert figures(rows, "Qwen3-Coder-480B", "b200", 8)[0] == 5738.97


def test_real_output_of_both_clients(reference_data, tmp_path):
    files = [path for path in sorted((reference_data / "vllm").iterdir()) if path.suffix in (".json", ".stdout")]
    single_turn = [path for path in files if "multiturn" not in path.name]
    assert import_results(single_turn, tmp_path, "cpu", 2, "tiny", input_len=512, output_len=32) == 0
    assert import_results([reference_data / "vllm/rust-multiturn.json"], tmp_path, "cpu", 2) == 0
    runs = {run.record.provenance.source.removeprefix("vllm/"): run for run in load([tmp_path]).runs}
    disagreeing = ["repeats-disagree"]  # they state one setup, and range from 218 to 338 output tokens a second
    assert {name: run.findings for name, run in runs.items()} == {
        "bench-all-failed-404.json": ["failed-requests"],
        "bench-killed-midrun.json": ["failed-requests"],
        "bench-one-replica-dead-via-nginx.json": disagreeing,
        "bench-success.json": disagreeing,
        "rust-all-failed.json": ["failed-requests"],
        "rust-multiturn.json": [],
        "rust-success.json": disagreeing,
    }
    assert "replica-down" in runs["bench-one-replica-dead-via-nginx.json"].assessment.not_checked
