"""The harness's own time: `--help`, the gap between two runs, and provisioning a ready host. Needs root."""

import statistics
import subprocess
import sys
from datetime import datetime
from itertools import pairwise

from bench_kit import MODEL, real_vllm, seconds, workspace

from support import hardware
from support.project import BIN, rented, standins


def start_up() -> None:
    def median(*command: object) -> float:
        return statistics.median(
            seconds(lambda: subprocess.run(command, capture_output=True, check=True)) for _ in range(11)
        )

    ours, bare = median(BIN / "rentbench", "--help"), median(sys.executable, "-c", "")
    print(f"rentbench --help: {ours:.2f} s, {ours / bare:.1f} times a bare Python")


def between_runs() -> None:
    """All but the client's own timed part counts: the record, the checks, the warm-up and the client's start."""
    study = {"models": [MODEL], "workload": {"input_len": 128, "output_len": 64}, "concurrency": [8, 32], "repeats": 4}
    with real_vllm(study | {"min_duration_s": 0}) as (project, _):
        project.playbook("playbooks/bench.yml")
        clients = project.records("client.json")
        runs = sorted(
            (datetime.fromisoformat(one["started_at"]), clients[name]["duration"])
            for name, one in project.records().items()
        )
    gaps = [(later - start).total_seconds() - length for (start, length), (later, _) in pairwise(runs)]
    print(f"between runs: {statistics.median(gaps):.2f} s (median), {max(gaps):.2f} s at most, over {len(gaps)} gaps")


def provisioning_again() -> None:
    with workspace() as project, rented(hardware.HGX_B200) as machine, standins(project):
        project.inventory("b200", machine.host, rentbench_study="datacenter")
        first = seconds(lambda: project.playbook("playbooks/provision.yml"))
        outputs: list[str] = []
        again = [seconds(lambda: outputs.append(project.playbook("playbooks/provision.yml"))) for _ in range(3)]
    changed = "nothing" if all("changed=0 " in output for output in outputs) else "SOMETHING"
    print(f"provisioning again: {max(again):.1f} s, {max(again) / first:.2f} of the first time, changing {changed}")


if __name__ == "__main__":
    start_up()
    provisioning_again()
    between_runs()
