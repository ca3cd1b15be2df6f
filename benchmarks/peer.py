"""`rentbench run` against `vllm bench sweep serve`, on one replica and the same model, grid, prompts and repeats.

vLLM is installed beforehand. The peer is given the server's and the client's command lines from rentbench's record.
"""

import functools
import os
import shlex
import statistics
import subprocess
from pathlib import Path
from typing import Any

from bench_kit import MODEL, seconds, workspace

from rentbench.core import flags
from support.project import Project, on_this_computer

GRID, PROMPTS, REPEATS = (8, 32), 128, 3  # three repeats are the peer's default
STUDY = {"models": [MODEL], "gpus": 1, "workload": {"input_len": 128, "output_len": 64}}
PEER_SETS = ("--max-concurrency", "--save-result", "--result-dir", "--result-filename", "--percentile-metrics")


def run_peer(project: Project, provenance: dict[str, Any], port: int) -> None:
    server, (program, _, _, *given) = provenance["server_command"], provenance["client_command"]
    client = flags.parse(given) | dict.fromkeys(PEER_SETS) | {"--base-url": [f"http://127.0.0.1:{port + 1}"]}
    grid = project.write("grid.json", "[" + ",".join(f'{{"max_concurrency": {c}}}' for c in GRID) + "]")
    out = project.folder / f"peer-{provenance['client']}"
    command = [server[0], "bench", "sweep", "serve", "--serve-cmd", shlex.join(server), "--bench-params", str(grid)]
    command += ["--bench-cmd", shlex.join([program, "bench", "serve", *flags.words(client)]), "--output-dir", str(out)]
    env = os.environ | provenance["server_env"] | {"PATH": f"{Path(server[0]).parent}:{os.environ['PATH']}"}
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    if len(list(out.rglob("run=*.json"))) != len(GRID) * REPEATS:
        raise SystemExit(f"The peer did not finish its runs:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")


def main() -> None:
    ours, theirs = {}, {}
    with workspace() as project, on_this_computer(project) as port:
        for client in ("rust", "python"):
            project.write(
                "study.yml",
                STUDY | {"concurrency": list(GRID), "num_prompts": PROMPTS, "repeats": REPEATS, "client": client},
            )
            project.playbook("playbooks/provision.yml")
            project.playbook("playbooks/stop.yml")
            ours[client] = seconds(project.run)
            record = next(one for one in project.records().values() if one["provenance"]["client"] == client)
            theirs[client] = seconds(functools.partial(run_peer, project, record["provenance"], port))
            print(
                f"{client}: {ours[client]:.0f} s against {theirs[client]:.0f} s, {ours[client] / theirs[client]:.2f}",
                flush=True,
            )
        lengths = [client["duration"] for client in project.records("client.json").values()]
    print(f"each at its defaults: ratio {ours['rust'] / theirs['python']:.2f}")
    print(f"a run lasts {min(lengths):.1f} to {max(lengths):.1f} s, {statistics.mean(lengths):.1f} s on average")


if __name__ == "__main__":
    main()
