"""SkyPilot's own Python environment. Its pins do not resolve with rentbench's."""

import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from ..plugins.plugin_utils import secrets
from ..plugins.plugin_utils.config.catalogue import COLLECTION
from ..plugins.plugin_utils.errors import InputError
from ..plugins.plugin_utils.files import locked
from ..plugins.plugin_utils.records.keys import digest
from ..plugins.plugin_utils.user_folders import cache_folder

PINS = Path(__file__).with_name("skypilot.txt")


def python(say: Callable[[str], None] = print) -> Path:
    """Return the environment's Python. It is installed on first use."""
    folder = cache_folder() / f"skypilot-{digest(PINS.read_text(), sys.version, sys.base_prefix)}"
    with locked(folder.with_name(f"{folder.name}.lock")):
        if not (folder / "installed").exists():
            say(f"Installing SkyPilot in {folder}.")
            _install(folder)
            (folder / "installed").touch()
    return folder / "bin/python"


def _install(folder: Path) -> None:
    index = os.environ.get("PIP_INDEX_URL")  # which uv does not read
    environment = ({"UV_DEFAULT_INDEX": index} if index else {}) | dict(os.environ)
    # Most of its files are never imported, so none is compiled ahead.
    options = ["--quiet", f"--python={folder}", f"--requirements={PINS.name}"]
    for argv, cwd in (
        ([sys.executable, "-m", "venv", "--clear", "--without-pip", str(folder)], COLLECTION),
        ([sys.executable, "-m", "plugins.module_utils.index", str(folder)], COLLECTION),  # fetches uv
        ([str(folder / "bin/uv"), "pip", "install", *options], PINS.parent),
    ):
        done = subprocess.run(argv, cwd=cwd, env=environment, capture_output=True, errors="replace", check=False)
        if done.returncode:
            said = secrets.hide(done.stderr.strip()[-2000:], secrets.find([index]))
            raise InputError(f"SkyPilot could not be installed. Behind a mirror, set PIP_INDEX_URL.\n{said}")
