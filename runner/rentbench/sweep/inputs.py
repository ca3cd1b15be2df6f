"""What a results folder keeps so that its sweep can be repeated: the study and the command line, without secrets."""

import contextlib
import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel

from ..plugins.plugin_utils import secrets
from ..plugins.plugin_utils.config import documents, yaml_text
from ..plugins.plugin_utils.config.estimates import Estimates
from ..plugins.plugin_utils.errors import InputError
from ..plugins.plugin_utils.files import read_text, write_text
from ..plugins.plugin_utils.text import one_line

FOLDER, COMMANDS = "inputs", "commands.txt"
_HEADER = """\
# The commands that measured this folder, without their secrets. Run one again to resume.
#
# To measure it all anew, run each from the same working folder with --out and a new folder. If the study has changed
# since, name its copy that is beside this file. Put the secrets back where it has ***. Inventories, traffic files and
# on_finish are not kept here.
"""
_PRIVATE = "on_finish"  # a shell command, which can hold a provider's key in any form


class _Estimated(BaseModel):
    """A study's copy is no valid study where its secrets are masked."""

    estimates: Estimates | None = None


def keep(results: Path, study: Path, command: Sequence[str]) -> None:
    """Store a copy of the study, and add the command to those that the folder lists."""
    copy = results / FOLDER / f"{study.stem}.yml"
    if copy.resolve() != study.resolve():
        written = yaml_text.construct(yaml_text.compose(read_text(study)))
        shift = Path(os.path.relpath(study.parent.resolve(), copy.parent.resolve()))
        write_text(copy, yaml.safe_dump(secrets.hide_in(portable(written, shift)), sort_keys=False))
    line = one_line(shlex.join(secrets.hide_in(list(command))))
    lines = dict.fromkeys([*commands(results), line])
    write_text(results / FOLDER / COMMANDS, _HEADER + "".join(f"{line}\n" for line in lines))


def commands(results: Path) -> list[str]:
    path = results / FOLDER / COMMANDS
    lines = read_text(path).splitlines() if path.is_file() else []
    return [line for line in lines if line.strip() and not line.startswith("#")]


def estimates(results: Path) -> list[Estimates]:
    """Return the estimates that `rentbench shortlist` left in the folder's studies. A report can do without them."""
    found: list[Estimates] = []
    for copy in sorted((results / FOLDER).glob("*.yml")):
        with contextlib.suppress(InputError):
            found += filter(None, [documents.load(copy, _Estimated).estimates])
    return found


def portable(settings: Any, shift: Path) -> Any:
    """Return a study's settings with `shift` before each relative path, for a file in another folder."""
    if isinstance(settings, list):
        return [portable(item, shift) for item in settings]
    if not isinstance(settings, dict):
        return settings
    kept = {name: portable(value, shift) for name, value in settings.items() if name != _PRIVATE}
    for owner, name in ((kept.get("workload"), "path"), (kept, "perplexity_text")):
        if isinstance(owner, dict) and isinstance(owner.get(name), str) and not owner[name].startswith("~"):
            owner[name] = os.path.normpath(shift / owner[name])
    return kept
