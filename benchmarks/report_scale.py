"""Time and peak memory of `rentbench report` on 12, 500 and 5,000 runs, and on 500 runs with 1,000 offers.

The records are made up, in the measured format at its largest: 120 samples of every replica and GPU. They span
3 models, 6 GPU types and 4 machine sizes, so that every chart and table is drawn. Each report runs in a new process.
The peak is that of the largest process, so it understates a checkout whose report forks.

    report_scale.py [--against CHECKOUT]

`--against` also times another checkout's report on the same records, in turns, with this environment's libraries.
It is not given the offers. Those are on demand, spot and reserved, and are sized for a day's demand against an API.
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
from rentbench.plugins.plugin_utils.records import checksums

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.records import made_run

SIZES = ((12, 0), (500, 0), (5000, 0), (500, 1000))  # runs and offers
TURNS = 3
GPUS = ("b200", "h200", "h100", "pro6000", "rtx5090", "rtx4090")
MODELS = {"org/small": 1, "org/medium": 1, "org/large": 2}  # GPUs in a replica
REPORT = "from rentbench.cli import main; main()"
SIZING = ["--hourly-demand", ",".join(str(200 + 40 * min(hour, 24 - hour)) for hour in range(24)), "--api", "a=0.1/0.2"]


def fill(folder: Path, runs: int, offers: int) -> None:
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
        run = made_run(gpu, tok_s, samples=120, **settings).write(folder)
        sums = checksums.added_to({path.name: path.read_text() for path in run.iterdir()})[checksums.FILE]
        (run / checksums.FILE).write_text(sums)
    prices = [f"{gpu}: {gpu_type(gpu).price}\n" for gpu in GPUS]
    for number, gpu in zip(range(offers), itertools.cycle(GPUS)):
        terms = noise.choice(("", " spot", " reserved"))
        prices.append(f"{gpu}@seller {number}{terms}: {(gpu_type(gpu).price or 0) * noise.uniform(0.5, 2):.3f}\n")
    (folder / "prices.yml").write_text("".join(prices))


def time_report(checkout: Path, arguments: list[str]) -> tuple[float, float, float]:
    """Return the seconds by the clock, the seconds of CPU and the peak megabytes of one report."""
    env = os.environ | {"PYTHONPATH": str(checkout.resolve() / "runner")}
    start = time.perf_counter()
    child = subprocess.Popen([sys.executable, "-c", REPORT, "report", *arguments], stdout=subprocess.DEVNULL, env=env)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"The report of {checkout} failed.")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    checkouts = [Path(__file__).parents[1], *filter(None, [parser.parse_args().against])]
    print(f"runs   offers   records MB   wall s   CPU s   peak MB   checkout (medians of {TURNS})")
    for runs, offers in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            fill(Path(folder), runs, offers)
            size = sum(path.stat().st_size for path in Path(folder).rglob("*.json"))
            timed, arguments = (checkouts[:1], [folder, *SIZING]) if offers else (checkouts, [folder])
            turns = [[time_report(checkout, arguments) for checkout in timed] for _ in range(TURNS)]
            for checkout, own in zip(timed, zip(*turns, strict=True), strict=True):
                wall, cpu, peak = map(statistics.median, zip(*own, strict=True))
                print(f"{runs:<6} {offers:6} {size / 1e6:12.0f} {wall:8.1f} {cpu:7.1f} {peak:9.0f}   {checkout}")


if __name__ == "__main__":
    main()
