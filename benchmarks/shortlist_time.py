"""`rentbench shortlist` for every GPU type in every size up to eight, against one machine alone. Needs root.

It runs without a network, so the wait for the providers' lists is no part of these times.
"""

import statistics
from functools import partial

from bench_kit import seconds, workspace

from rentbench.plugins.plugin_utils.config import catalogue

MODELS = ("Qwen/Qwen2.5-7B-Instruct", "QuantTrio/Qwen3-Coder-30B-A3B-Instruct-AWQ", "deepseek-ai/DeepSeek-R1")
QUESTION = ("--traffic", catalogue.COLLECTION / "studies/demo-log.csv", "--objective", "p95_e2el_ms=1000")
ROUNDS = 3


def main() -> None:
    gpus = [gpu for gpu, known in catalogue.gpu_types().items() if known.device == "cuda" and known.memory_mib]
    market = {f"{gpu}@acme-{count}x": 2 for gpu in gpus for count in range(1, 9)}
    with workspace() as project:
        project.wrapper = ["unshare", "--net"]
        lists = project.write("all.yml", market), project.write("one.yml", {"b200@acme-8x": 2})
        for model in MODELS:
            commands = (partial(project.rentbench, "shortlist", model, *QUESTION, "--prices", one) for one in lists)
            every, one = (statistics.median(seconds(command) for _ in range(ROUNDS)) for command in commands)
            print(f"{model}: {len(market)} machines {every:.1f} s, one {one:.1f} s, ratio {every / one:.1f}")


if __name__ == "__main__":
    main()
