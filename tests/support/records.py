"""Made-up records of a healthy run, for tests to spoil one thing in. No figure here is a measurement."""

import copy
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rentbench.analysis.findings import Observed
from rentbench.analysis.runs import Run
from rentbench.plugins.plugin_utils.records.client_result import ClientResult
from rentbench.plugins.plugin_utils.records.keys import digest
from rentbench.plugins.plugin_utils.records.record import Record
from rentbench.plugins.plugin_utils.records.workload import Workload

START_UP_S = 20  # in which the client burns a core and sends nothing
WAVES = 10
OF_ONE_RUN = ("started_at", "error", "is_search", "stop")  # the fields that are no part of a setup
LINK = {"interface": "eth0", "transport": "tcp", "gbit_s": 10}


@dataclass
class MadeRun:
    record: dict[str, Any]
    client: dict[str, Any] | None
    samples: dict[str, Any] | None

    def checked(self) -> Run:
        client = ClientResult.model_validate(self.client) if self.client else None
        return Run.of(self.record["key"], Observed(Record.model_validate(self.record), client, self.samples))

    def write(self, results: Path, name: str | None = None) -> Path:
        folder = results / "runs" / (name or self.record["key"])
        folder.mkdir(parents=True)
        for file, content in (("record", self.record), ("client", self.client), ("samples", self.samples)):
            if content is not None:
                (folder / f"{file}.json").write_text(json.dumps(content, separators=(",", ":")))
        return folder

    def losing(self, requests: int) -> "MadeRun":
        """The same run, had it also sent these requests in vain."""
        self.client["failed"] = requests
        self.record["num_prompts"] += requests
        return self


def made_run(
    gpu: str = "h100",
    tok_s: float = 1000,
    *,
    gpus: int = 2,
    tp: int = 1,
    concurrency: int = 10,
    repeat: int = 0,
    samples: int = 12,
    workload: dict[str, Any] | None = None,
    **fields: Any,
) -> MadeRun:
    """A run that made `tok_s` output tokens a second. `fields` go into its record."""
    load = Workload(**workload or {"input_len": 300, "output_len": 100})
    replicas, prompts = gpus // tp, concurrency * WAVES
    record = {"origin": "measured", "gpu": gpu, "gpus": gpus, "model": "org/model", "workload": load.model_dump()}
    record |= {"layout": {"tp": tp, "pp": 1, "replicas": replicas, "expert_parallel": False}, **fields}
    setup = digest({name: value for name, value in record.items() if name not in OF_ONE_RUN})
    record = {
        "format": 1,
        "key": digest(setup, f"search {concurrency}" if fields.get("is_search") else concurrency, repeat),
        "setup": setup,
        "started_at": "2026-01-01T00:00:00+00:00",
        "host": "box",
        "concurrency": concurrency,
        "num_prompts": prompts,
        "repeat": repeat,
        "provenance": {
            "client": "python",
            "vllm": "0.35.0",
            "driver": "590.48",
            "batch_limit": 8192,
            "p2p_disabled": False if tp > 1 else None,
            "peers": {"access": True, "bus_gb_s": 360, "nvlinks": 18} if tp > 1 else None,
            "server_command": ["vllm", "serve", record["model"], "--tensor-parallel-size", str(tp)],
            "client_command": ["vllm", "bench", "serve", "--max-concurrency", str(concurrency), "--ignore-eos"],
        },
        "evidence": {
            "replicas_down": [],
            "gpu_faults": [],
            "slow_kernels": [],
            "answers": [{"question": f"1 + {n}?", "answer": str(n + 1), "correct": True} for n in range(4)],
        },
    } | record
    client = _client(load, prompts * load.turns, concurrency, tok_s)
    if record.get("measure") == "steady":
        record["evidence"] = record["evidence"] | {"window": _window(client)}
    return MadeRun(record, client, _samples(client, concurrency, replicas, 0 if gpu == "cpu" else gpus, samples))


def steady(gpu: str = "h100", tok_s: float = 1000, concurrency: int = 10, **fields: Any) -> MadeRun:
    return made_run(gpu, tok_s, concurrency=concurrency, measure="steady", **fields)


def at_rate(gpu, rate, *, growth=0, ttft_ms=100, **fields):
    """A run at an arrival rate. One whose queue grew served 80% of that rate, and a batch loses 5% to its drain."""
    offered, is_steady = 10 if rate == "recorded" else rate, fields.get("measure") == "steady"
    share = 1 if is_steady else 0.95
    run = made_run(gpu, 100 * offered * (0.8 if growth else share), **fields)
    run.record |= {"concurrency": None, "rate": rate, "key": digest(run.record["key"], rate)}
    run.client |= {"p95_ttft_ms": ttft_ms, "request_rate": "inf" if rate == "recorded" else rate}
    timing = {"window": _window(run.client)} if is_steady else {"arrivals_s": 100 / offered}
    run.record["evidence"] |= {"queue_growth": growth, **timing}
    return run


def in_team(run, *, tcp_gbit_s=1, rdma_gbit_s=0, **link):
    """Add a second machine to a run, and the link to it."""
    samples = run.samples
    samples["members"] = {"other": copy.deepcopy({name: samples[name] for name in ("gpus", "host_cpu", "cores")})}
    rates = {"tcp": tcp_gbit_s, "rdma": rdma_gbit_s}
    samples["link"] = {name: [t * gbit_s * 1e9 / 8 for t in samples["t"]] for name, gbit_s in rates.items()}
    run.record["provenance"] |= {"link": LINK | link, "members": {"other": dict(run.record["provenance"])}}
    return run


def with_prefill(run, *, computed=0, prefill_s=1, queue=None, **link):
    """Add the samples of one engine that reads a run's prompts. Every engine counts what it sees, as vLLM's do."""
    decoders = run.samples["replicas"]
    reader = {name: [len(decoders) * value for value in series] for name, series in decoders[0].items()}
    reader |= {"generation_tokens": reader["requests"], "running": reader["waiting"]}
    run.samples["prefill"] = [reader | {"request_s": [prefill_s * count for count in reader["requests"]]}]
    for decoder in decoders:
        decoder["computed_tokens"] = [computed * count for count in decoder["prompt_tokens"]]
        decoder["external_hits"] = [(1 - computed) * count for count in decoder["prompt_tokens"]]
        decoder["request_s"] = [3 * count for count in decoder["requests"]]
    for engine in run.samples[queue] if queue else ():
        engine["waiting"] = decoders[0]["running"]
    return in_team(run, **link)


def _client(load: Workload, requests: int, concurrency: int, tok_s: float) -> dict[str, Any]:
    duration = requests * load.output_len / tok_s
    latency_ms = 1000 * duration * concurrency / requests
    client = {
        "duration": duration,
        "completed": requests,
        "failed": 0,
        "request_rate": "inf",
        "total_input_tokens": requests * load.prompt_len,
        "total_output_tokens": requests * load.output_len,
        "output_throughput": tok_s,
        "total_token_throughput": requests * (load.prompt_len + load.output_len) / duration,
    }
    for statistic in ("mean", "median", "std", "p50", "p90", "p95", "p99"):
        tpot_ms = 0.9 * latency_ms / load.output_len
        for metric, ms in (("e2el", latency_ms), ("ttft", latency_ms / 10), ("tpot", tpot_ms), ("itl", tpot_ms)):
            client[f"{statistic}_{metric}_ms"] = ms
    if load.kind == "multi-turn":
        each = requests // load.turns
        client["per_turn_metrics"] = [
            {
                "turn_index": turn,
                "completed": each,
                "total_input_tokens": each * load.prompt_len,
                "mean_ttft_ms": 10 * (turn + 1),
            }
            for turn in range(load.turns)
        ]
    return client


def _window(client: dict[str, Any]) -> dict[str, Any]:
    """The middle three fifths of a run that kept one speed."""
    seconds, tokens = client["duration"], client["total_output_tokens"]
    return {
        "ramp_s": 0.2 * seconds,
        "seconds": 0.6 * seconds,
        "output_tok_s": client["output_throughput"],
        "total_tok_s": client["total_token_throughput"],
        "requests_s": client["completed"] / seconds,
        "latency_ms": {name: ms for name, ms in client.items() if name.endswith("_ms")},
        "tokens": [round(0.2 * tokens), round(0.8 * tokens)],
        "drift": 0,
    }


def _samples(client: dict[str, Any], concurrency: int, replicas: int, gpus: int, count: int) -> dict[str, Any]:
    """One sample before the client starts, one as its load starts, and the last after its exit."""
    done = [0, *(index / (count - 2) for index in range(count - 1))]

    def counter(total: float) -> list[float]:
        return [float(round(share * total / replicas)) for share in done]

    def gauge(loaded: float, idle: float = 0.0) -> list[float]:
        return [idle, idle, *[loaded] * (count - 3), idle]

    def replica() -> dict[str, list[float]]:
        return {
            "prompt_tokens": counter(client["total_input_tokens"]),
            "generation_tokens": counter(client["total_output_tokens"]),
            "requests": counter(client["completed"]),
            "prefix_queries": counter(client["total_input_tokens"]),
            **{name: counter(0) for name in ("preemptions", "prefix_hits", "external_queries", "external_hits")},
            "api_server_cpu_s": [round(0.3 * share * client["duration"], 2) for share in done],
            "engine_core_cpu_s": [round(share * client["duration"], 2) for share in done],  # it spins
            "running": gauge(concurrency / replicas),
            "waiting": gauge(0.0),
            "kv_usage": gauge(0.4127),
        }

    def gpu(index: int) -> dict[str, Any]:
        return {
            "index": index,
            "power_w": gauge(500.25, 80.0),
            "sm_mhz": gauge(1755.0),
            "utilization": gauge(99.0),
            "temperature_c": gauge(61.0, 35.0),
            "throttle": gauge(4.0, 1.0),  # the software power cap under load, and idle outside it
        }

    return {
        "t": [0, *(round(START_UP_S + share * client["duration"], 3) for share in done[1:])],
        "replicas": [replica() for _ in range(replicas)],
        "gpus": [gpu(index) for index in range(gpus)],
        "client_cpu_s": [0, *(round(START_UP_S + 0.2 * share * client["duration"], 3) for share in done[1:])],
        "host_cpu": gauge(0.3),
        "cores": 64,
        "cpu_quota": None,
        "cpu_sharing": {
            name: [round(cores * share * client["duration"], 2) for share in done]
            for name, cores in (("own_s", 6), ("others_s", 0.1), ("displaced_s", 0), ("stolen_s", 0))
        },
    }


def store_runs(results: Path, setup: Any, schedule: Any, tok_s: float = 1000, earlier: Any = ()) -> list[MadeRun]:
    """Made-up runs for the listed concurrencies of a planned setup, as its host would store them."""
    made, fields = [], setup.model_dump()
    for concurrency in set(schedule.concurrency) - {trial.concurrency for trial in earlier}:
        key = schedule.key(concurrency, 0)
        made.append(made_run(tok_s=tok_s, tp=setup.layout.tp, concurrency=concurrency, key=key, **fields))
        for replica in made[-1].samples["replicas"] if setup.prefill else ():
            replica["computed_tokens"] = replica["preemptions"]
        made[-1].write(results)
    return made


def runs_of(*gpus: str, folder: Path = Path(), **fields: Any) -> list[Run]:
    """A run on each GPU type, as if it had been read from a results folder."""
    return [replace(made_run(gpu, **fields).checked(), folder=folder) for gpu in gpus]
