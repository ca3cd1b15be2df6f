"""FlashInfer's prebuilt kernels, by `vllm download-kernels`."""

DOCUMENTATION = r"""
module: kernels
short_description: Add FlashInfer's prebuilt kernels to an environment that has vLLM
description:
  - The kernels are wheels from flashinfer.ai. The user's own index and folders of wheels are searched too.
  - vLLM runs without them, so a failure is returned and does not fail the task. The first call makes three attempts.
    After a failure each later call makes one, since the host probably cannot reach the site.
options:
  prefix:
    description: The folder that holds the user's index and certificate settings.
    type: path
    required: true
  venv:
    description: vLLM's environment.
    type: path
    required: true
  dest:
    description: A file that is made once the kernels are installed. If it is there, nothing is done.
    type: path
    required: true
"""

EXAMPLES = r"""
- name: Fetch the prebuilt kernels
  rentbench.gpu.kernels:
    prefix: ~/.rentbench
    venv: ~/.rentbench/vllm/0.35.0
    dest: ~/.rentbench/vllm/0.35.0/.kernels
"""

RETURN = r"""
error:
  description: The lines of the last attempt's output that say why it failed.
  returned: when every attempt failed
  type: str
"""

import re
import subprocess
import tempfile
import time
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import environment
from ..module_utils.locks import locked

FIRST_ATTEMPTS = 3
PAUSE_S = 5
LIMIT_S = 1800
_TIMED_OUT = 124


def _environment(prefix: Path, scratch: str) -> dict[str, str]:
    """FlashInfer names its own index on the command line of pip or uv, so the user's must become an extra one."""
    env = environment.load(prefix)
    env.pop("UV_DEFAULT_INDEX", None)
    extra = f"{env.pop('PIP_INDEX_URL', '')} {env.get('PIP_EXTRA_INDEX_URL', '')}".strip()
    if extra:
        env |= {"PIP_EXTRA_INDEX_URL": extra, "UV_EXTRA_INDEX_URL": extra, "UV_INDEX_STRATEGY": "unsafe-first-match"}
    return env | {
        "FLASHINFER_WORKSPACE_BASE": str(prefix / "cache/flashinfer"),
        # The wheels take gigabytes, and /tmp can be small or in memory.
        "TMPDIR": scratch,
        "PIP_CACHE_DIR": scratch,
        "UV_CACHE_DIR": scratch,
        # With pip's defaults, a firewall that drops packets costs 90 s for each wheel.
        "PIP_RETRIES": "1",
        "PIP_TIMEOUT": "10",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    }


def _cause(output: str) -> str:
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    relevant = [line for line in lines if re.search(r"error|could not", line, re.IGNORECASE)] or lines[-1:]
    return "\n".join(line[:400] for line in list(dict.fromkeys(relevant))[-4:])


def download(prefix: Path, venv: Path, attempts: int) -> str | None:
    """Returns the reason for a failure, or None."""
    with tempfile.TemporaryDirectory(dir=prefix, prefix=".kernels-") as scratch:
        for attempt in range(attempts):
            time.sleep(attempt * PAUSE_S)
            done = subprocess.run(
                ["timeout", str(LIMIT_S), venv / "bin/vllm", "download-kernels"],  # which stops pip too
                env=_environment(prefix, scratch),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
                check=False,
            )
            if done.returncode == 0:
                return None
            if done.returncode == _TIMED_OUT:
                return f"It had not finished after {LIMIT_S // 60} minutes."
    return _cause(done.stdout) or f"It ended with status {done.returncode}."


def main() -> None:
    names = ("prefix", "venv", "dest")
    module = AnsibleModule({name: {"type": "path", "required": True} for name in names}, supports_check_mode=True)
    prefix, venv, dest = (Path(module.params[name]) for name in names)
    if module.check_mode:
        module.exit_json(changed=not dest.exists())
    failed_before = dest.with_name(f"{dest.name}-failed")
    try:
        # A download goes on when its connection drops, and the next attempt waits for it.
        with locked(prefix / "install.lock"):
            if dest.exists():
                module.exit_json(changed=False)
            error = download(prefix, venv, 1 if failed_before.exists() else FIRST_ATTEMPTS)
            (failed_before if error else dest).touch()
    except OSError as problem:
        error = str(problem)
    module.exit_json(**({"changed": False, "error": error} if error else {"changed": True}))


if __name__ == "__main__":
    main()
