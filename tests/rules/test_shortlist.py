"""`rentbench shortlist`. benchmarks/shortlist_accuracy.py sets its estimates against published runs."""

import json
import shlex
import threading
from pathlib import Path

import pytest

from rentbench.commands.plan import HostGroup
from rentbench.control.inventory import TUNE
from rentbench.plugins.plugin_utils.config import study
from rentbench.plugins.plugin_utils.errors import InputError
from rentbench.renting import choice, listings, providers
from rentbench.shortlist import market
from support.planning import LLAMA_8B
from support.shortlists import GLM, QWEN, answer, list_prices, machines, shown

ONLY_H100 = ("--gpu", "h100")


@pytest.fixture(autouse=True)
def _offline_and_without_an_account(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    monkeypatch.setenv("HOME", str(project.folder))
    list_prices(monkeypatch)


def tried(found):
    return machines(one for one in found["choices"] if one["in_trial"])


def test_offline_it_uses_the_built_in_prices_and_dates_them():
    found = answer(QWEN, "--input-len", 300, "--output-len", 100)
    assert {one["gpu"] for one in found["choices"]} == {"b200", "h200", "h100", "pro6000", "rtx5090", "rtx4090"}
    costs = [one["usd_per_mtok_total"] for one in found["choices"]]
    assert costs == sorted(costs)
    for one in found["choices"]:
        assert one["usd_per_mtok_total_low"] < one["usd_per_mtok_total"] < one["usd_per_mtok_total_high"]
        assert one["trial_usd_low"] < one["trial_usd"] < one["trial_usd_high"]
        for speed, cost in (("", ""), ("_low", "_high"), ("_high", "_low")):
            tokens_an_hour = one[f"requests_s{speed}"] * 400 * 3600
            usd = one["usd_per_gpu_hour"] * one["gpus"] * 1e6 / tokens_an_hour
            assert one[f"usd_per_mtok_total{cost}"] == pytest.approx(usd)
        assert (one["usd_per_month"], one["price_source"].startswith("CloudRift's price of")) == (None, True)
    text = shown(QWEN, *ONLY_H100)
    assert "is an estimate" in text and "For H100, CloudRift's price of January 2026 is used." in text


def test_a_list_that_never_comes_does_not_hold_up_the_answer(monkeypatch):
    ended = threading.Event()
    monkeypatch.setattr(listings, "download", lambda provider: ended.wait())
    monkeypatch.setattr(market, "PATIENCE_S", 0.01)
    try:
        assert "so the prices are built in" in shown(QWEN, *ONLY_H100)
    finally:
        ended.set()


def test_with_a_demand_the_cheapest_month_comes_first_though_its_tokens_cost_more():
    prices = ("--price", "b200=3", "--price", "l4=1", "--gpu", "b200", "--gpu", "l4")
    assert machines(answer(QWEN, *prices)["choices"])[0] == "b200:1"
    found = answer(QWEN, *prices, "--demand", "0.01")
    assert [(one["gpu"], one["usd_per_month"]) for one in found["choices"][:3]] == [
        ("l4", 730),
        ("l4", 1460),
        ("b200", 2190),
    ]
    assert tried(found) == ["l4:1"], "no speed in its range makes the B200 cheaper"

    first = answer(QWEN, *prices, "--demand", "1000")["choices"][0]
    served = first["requests_s"] * 0.8
    assert (first["machines"] - 1) * served < 1000 <= first["machines"] * served
    assert first["usd_per_month"] == first["machines"] * first["gpus"] * 3 * 730


def test_an_instance_is_paid_for_whole_and_the_command_rents_what_was_priced(monkeypatch):
    lists = {"lambda": {"H100:8": 24, "H200:1": 9}, "nebius": {"H100:8": 20, "H100:1": 4, "L4:1": 90}}
    list_prices(monkeypatch, **lists)
    found = answer(QWEN)
    assert [(one["offer"], one["usd_per_gpu_hour"]) for one in found["choices"] if one["gpu"] == "h100"] == [
        ("nebius-8x", 2.5),
        ("lambda-8x", 3),
        ("nebius-1x", 4),
    ]
    assert "l4:1" in set(machines(found["choices"])) - set(tried(found))
    words = shlex.split(found["command"])
    listed = listings.current(providers.to_rent_from(None, needs_key=False))
    wishes = choice.wishes([words[at + 1] for at, word in enumerate(words) if word == "--rent"])
    trial = [one for one in found["choices"] if one["in_trial"]]
    assert [choice.candidates(wish, listed, None)[0].offer for wish in wishes] == [one["offer"] for one in trial]
    assert float(words[words.index("--budget") + 1]) > sum(one["trial_usd_high"] for one in trial)


def test_the_trial_keeps_to_the_providers_that_a_run_would_use(project, monkeypatch):
    list_prices(monkeypatch, aws={"H100:1": 1}, nebius={"H100:1": 2}, **{"lambda": {"H100:8": 24}})
    assert [(one["offer"], one["in_trial"]) for one in answer(QWEN)["choices"]] == [
        ("aws-1x", False),
        ("nebius-1x", True),
        ("lambda-8x", False),
    ]
    assert "To try it, add --provider aws." in shown(QWEN)
    assert "--rent h100:1 --provider aws --tune" in answer(QWEN, "--provider", "aws")["command"]
    project.write(".lambda_cloud/lambda_keys", "api_key = x")
    assert tried(answer(QWEN)) == ["h100:8"]


def test_a_users_list_stands_alone_and_a_flag_goes_over_any_list(project, monkeypatch):
    list_prices(monkeypatch, nebius={"H100:1": 4, "H200:1": 4})

    def offers(*flags):
        found = answer(QWEN, *flags)["choices"]
        return sorted((one["gpu"], one["offer"], one["gpus"], one["usd_per_gpu_hour"]) for one in found)

    any_size = [("h100", "", gpus, 2.5) for gpus in (1, 2, 4, 8)]
    assert offers("--price", "H100=$2,50") == [*any_size, ("h200", "nebius-1x", 1, 4)]
    assert ("h100", "nebius-1x", 1, 4) in offers("--price", "h100@spot=1")
    project.write("prices.csv", "gpu,gpu_count,price per instance hour\nH100,8,16\nMI300X,8,16\nT4,1,0.5\n")
    assert offers("--prices", "prices.csv") == [("h100", "", 8, 2)]
    assert offers("--prices", "prices.csv", "--price", "h100=3") == [("h100", "", 8, 3)]
    text = shown(QWEN, "--prices", "prices.csv")
    assert "Only NVIDIA's GPUs" in text and "memory or speed is unknown" in text
    assert "rentbench export results/STUDY --prices prices.csv --out deploy" in text


def test_at_a_users_price_the_trial_rents_only_what_is_listed_and_at_the_listed_price(monkeypatch):
    list_prices(monkeypatch, nebius={"H100:2": 8, "H100:8": 32}, runpod={"H100-SXM:1": 3})
    (listed,) = (one for one in answer(QWEN)["choices"] if one["gpus"] == 2)
    found = answer(QWEN, "--price", "h100=1", "--price", "gh200=1", "--set", "image=acme/vllm:1")
    assert "-i INVENTORY" in found["command"] and found["command"].count("--rent") == 1
    (rented,) = (one for one in answer(QWEN, "--price", "h100=1", "--provider", "nebius")["choices"] if one["in_trial"])
    assert "--rent h100:2" in found["command"], "RunPod cannot run an image"
    assert (rented["usd_per_gpu_hour"], rented["trial_usd"]) == (1, listed["trial_usd"])


def test_where_every_machine_may_miss_the_objective_no_copies_of_one_are_bought():
    found = answer(QWEN, "--objective", "mean_tpot_ms=4")
    assert all(one["may_miss_objective"] for one in found["choices"])
    assert len({name.partition(":")[0] for name in tried(found)}) == len(tried(found)) > 1


def test_what_cannot_fit_is_dropped_with_the_reason():
    found = answer(GLM, "--gpu", "h100", "--gpu", "rtx5090")
    assert machines(found["choices"]) == ["h100:8"]
    reasons = dict(zip(machines(found["dropped"]), (one["reason"] for one in found["dropped"]), strict=True))
    assert list(reasons) == ["h100:1", "h100:2", "h100:4", "rtx5090:1", "rtx5090:2", "rtx5090:4"]
    assert "and there is room for" in reasons["rtx5090:4"]
    assert "Dropped: 4 × RTX 5090. The model does not fit." in shown(GLM, "--gpu", "h100", "--gpu", "rtx5090")


def test_where_nothing_can_meet_the_objective_there_is_no_trial_and_no_study():
    flags = (QWEN, *ONLY_H100, "--objective", "p95_ttft_ms=0.1", "--out", "study.yml")
    found = answer(*flags)
    assert (found["choices"], found["command"], Path("study.yml").exists()) == ([], None, False)
    assert "The objective is out of reach. On 8 × H100, even with one request at a time, p95_ttft_ms" in shown(*flags)


def test_the_layout_that_meets_a_tight_objective_is_one_that_the_trial_measures(project, sweep):
    project.write("prices.yml", {"l40s@acme-8x": 1})
    asked = (QWEN, "--prices", "prices.yml", "--out", "trial.yml")
    assert answer(*asked)["choices"][0]["tp"] < 4
    (best,) = answer(*asked, "--objective", "median_tpot_ms=11")["choices"]
    (cell,) = sweep(Path("trial.yml").read_text(), "l40s", gpu_count=8, **TUNE).cells
    assert best["tp"] >= 4 and best["tp"] in [job.layout.tp for job in cell.jobs]


def test_a_machine_that_may_miss_the_objective_is_not_tried_alone():
    prices = ("--price", "l40s@one-1x=0.001", "--price", "h200@one-1x=30", "--gpu", "l40s", "--gpu", "h200")
    found = answer(QWEN, *prices, "--price", "h200=-", "--objective", "median_tpot_ms=25")
    assert [(one["gpu"], one["may_miss_objective"], one["in_trial"]) for one in found["choices"]] == [
        ("l40s", True, True),
        ("h200", False, True),
    ]


def test_its_study_finds_the_log_from_any_folder_and_the_plan_agrees_on_the_trials_cost(project, sweep):
    lines = (f"{second / 2},{200 + second},50,{model}" for second in range(300) for model in "ab")
    project.write("logs/day.csv", "\n".join(["timestamp,prompt_tokens,completion_tokens,model", *lines]))
    flags = ("--traffic", "logs/day.csv", "--objective", "P95_TTFT_MS = 2000ms", "--set", "repeats=2", *ONLY_H100)
    found = answer(QWEN, *flags, "--where", "model=a", "--out", "trials/first.yml")
    best = found["choices"][0]
    assert (found["demand"], best["usd_per_month"]) == (pytest.approx(2, rel=0.02), 1.91 * 730)

    planned = sweep(str(project.folder / "trials/first.yml"), gpu_count=1, **TUNE)
    settings, group = planned.cells[0].job.settings, HostGroup(planned, ["box"])
    assert (settings.workload.traffic.requests, settings.objective, settings.repeats) == (300, {"p95_ttft_ms": 2000}, 2)
    assert group.usd(group.time) == pytest.approx([best["trial_usd_low"], best["trial_usd_high"]])


def test_it_replaces_its_own_study_and_never_one_that_was_edited(project):
    for length in (100, 200):
        answer(QWEN, *ONLY_H100, "--input-len", length, "--out", "study.yml")
    assert study.load(Path("study.yml")).workload.input_len == 200
    for text in (Path("study.yml").read_text() + "repeats: 3\n", "models: [a/b]\n"):
        project.write("study.yml", text)
        with pytest.raises(InputError, match="Choose another name"):
            answer(QWEN, *ONLY_H100, "--out", "study.yml")
        assert Path("study.yml").read_text() == text


def test_a_folder_with_only_a_config_is_enough_but_no_rented_machine_has_it(project):
    project.write("llama/config.json", json.dumps(LLAMA_8B | {"architectures": ["LlamaForCausalLM"]}))
    assert answer("llama", *ONLY_H100)["command"].startswith("rentbench run STUDY -i INVENTORY --tune")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ((QWEN, "--traffic", "log.csv", "--input-len", 9), "Leave out --input-len"),
        ((QWEN, "--traffic", "log.csv"), "log.csv: cannot be read"),
        ((QWEN, "--input-len", 900_000), "exceed the context of the model"),
        ((QWEN, "--objective", "ttft=9"), "is not a latency"),
        ((QWEN, "--demand", "0"), "above zero"),
        ((QWEN, "--gpu", "h10"), "Did you mean .h100"),
        ((QWEN, "--gpu", "l4"), "There is no price for l4"),
        ((QWEN, "--price", "h10=2"), "no such GPU type"),
        ((QWEN, "--set", "tp=2"), "chooses the layout"),
        ((QWEN, "--set", "server_args.max-num-seqs=4"), "--tune removes --max-num-seqs"),
        ((QWEN, "--where", "model=a"), "Add --traffic"),
        (("a/b--c",), "is no id of the Hub"),
        (("/no/such/model",), "Check the path"),
        (("not a model",), "neither a Hub id"),
    ],
)
def test_bad_input_names_its_cause(flags, message):
    with pytest.raises(InputError, match=message):
        answer(*flags)
