"""Results folders that mix every feature, verdict and gap, drawn from a seed. No figure here is a measurement.

The files are written as plain JSON in the stored format, so the product has no hand in what it is tested on.
"""

import json
import os
import random
import re
from dataclasses import dataclass, field
from pathlib import Path

from rentbench.plugins.plugin_utils.records.keys import digest
from support.records import MadeRun, at_rate, in_team, made_run, with_prefill

SEEDS = range(int(os.environ.get("RENTBENCH_TEST_SEEDS", 40)))
GPUS = ("h100", "b200", "pro6000", "rtx4090", "cpu", "gpu9000")
MODELS = ("acme/a-fp8", "acme/b-awq", "other/c")
OWNED = {"purchase_usd": 26298, "years": 3, "utilization": 0.5, "watts": 700, "usd_per_kwh": 0.2}
FILE = {"content": "0123456789", "form": "lengths", "requests": 900, "left_out": 0, "longest": 5000, "shared": 0}
FILE |= {"block_tokens": 16, "estimated": False}
LENGTHS = {"input_len": 300, "output_len": 100}
WORKLOADS = (
    LENGTHS,
    {"input_len": {"min": 100, "max": 500}, "output_len": 100},
    LENGTHS | {"kind": "repeated-prefix", "prefix_len": 1000, "prefixes": 2},
    LENGTHS | {"kind": "multi-turn", "turns": 3},
    LENGTHS | {"kind": "file", "traffic": FILE},
    LENGTHS | {"kind": "file", "traffic": FILE | {"form": "chat", "estimated": True, "left_out": 7}},
)
# The kinds of load, and for each the loads that a setup is run at.
LOADS = {"concurrency": (8, 16, 64), "paced": (8,), "rate": (2.0, 5.0, 12.5), "replay": ("recorded",)}
SEARCHES = {"peak search": (8, 16, 16, 32), "rate search": (16, 32, 4.0, 5.0, 9.0)}  # the loads of their short runs
LOADS |= {"peak search": (16,), "rate search": (5.0,)}
STOPS = ("full", "level", "limit", "failure", "budget", "objective", "unreachable", "peak", "queue")
SOURCES = ("one machine", "team", "prefill", "prefill on another type", "url", "imported")
OBJECTIVES = ({}, {}, {"p99_ttft_ms": 200}, {"p95_ttft_ms": 90, "median_tpot_ms": 20}, {"mean_e2el_ms": 1})


def _window(run):
    """Return a steady run's window to change. A batch has none, so that changes nothing."""
    return run.record["evidence"].get("window", {})


def _no_request_succeeded(run):
    run.record["evidence"].pop("window", None)
    run.client = {name: 0 for name in run.client if name != "per_turn_metrics"} | {"duration": 1, "failed": 10}


def _crashed(run):
    run.record["error"] = "replica-0 went down"
    run.record["evidence"]["replicas_down"] = [0]
    _without_a_result(run)


def _without_a_result(run):
    run.record["evidence"].pop("window", None)
    run.client = None


def _without_latencies(run):
    run.client = {name: value for name, value in run.client.items() if not name.endswith("_ms")}
    _window(run)["latency_ms"] = {}


def _without_tail_latencies(run):
    run.client = {name: 0.0 if name.startswith("p9") else value for name, value in run.client.items()}
    _window(run)["latency_ms"] = {name: ms for name, ms in run.client.items() if name.endswith("_ms") and ms}


def _with_missed_samples(run):
    for engine in run.samples["replicas"]:
        engine |= {name: [None] * len(series) for name, series in engine.items()}
    for gpu in run.samples["gpus"]:
        gpu["power_w"] = gpu["throttle"] = [None] * len(gpu["power_w"])


def _throttled(run):
    for gpu in run.samples["gpus"]:
        gpu["throttle"] = [0x40] * len(gpu["throttle"])


# Each of these makes a run invalid.
FAULTS = (
    _no_request_succeeded,
    _crashed,
    lambda run: run.losing(90),
    _without_a_result,
    lambda run: run.record.update(error="the host rebooted"),
    lambda run: run.record["evidence"].update(gpu_faults=["Xid 79"]),
)
# Each of these takes evidence away or adds a warning.
BLEMISHES = (
    _without_latencies,
    _without_tail_latencies,
    _with_missed_samples,
    _throttled,
    lambda run: run.client.pop("total_token_throughput"),
    lambda run: run.client.pop("failed"),
    lambda run: setattr(run, "samples", None),
    lambda run: run.record.update(started_at=None, host=None),
    lambda run: run.record.update(provenance={}),
    lambda run: run.record.update(evidence={"window": _window(run) or None}),
    lambda run: _window(run).update(drift=-0.2),
    lambda run: run.record["provenance"].update(batch_limit=4),
    lambda run: run.record["evidence"].update(slow_kernels=["no FlashInfer"]),
)


@dataclass
class Mixed:
    """Two folders of one study, with what a report of both must show."""

    folders: list[Path]
    flags: dict  # for `report`
    keys: list[str] = field(default_factory=list)  # of the runs that can be read
    invalid: set[str] = field(default_factory=set)  # the keys of those that have one of the FAULTS
    superseded: set[str] = field(default_factory=set)
    damaged: int = 0


def write_mixed(root: Path, seed: int) -> Mixed:
    draw = random.Random(seed)
    mixed = Mixed([root / "monday", root / "friday"], _flags(draw))
    cells = _cells(draw)
    if draw.random() < 0.3:
        mixed.flags["prices_file"] = _write_price_list(root)
    for day, folder in enumerate(mixed.folders, start=1):
        writer = _Writer(draw, mixed, folder, day, fault_share=draw.choice((0, 0.15, 0.15, 0.5, 1)))
        writer.write(cells if day == 1 else draw.sample(cells, k=1 + len(cells) // 3))
    return mixed


def assert_no_value_leaks(text):
    """Fail where a missing figure is shown by Python's or JavaScript's name for it."""
    leak = re.search(r"\b(nan|NaN|None|inf|Infinity|undefined|null)\b", text)
    assert not leak, text[max(0, leak.start() - 80) : leak.end() + 80]


def _flags(draw):
    demands = {}, {"demand": 40}, {"demand": 900, "average_demand": 3, "headroom": 0}, {"demand": 0.01}
    demands += ({"hourly_demand": ",".join(str(draw.choice((0, 3, 40, 170))) for _ in range(24))},) * 2
    return draw.choice(demands) | {
        "apis": draw.choice(([], [], ["acme=0.2/0.8"], ["dear=50/90", "free-input=0/0.001"])),
        "objective": draw.choice(([], [], [], ["p99_ttft_ms=150"])),
        "prices": draw.choice(([], [], ["h100=2.5", "b200@mine=1"])),
        "include_invalid": draw.random() < 0.2,
        "include_superseded": draw.random() < 0.2,
    }


def _write_price_list(root):
    """Write a provider's list, in which every type is sold in instances of two GPUs, on demand and as spot."""
    lines = [f"{gpu}-pair,{gpu},2,5,2\n" for gpu in GPUS]
    root.mkdir(parents=True, exist_ok=True)
    (root / "instances.csv").write_text("".join(["Instance,GPU,GPUs,Price,Spot price\n", *lines]))
    return root / "instances.csv"


def _cells(draw):
    """Return each cell's kind of load, its source, and the fields that its records share."""
    machines = [(draw.choice(GPUS), draw.choice((2, 4)), draw.choice(("", "", "acme", "acme-8x"))) for _ in range(3)]
    cells = []
    for _ in range(draw.randint(1, 2)):
        study = {"workload": draw.choice(WORKLOADS), "objective": draw.choice(OBJECTIVES)}
        study |= {"family": draw.choice(("", "", "Acme")), "demand": draw.choice((None, {"peak": 30, "average": 7}))}
        load, variants = draw.choice(("concurrency", *LOADS)), draw.choice((("",), ("",), ("plain", "stored")))
        measures = draw.choice((("steady",), ("steady",), ("batch",), ("steady", "batch")))
        asked = [
            study
            | {"measure": "batch" if load in ("paced", "replay") else draw.choice(measures)}
            | {"model": model, "gpu": gpu, "gpus": gpus, "offer": offer}
            | {
                "variant": variant,
                "baseline": variant == "plain",
                "kv_cache": "host" if variant == "stored" else "none",
            }
            for model in draw.sample(MODELS, k=draw.randint(1, 2))
            for gpu, gpus, offer in machines
            for variant in variants
        ]
        for fields in draw.sample(asked, k=min(len(asked), draw.randint(1, 5))):
            cells.append((load, draw.choice(("one machine",) * 4 + SOURCES), fields))
    return cells


@dataclass
class _Writer:
    draw: random.Random
    mixed: Mixed
    folder: Path
    day: int
    fault_share: float
    stored: list[MadeRun] = field(default_factory=list)

    def write(self, cells):
        for load, source, fields in cells:
            for tp in self.draw.choice(((1,), (1,), (2,), (1, 2))):
                self._write_setup(load, source, fields | {"tp": tp})
        self._write_prices()
        self._write_plan()
        if self.draw.random() < 0.3:
            note = {"gpu": "rtx5090", "gpus": 1, "model": self.draw.choice(MODELS), "reason": "It does not fit."}
            (self.folder / "skipped.json").write_text(json.dumps([note]))
        if self.draw.random() < 0.2:
            damaged = made_run().write(self.folder, "damaged")
            (damaged / self.draw.choice(("record.json", "client.json", "samples.json"))).write_text('{"t": [')
            self.mixed.damaged += 1

    def _write_setup(self, load, source, fields):
        draw = self.draw
        fields = fields | _source_fields(source, fields)
        peak_tok_s, loss = draw.choice((300, 1000, 1020, 4000)), draw.choice((None, 2, 2, 2.2))
        text = draw.choice(("shipped", "shipped", "own"))
        loads = LOADS["concurrency" if source == "imported" else load]
        if load in SEARCHES and source != "imported":
            self._write_search(SEARCHES[load], source, peak_tok_s, fields)
            if draw.random() < 0.3:  # this layout lost, or the sweep ended here
                return
            fields |= {"stop": draw.choice(STOPS)}
        for step, value in enumerate(loads[: draw.randint(1, len(loads))]):
            for repeat in range(draw.choice((1, 1, 2, 3))):
                tok_s = peak_tok_s * (0.6, 0.9, 1)[step] * draw.uniform(0.97, 1.03)
                if isinstance(value, int):
                    run = made_run(tok_s=tok_s, concurrency=value, repeat=repeat, **fields)
                else:
                    run = at_rate(rate=value, growth=draw.choice((0, 0, 0.2)), repeat=repeat, **fields)
                if load == "paced":
                    run.client["request_rate"] = 2
                if "traffic" in fields["workload"]:
                    inputs, outputs = run.client["total_input_tokens"], run.client["total_output_tokens"]
                    sent = {"input_tokens": draw.choice((inputs, None)), "output_tokens": outputs}
                    run.record["evidence"]["sent"] = sent | {"shared_tokens": draw.choice((0, inputs // 2, None))}
                if fields["family"] and loss:
                    losses = [100 * loss + passage for passage in range(8)]
                    run.record["evidence"]["text_score"] = {"text": text, "tokens": [100] * 8, "losses": losses}
                self._store_run(self._from_source(run, source))

    def _write_search(self, loads, source, peak_tok_s, fields):
        draw, fields = self.draw, fields | {"is_search": True}
        for load in loads:
            if isinstance(load, int):
                run = made_run(tok_s=peak_tok_s * draw.uniform(0.5, 1.5), concurrency=load, **fields)
                run.record["evidence"]["fills_at"] = draw.choice((16, 400))
            else:
                run = at_rate(rate=load, growth=draw.choice((0, 0, 0.2)), **fields)
            self._store_run(self._from_source(run, source))

    def _from_source(self, run, source):
        draw = self.draw
        if source == "team":
            return in_team(run, tcp_gbit_s=draw.choice((1, 8)), infiniband=draw.random() < 0.3)
        if source.startswith("prefill"):
            return with_prefill(run, queue=draw.choice((None, "prefill", "replicas")))
        if source == "url":
            seen = {
                "round_trip_ms": 3.5,
                "counts_prompts": True,
                "rate_limited": draw.choice((0, 1)),
                "other_tokens": 500,
            }
            run.record["evidence"] = run.record["evidence"] | {"server": draw.choice(({}, seen)), "answers": None}
        if source == "imported":
            run.record |= {"host": None, "evidence": {}, "provenance": {"source": "study/result.json"}}
            run.record["provenance"]["mean_lengths"] = draw.random() < 0.3
            run.record |= draw.choice(({}, {}, {"concurrency": None, "num_prompts": None}))
            run.samples = None
        return run

    def _store_run(self, run):
        run.record["key"] = digest(self.day, len(self.stored))
        run.record["started_at"] = f"2026-01-{self.day:02}T00:00:00.{len(self.stored):06}+00:00"
        if self.draw.random() < self.fault_share:
            if run.record["num_prompts"]:
                self.draw.choice(FAULTS)(run)
            else:
                _no_request_succeeded(run)
            self.mixed.invalid.add(run.record["key"])
        elif self.draw.random() < 0.3:
            blemish = self.draw.choice(BLEMISHES)
            if run.samples or blemish not in (_with_missed_samples, _throttled):
                blemish(run)
        run.write(self.folder)
        self.stored.append(run)
        self.mixed.keys.append(run.record["key"])

    def _write_prices(self):
        prices = {gpu: self.draw.choice((None, 0.4, 2, 2, 3, 3, OWNED)) for gpu in GPUS}
        prices |= {
            f"{gpu}@{offer}": 1.5 for gpu in GPUS for offer in ("acme", "spot", "reserved") if self.draw.random() < 0.3
        }
        if self.draw.random() < 0.9:
            (self.folder / "prices.yml").write_text(json.dumps(prices))

    def _write_plan(self):
        """The study has changed, so that one cell's runs are superseded, and its new setup has not been reached."""
        measured = [run.record for run in self.stored if run.record["origin"] == "measured"]
        if not measured or self.draw.random() < 0.6:
            return
        record = self.draw.choice(measured)
        setup = record | {"setup": "edited", "host": "box", "settings": {"--kv-cache-dtype": "fp8"}}
        schedule = {"setup": "edited", "replicas": 1, "concurrency": [8]}
        layouts = [{"setup": setup, "schedule": schedule, "signature": "edited"}]
        cell = {"study": "study", "edition": "2", "layouts": layouts, "probed": True, "machine": {}, "shape": None}
        (self.folder / "plan.json").write_text(json.dumps([cell]))
        self.mixed.superseded.add(record["key"])


def _source_fields(source, fields):
    if source == "team":
        return {"layout": {"tp": fields["gpus"] // 2, "pp": 2, "replicas": 1, "nodes": 2}, "tp": fields["gpus"]}
    if source == "prefill":
        return {"prefill": {"gpu": fields["gpu"], "gpus": 1}}
    if source == "prefill on another type":
        return {"prefill": {"gpu": "h200" if fields["gpus"] == 2 else "h100", "gpus": 1, "own_machine": True}}
    if source == "url":
        return {"layout": {}, "settings": {"url": "http://127.0.0.1:8000/v1"}}
    if source == "imported":
        unstated = {"variant": "", "baseline": False, "family": "", "objective": {}, "demand": None, "kv_cache": "none"}
        stated = {"workload": LENGTHS, "measure": "batch", "settings": {"engine": "sglang"}}
        return unstated | stated | {"origin": "imported"}
    return {"settings": {"vllm_version": "0.35.0"}}
