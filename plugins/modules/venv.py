"""A Python environment made by uv."""

DOCUMENTATION = r"""
module: venv
short_description: Create a Python environment with the given packages, using a pinned uv
description:
  - Fetches uv itself, so the host needs neither pip nor root. An environment that was finished from the same
    inputs is left alone; any other is replaced, once the new one is complete.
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
    description: The oldest acceptable Python. Where the host has no released one, uv downloads one.
    type: str
    default: "3.11"
  fallback_args:
    description: More arguments for a second attempt, if the first one fails.
    type: list
    elements: str
    default: []
  stamp:
    description: A digest of the other options, which the action sets.
    type: str
"""

EXAMPLES = r"""
- name: Install vLLM
  rentbench.gpu.venv:
    prefix: ~/.rentbench
    path: ~/.rentbench/vllm/0.35.0
    requirements: [vllm==0.35.0]
"""

RETURN = r"""
site_packages:
  description: The environment's folder of packages.
  returned: when the environment exists
  type: str
"""

import os
import platform
import shutil
import subprocess
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import cgroups, debs, engine_account, environment, idle, index, python
from ..module_utils.locks import locked

TIMEOUT_S = 3600
CORES_TO_COMPILE = 8
_CHECK_THE_HOST = "Check the host's network and disk. Behind a mirror, set PIP_INDEX_URL."
_NO_PYTHON = (
    f"The host has no released Python {python.SUPPORTED[0]} to {python.SUPPORTED[-1]} with its headers, and uv could"
    " not download one. Set UV_PYTHON_INSTALL_MIRROR, or install Python 3.12 with its headers: python3.12-dev from the"
    " deadsnakes PPA, or conda-forge's, named in ansible_python_interpreter. Ubuntu 22.04's own python3.11 is"
    " unsuitable, since it is a release candidate."
)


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


def _create(prefix: Path, path: Path, chosen: python.Python) -> None:
    which = [chosen.path] if chosen.path else [chosen.version, "--python-preference=only-managed"]
    done = _uv(prefix, "venv", "--relocatable", "--no-project", str(path), "--python", *which)
    if done.returncode:
        raise InstallError(done.stderr + (_CHECK_THE_HOST if chosen.path else _NO_PYTHON))


def _explain(stderr: str, chosen: python.Python) -> str:
    conflict = (
        f"No set of versions fits Python {chosen.version} on {platform.machine()}: two requirements conflict, or the"
        " package index does not offer one of them. Choose another version, or an index that has what is named above."
    )
    return stderr[-3000:] + (conflict if "No solution found" in stderr else _CHECK_THE_HOST)


def compiles_ahead() -> bool:
    """Most files are never imported, so with few cores it is quicker to let Python compile those that are."""
    quota = cgroups.cpu_quota()
    cores = min(len(os.sched_getaffinity(0)), quota.cores if quota else CORES_TO_COMPILE)
    return cores >= CORES_TO_COMPILE or bool(os.environ.get("PYTHONDONTWRITEBYTECODE"))


def _fill(prefix: Path, path: Path, chosen: python.Python, params: dict[str, Any]) -> None:
    arguments = ["pip", "install", "--python", str(path)]
    if compiles_ahead():
        arguments.append("--compile-bytecode")
    else:
        (path / engine_account.UNCOMPILED).touch()
    for kind in ("requirements", "constraints", "excludes"):
        if params[kind]:
            path.with_name(kind).write_text("\n".join(params[kind]))
            arguments += [f"--{kind}", path.with_name(kind).as_uri()]  # uv would split a path at its spaces
    failures = []
    for attempt in (arguments, arguments + params["fallback_args"]) if params["fallback_args"] else (arguments,):
        done = _uv(prefix, *attempt)
        if not done.returncode:
            return
        failures.append(_explain(done.stderr, chosen))
    raise InstallError(f"\nA second attempt, with {' '.join(params['fallback_args'])}, failed too: ".join(failures))


def install(prefix: Path, path: Path, params: dict[str, Any]) -> None:
    """The new environment is built beside the old one, and takes its place only when it is complete."""
    if any(path.glob("*")) and not (path / "pyvenv.cfg").exists():
        raise InstallError("It holds something other than a Python environment. Move that away.")
    chosen, work = python.choose(params["python"]), path.with_name(f".{path.name}.work")
    shutil.rmtree(work, ignore_errors=True)  # left by an installation that was killed
    work.mkdir(parents=True)
    try:
        _create(prefix, work / "new", chosen)
        _fill(prefix, work / "new", chosen, params)
        if path.exists():
            shutil.move(path, work / "old")  # a folder from a container's image cannot be renamed
        (work / "new").rename(path)
    finally:
        shutil.rmtree(work, ignore_errors=True)


def main() -> None:
    lines = {"type": "list", "elements": "str"}
    module = AnsibleModule(
        argument_spec={
            "prefix": {"type": "path", "required": True},
            "path": {"type": "path", "required": True},
            "requirements": {**lines, "required": True},
            "constraints": {**lines, "default": []},
            "excludes": {**lines, "default": []},
            "python": {"type": "str", "default": python.SUPPORTED[0]},
            "fallback_args": {**lines, "default": []},
            "stamp": {"type": "str"},
        },
        supports_check_mode=True,
    )
    prefix, path = Path(module.params["prefix"]), Path(module.params["path"])
    stamp, inputs = path / ".finished", module.params["stamp"]

    def finished() -> bool:
        return stamp.exists() and stamp.read_text() == inputs and (path / "bin/python").exists()

    changed = not finished()
    if changed and not module.check_mode:
        try:
            # An installation goes on when its connection drops, and the next attempt waits for it.
            with locked(prefix / idle.INSTALL_LOCK):
                if not finished():
                    install(prefix, path, module.params)
                    stamp.write_text(inputs)
        except (InstallError, debs.FetchError, OSError, subprocess.TimeoutExpired) as error:
            module.fail_json(msg=f"{path} could not be installed: {error}")
    module.exit_json(changed=changed, site_packages=str(next(path.glob("lib/python*/site-packages"), path)))


if __name__ == "__main__":
    main()
