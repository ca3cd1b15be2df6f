"""Read group_vars/ and host_vars/ at the top of the collection, and then in the working folder.

Ansible looks for them only beside the inventory and beside the playbook that holds the play, which is always in
playbooks/, even when another playbook imports it. This plugin gives these two places the precedence of that folder.
"""

import stat
from pathlib import Path
from typing import Any

from ansible import context
from ansible.errors import AnsibleError
from ansible.plugins.vars import host_group_vars
from ansible.utils.vars import combine_vars

PLAYBOOKS = Path(__file__).resolve().parents[1]


class VarsModule(host_group_vars.VarsModule):  # type: ignore[misc]
    REQUIRES_ENABLED = False

    def get_vars(self, loader: Any, path: str, entities: Any, cache: bool = True) -> dict[str, Any]:
        found: dict[str, Any] = {}
        if Path(path).resolve() == PLAYBOOKS:
            for folder in dict.fromkeys((PLAYBOOKS.parent, Path.cwd())):
                _require_trusted(folder)
                found = combine_vars(found, super().get_vars(loader, str(folder), entities, cache))
        return found


def _require_trusted(folder: Path) -> None:
    """A variable can run commands, so do not take one from a folder such as /tmp unless the user named that folder."""
    if folder == PLAYBOOKS.parent or not folder.stat().st_mode & stat.S_IWOTH:
        return
    inventories = [Path(source).resolve() for source in context.CLIARGS.get("inventory") or ()]
    if folder in (path if path.is_dir() else path.parent for path in inventories):
        return
    variables = next(filter(Path.is_dir, (folder / "group_vars", folder / "host_vars")), None)
    if variables:
        raise AnsibleError(
            f"{variables} is not read, because anyone can write to {folder}."
            " Run `chmod o-w` on that folder, move the variables beside the inventory, or work in another folder."
        )
