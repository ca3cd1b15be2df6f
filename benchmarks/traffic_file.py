"""The time and memory to read a million requests in each form, and to refuse a file past the limit."""

import gzip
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

ROWS, SPANS = 1_000_000, 100
FORMS = ("azure", "gateway", "mooncake", "prompts", "spans", "gzip", "parquet", "xlsx")
START = datetime(2026, 1, 1)
# What a sweep does with a file: plan with it, and take the sample for a host.
SAMPLE = """import sys, pathlib
from rentbench.plugins.plugin_utils.records.workload import Workload
from rentbench.plugins.plugin_utils.config.traffic import workloads
workloads.pool(workloads.read(Workload(kind="file", path=sys.argv[1]), pathlib.Path(), 131072).source)"""
CONVERT = """import sys, pandas
table = pandas.read_csv(sys.argv[1], parse_dates=["TIMESTAMP"])
with open(sys.argv[1], "wb") as file:
    table.to_parquet(file) if sys.argv[2] == "parquet" else table.to_excel(file, index=False, engine="xlsxwriter")"""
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


def spans(row: int) -> str:
    """One line of OpenTelemetry's JSON, which holds several spans."""
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span(row + n) for n in range(SPANS)]}]}]})


def span(row: int) -> dict[str, object]:
    counts = {"input_tokens": draw.randint(1, 8000), "output_tokens": draw.randint(1, 500)}
    attributes = [{"key": f"gen_ai.usage.{key}", "value": {"intValue": str(n)}} for key, n in counts.items()]
    return {
        "spanId": f"{row:016x}",
        "startTimeUnixNano": str(1767225600 * 10**9 + row * 10**8),
        "attributes": attributes,
    }


def write(path: Path, form: str) -> None:
    """Write a million requests. gzip, Parquet and xlsx hold Azure's columns."""
    forms: dict[str, Callable[[int], str]] = {one.__name__: one for one in (gateway, mooncake, prompts, spans)}
    with gzip.open(path, "wt", 1) if form == "gzip" else path.open("w") as file:
        file.write("" if form in forms else "TIMESTAMP,ContextTokens,GeneratedTokens\n")
        file.writelines(forms.get(form, azure)(row) + "\n" for row in range(0, ROWS, SPANS if form == "spans" else 1))
    if form in ("parquet", "xlsx"):  # in a process of its own, whose memory the measured ones do not inherit
        subprocess.run([sys.executable, "-c", CONVERT, path, form], check=True)


def timed(name: str, *command: object, cache: str) -> None:
    started, env = time.perf_counter(), os.environ | {"XDG_STATE_HOME": cache}
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, env=env)
    _, status, usage = os.wait4(process.pid, 0)
    seconds, code = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
    print(f"{name}: {seconds:.1f} s, {usage.ru_maxrss / 1000:,.0f} MB, exit status {code}", flush=True)


def main() -> None:
    traffic = Path(sys.executable).with_name("rentbench"), "traffic"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "traffic")
        for name in sys.argv[1:] or FORMS:
            write(path, name)
            timed(f"{name}, {path.stat().st_size / 1e6:,.0f} MB, summary", *traffic, path, cache=folder)
            timed(f"{name}, plan and sample", sys.executable, "-c", SAMPLE, path, cache=folder)
        path.write_text("prompt_tokens,completion_tokens\n" + "1000,100\n" * (2 * ROWS + 1))
        timed("too many lines", *traffic, path, cache=folder)
        os.truncate(path, 2**30 + 1)
        timed("too many bytes", *traffic, path, cache=folder)


if __name__ == "__main__":
    main()
