"""Throughput with sampling and NGINX, over throughput with neither, on one real replica.

Runs alternate in the order ABBA, so that drift cancels. Usage: sampling.py [PAIRS]
"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from bench_kit import MODEL, real_vllm

from plugins.agent import client, fleet
from plugins.agent.home import Home
from plugins.agent.sampler import Sampler
from plugins.plugin_utils.schedule import Run
from plugins.plugin_utils.workload import Workload
from support.project import LOCAL_PREFIX

JOB = {"record": {"workload": Workload(input_len=128, output_len=64).model_dump()}, "client_args": {}}
RUN = Run("", concurrency=32, repeat=0, num_prompts=128)


def throughput(port: int, *, observed: bool) -> float:
    serving = Home(LOCAL_PREFIX).read("serving")
    _, program = client.find(Path(serving["venv"]), "rust", "random")
    sampler = Sampler(fleet.engines(serving), [])
    with tempfile.TemporaryDirectory() as folder:
        command = client.command(program, serving, port if observed else port + 1, JOB, RUN, Path(folder))
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            try:
                process.wait(sampler.interval)
            except subprocess.TimeoutExpired:
                if observed:
                    sampler.take(0)
        return float(json.loads(Path(folder, client.RESULT).read_text())["output_throughput"])


def main(pairs: int) -> None:
    with real_vllm({"models": [MODEL], "workload": JOB["record"]["workload"], "gpus": 1}) as (_, port):
        throughput(port, observed=False)
        measured = [
            {observed: throughput(port, observed=observed) for observed in (pair % 2 == 0, pair % 2 == 1)}
            for pair in range(pairs)
        ]
    ratios = [pair[True] / pair[False] for pair in measured]
    for observed in (True, False):
        print(f"{'with' if observed else 'without'}: {statistics.mean(pair[observed] for pair in measured):.0f} tok/s")
    error = statistics.stdev(ratios) / pairs**0.5
    print(f"ratio {statistics.mean(ratios):.3f} ± {2 * error:.3f} (two standard errors, {pairs} pairs)")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20)
