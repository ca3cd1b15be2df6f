"""Time and peak memory of `rentbench report` on 12, 500 and 5,000 runs.

The records are made up, in the measured format at its largest: 120 samples of every replica and GPU. They span
3 models, 6 GPU types and 4 machine sizes, so that every chart and table is drawn. Each report runs in a new process.
The peak is that of the largest process, so it understates a checkout whose report forks.

    report_scale.py [--against CHECKOUT]

`--against` also times another checkout's report on the same records, in turns, with this environment's libraries.
"""

import argparse
import itertools
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rentbench.plugins.plugin_utils.config.catalogue import gpu_type

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.records import made_run

SIZES = (12, 500, 5000)
TURNS = 3
GPUS = ("b200", "h200", "h100", "pro6000", "rtx5090", "rtx4090")
MODELS = {"org/small": 1, "org/medium": 1, "org/large": 2}  # GPUs in a replica
REPORT = "import sys, pathlib; from rentbench.report.command import report; report([pathlib.Path(sys.argv[1])])"


def fill(folder: Path, runs: int) -> None:
    noise = random.Random(0)
    points = [
        (gpu, gpus, model, concurrency)
        for concurrency, model, gpu, gpus in itertools.product((16, 32, 64, 128, 256), MODELS, GPUS, (1, 2, 4, 8))
        if gpus >= MODELS[model]
    ]
    for index in range(runs):
        repeat, place = divmod(index, len(points))
        gpu, gpus, model, concurrency = points[place]
        tok_s = gpus * (gpu_type(gpu).bandwidth_gb_s or 0) * concurrency / (concurrency + 50) * noise.gauss(1, 0.02)
        settings = {"gpus": gpus, "tp": MODELS[model], "concurrency": concurrency, "repeat": repeat, "model": model}
        made_run(gpu, tok_s, samples=120, **settings).write(folder)
    (folder / "prices.yml").write_text("".join(f"{gpu}: {gpu_type(gpu).price}\n" for gpu in GPUS))


def time_report(checkout: Path, folder: str) -> tuple[float, float, float]:
    """Return the seconds by the clock, the seconds of CPU and the peak megabytes of one report."""
    env = os.environ | {"PYTHONPATH": str(checkout.resolve() / "runner")}
    start = time.perf_counter()
    child = subprocess.Popen([sys.executable, "-c", REPORT, folder], stdout=subprocess.DEVNULL, env=env)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"The report of {checkout} failed.")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    checkouts = [Path(__file__).parents[1], *filter(None, [parser.parse_args().against])]
    print(f"runs   records MB   wall s   CPU s   peak MB   checkout (medians of {TURNS})")
    for runs in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            fill(Path(folder), runs)
            size = sum(path.stat().st_size for path in Path(folder).rglob("*.json"))
            turns = [[time_report(checkout, folder) for checkout in checkouts] for _ in range(TURNS)]
            for checkout, own in zip(checkouts, zip(*turns, strict=True), strict=True):
                wall, cpu, peak = map(statistics.median, zip(*own, strict=True))
                print(f"{runs:<6} {size / 1e6:10.0f} {wall:8.1f} {cpu:7.1f} {peak:9.0f}   {checkout}")


if __name__ == "__main__":
    main()
