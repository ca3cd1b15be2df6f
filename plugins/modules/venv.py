"""A Python environment made by uv."""

DOCUMENTATION = r"""
module: venv
short_description: Have a Python environment with the given packages, made by a pinned uv
description:
  - Fetches uv itself, so the host needs neither pip nor root. An environment that was finished from the same
    inputs is left alone; any other is made anew.
options:
  prefix:
    description: The folder that holds uv, its cache and the user's index settings.
    type: path
    required: true
  path:
    description: The environment's folder.
    type: path
    required: true
  requirements:
    description: Lines of a requirements file.
    type: list
    elements: str
    required: true
  constraints:
    description: Lines of a constraints file.
    type: list
    elements: str
    default: []
  excludes:
    description: Dependencies to leave out.
    type: list
    elements: str
    default: []
  python:
    description: The oldest Python that will do. The host's own is preferred; failing that, uv downloads one.
    type: str
    default: "3.10"
  fallback_args:
    description: More arguments for a second attempt, should the first one fail.
    type: list
    elements: str
    default: []
"""

EXAMPLES = r"""
- name: Install vLLM
  rentbench.gpu.venv:
    prefix: ~/.rentbench
    path: ~/.rentbench/vllm/0.35.0
    requirements: [vllm==0.35.0]
    python: "3.11"
"""

RETURN = r"""
site_packages:
  description: The environment's folder of packages.
  returned: when the environment exists
  type: str
"""

import fcntl
import hashlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import debs, environment, index

TIMEOUT_S = 3600
NEWEST_PYTHON = "3.14"  # that vLLM supports


class InstallError(Exception):
    pass


def _uv(prefix: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    own = {"UV_CACHE_DIR": str(prefix / "cache/uv"), "UV_PYTHON_INSTALL_DIR": str(prefix / "python")}
    env = own | environment.load(prefix) | {"UV_NO_PROGRESS": "1", "NO_COLOR": "1"}
    program = prefix / "bin" / f"uv-{index.UV.version}"
    if not program.exists():
        index.fetch(index.UV, program, env, prefix / "cache")
    return subprocess.run(
        [program, *arguments], env=env, cwd=prefix, capture_output=True, text=True, timeout=TIMEOUT_S, check=False
    )


def _interpreter(prefix: Path, oldest: str) -> str:
    for python in ("/usr/bin/python3", sys.executable):
        found = _uv(prefix, "python", "find", "--no-project", "--show-version", python).stdout.strip().split(".")[:2]
        if len(found) == 2 and int(oldest.split(".")[1]) <= int(found[1]) <= int(NEWEST_PYTHON.split(".")[1]):
            return python
    return f">={oldest},<3.13"  # one that every dependency has wheels for


def install(prefix: Path, path: Path, params: dict[str, Any]) -> None:
    done = _uv(prefix, "venv", "--clear", "--no-project", "--python", _interpreter(prefix, params["python"]), str(path))
    if done.returncode:
        raise InstallError(f"{done.stderr}Install Python {params['python']} or later on the host.")
    with tempfile.TemporaryDirectory() as scratch:
        arguments = ["pip", "install", "--python", str(path), "--compile-bytecode"]
        for kind in ("requirements", "constraints", "excludes"):
            if params[kind]:
                Path(scratch, kind).write_text("\n".join(params[kind]))
                arguments += [f"--{kind}", f"{scratch}/{kind}"]
        done = _uv(prefix, *arguments)
        if done.returncode and params["fallback_args"]:
            done = _uv(prefix, *arguments, *params["fallback_args"])
    if done.returncode:
        raise InstallError(
            f"{done.stderr[-3000:]}Check the host's network and disk. Behind a mirror, set PIP_INDEX_URL."
        )


def main() -> None:
    lines = {"type": "list", "elements": "str"}
    module = AnsibleModule(
        argument_spec={
            "prefix": {"type": "path", "required": True},
            "path": {"type": "path", "required": True},
            "requirements": {**lines, "required": True},
            "constraints": {**lines, "default": []},
            "excludes": {**lines, "default": []},
            "python": {"type": "str", "default": "3.10"},
            "fallback_args": {**lines, "default": []},
        },
        supports_check_mode=True,
    )
    prefix, path = Path(module.params["prefix"]), Path(module.params["path"])
    stamp, inputs = path / ".finished", hashlib.sha256(json.dumps(module.params, sort_keys=True).encode()).hexdigest()

    def finished() -> bool:
        return stamp.exists() and stamp.read_text() == inputs and (path / "bin/python").exists()

    changed = not finished()
    if changed and not module.check_mode:
        try:
            # An installation goes on when its connection drops, and the next attempt waits for it.
            prefix.mkdir(parents=True, exist_ok=True)
            with (prefix / "install.lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not finished():
                    install(prefix, path, module.params)
                    stamp.write_text(inputs)
        except (InstallError, debs.FetchError, OSError, subprocess.TimeoutExpired) as error:
            module.fail_json(msg=f"{path} could not be installed: {error}")
    module.exit_json(changed=changed, site_packages=str(next(path.glob("lib/python*/site-packages"), path)))


if __name__ == "__main__":
    main()
