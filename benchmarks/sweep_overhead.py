"""What a sweep of one short job on a ready host spends outside its start and its run. Needs root.

sweep_overhead.py [COMMIT] compares this checkout with another commit, by default the release 0.2.0. Each has a test
host of its own, over loopback SSH, and they take turns. The engine is the tests' stand-in, so that its start takes a
known time.
"""

import contextlib
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from bench_kit import seconds, workspace

from support import engine, hardware
from support.project import ROOT, rented, standins

RELEASE = "1b1e404"
ROUNDS = 3
START_S = 5  # long enough for whatever a sweep does while its engine loads
STUDY = {
    "models": ["acme/one"],
    "gpus": 1,
    "workload": {"input_len": 64, "output_len": 32},
    "concurrency": [8],
    "min_duration_s": 0,
}


@contextlib.contextmanager
def checked_out(commit: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", commit])
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        yield Path(folder)


@contextlib.contextmanager
def ready_host(checkout: Path) -> Iterator[Callable[[], float]]:
    """Yield a function that makes one sweep with this checkout's code, and returns its overhead in seconds."""
    with workspace() as project, rented(hardware.RTX_5090) as machine, standins(project):
        project.env |= {"PYTHONPATH": str(checkout / "runner"), "PYTHONDONTWRITEBYTECODE": ""}
        project.inventory("rtx5090", machine.host)
        project.write("study.yml", STUDY)
        engine.steer(machine.host, start_seconds=START_S)

        def sweep() -> float:
            shutil.rmtree(project.results, ignore_errors=True)
            whole_s = seconds(project.run)
            (run,) = project.records("client.json").values()
            return whole_s - START_S - run["duration"]

        sweep()  # it installs what is missing, and downloads the model
        yield sweep


def main(commit: str) -> None:
    with checked_out(commit) as other, ready_host(other) as theirs, ready_host(ROOT) as ours:
        rounds = [(theirs(), ours()) for _ in range(ROUNDS)]
    theirs_s, ours_s = (statistics.median(times) for times in zip(*rounds, strict=True))
    ratios = [mine / other for other, mine in rounds]
    print(f"outside the start and the run: {ours_s:.1f} s here, {theirs_s:.1f} s at {commit} (medians of {ROUNDS})")
    print(f"ratio: {statistics.median(ratios):.2f}, from {min(ratios):.2f} to {max(ratios):.2f}")


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else RELEASE)
