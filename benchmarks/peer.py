"""`rentbench run` against `vllm bench sweep serve`, on one replica and the same model, grid, prompts and repeats.

vLLM is installed beforehand. The peer is given the server's and the client's command lines from rentbench's record.
The two take turns, and each figure is the median of the rounds. Usage: peer.py [ROUNDS]
"""

import os
import shlex
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

from bench_kit import MODEL, seconds, workspace

from rentbench.plugins.plugin_utils.config import flags
from support.project import Project, on_this_computer

GRID, PROMPTS, REPEATS = (8, 32), 128, 3  # three repeats are the peer's default
STUDY = {"models": [MODEL], "gpus": 1, "workload": {"input_len": 128, "output_len": 64}}
STUDY |= {"concurrency": list(GRID), "num_prompts": PROMPTS, "repeats": REPEATS}
PEER_SETS = ("--max-concurrency", "--save-result", "--result-dir", "--result-filename", "--percentile-metrics")


def run_peer(project: Project, provenance: dict[str, Any], port: int) -> None:
    server, (program, _, _, *given) = provenance["server_command"], provenance["client_command"]
    client = flags.parse(given) | dict.fromkeys(PEER_SETS) | {"--base-url": [f"http://127.0.0.1:{port + 1}"]}
    grid = project.write("grid.json", "[" + ",".join(f'{{"max_concurrency": {c}}}' for c in GRID) + "]")
    out = project.folder / "peer"
    command = [server[0], "bench", "sweep", "serve", "--serve-cmd", shlex.join(server), "--bench-params", str(grid)]
    command += ["--bench-cmd", shlex.join([program, "bench", "serve", *flags.words(client)]), "--output-dir", str(out)]
    env = os.environ | provenance["server_env"] | {"PATH": f"{Path(server[0]).parent}:{os.environ['PATH']}"}
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    if len(list(out.rglob("run=*.json"))) != len(GRID) * REPEATS:
        raise SystemExit(f"The peer did not finish its runs:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")


def one_round(client: str) -> tuple[float, float]:
    """Seconds for rentbench and for the peer."""
    with workspace() as project, on_this_computer(project) as port:
        project.write("study.yml", STUDY | {"client": client})
        project.playbook("playbooks/provision.yml")
        project.playbook("playbooks/stop.yml")
        ours = seconds(project.run)
        record, *_ = project.records().values()
        theirs = seconds(lambda: run_peer(project, record["provenance"], port))
        run_s = statistics.mean(result["duration"] for result in project.records("client.json").values())
    print(f"{client}: {ours:.0f} s against {theirs:.0f} s, with runs of {run_s:.1f} s", flush=True)
    return ours, theirs


def main(count: int) -> None:
    rounds = [{client: one_round(client) for client in ("rust", "python")} for _ in range(count)]
    for our_client, their_client in (("rust", "python"), ("rust", "rust"), ("python", "python")):
        pairs = [(one[our_client][0], one[their_client][1]) for one in rounds]
        ours, theirs = map(statistics.median, zip(*pairs, strict=True))
        ratios = sorted(mine / peer for mine, peer in pairs)
        print(
            f"{our_client} against {their_client}: {ours:.0f} s and {theirs:.0f} s,"
            f" ratio {statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 3)
