"""The time and memory to read a million requests in each form, and to refuse a file past the limit."""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path

ROWS = 1_000_000
START = datetime(2026, 1, 1)
# What a sweep does with a file: plan with it, and take the sample for a host.
SAMPLE = """import sys, pathlib
from rentbench.plugins.plugin_utils.records.workload import Workload
from rentbench.plugins.plugin_utils.config.traffic import workloads
workloads.pool(workloads.read(Workload(kind="file", path=sys.argv[1]), pathlib.Path(), 131072).source)"""
draw = random.Random(0)


def azure(row: int) -> str:
    return (
        f"{START + timedelta(seconds=row / 7.3):%Y-%m-%d %H:%M:%S.%f}0,{draw.randint(1, 8000)},{draw.randint(1, 500)}"
    )


def gateway(row: int) -> str:
    usage = {"prompt_tokens": draw.randint(1, 8000), "completion_tokens": draw.randint(1, 500)}
    return json.dumps({"id": f"req-{row}", "created": 1767225600 + row // 7, "model": "acme/one", "usage": usage})


def mooncake(row: int) -> str:
    """With the mean prompt of its conversation trace, which has 27 hashes."""
    length = draw.randint(900, 26500)
    hashes = [0, *range(60 * (row // 2) + 1, 60 * (row // 2) + -(-length // 512))]
    return json.dumps({"timestamp": 300 * row, "input_length": length, "output_length": 350, "hash_ids": hashes})


def prompts(row: int) -> str:
    return json.dumps({"prompt": f"Question {row}: " + "why? " * draw.randint(5, 60), "output_tokens": 100})


def timed(name: str, *command: object, cache: str) -> None:
    started, env = time.perf_counter(), os.environ | {"XDG_STATE_HOME": cache}
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, env=env)
    _, status, usage = os.wait4(process.pid, 0)
    seconds, code = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
    print(f"{name}: {seconds:.1f} s, {usage.ru_maxrss / 1000:,.0f} MB, exit status {code}", flush=True)


def main() -> None:
    forms: dict[str, Callable[[int], str]] = {form.__name__: form for form in (azure, gateway, mooncake, prompts)}
    traffic = Path(sys.executable).with_name("rentbench"), "traffic"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "traffic")
        for name in sys.argv[1:] or forms:
            with path.open("w") as file:
                file.write("TIMESTAMP,ContextTokens,GeneratedTokens\n" if name == "azure" else "")
                file.writelines(forms[name](row) + "\n" for row in range(ROWS))
            timed(f"{name}, {path.stat().st_size / 1e6:,.0f} MB, summary", *traffic, path, cache=folder)
            timed(f"{name}, plan and sample", sys.executable, "-c", SAMPLE, path, cache=folder)
        path.write_text("prompt_tokens,completion_tokens\n" + "1000,100\n" * (2 * ROWS + 1))
        timed("too many lines", *traffic, path, cache=folder)
        os.truncate(path, 2**30 + 1)
        timed("too many bytes", *traffic, path, cache=folder)


if __name__ == "__main__":
    main()
