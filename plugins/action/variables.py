"""Read a host's variables for the runner. Every command waits for this, so it does not import the planner."""

import shlex
from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils.config import variable_names


class ActionModule(ActionBase):  # type: ignore[misc]
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        given = task_vars or {}
        variables = {name: self._templar.template(given[name]) for name in variable_names.to_read(given)}
        variables[variable_names.ALL_HOSTS] = list(given["groups"]["all"])
        found = {"variables": variables, "ssh": self._ssh_arguments(), "local": self._is_local()}
        # They can hold secrets. This keeps them from -v, where no_log would keep them from the runner too.
        return {"changed": False, "_ansible_verbose_override": True} | found

    def _is_local(self) -> bool:
        return bool(self._connection.transport == "local")

    def _ssh_arguments(self) -> list[str] | None:
        """Return what Ansible gives OpenSSH for this host, from its variables and Ansible's configuration alike."""
        if self._connection.transport != "ssh":
            return None
        option = self._connection.get_option
        words = shlex.split(option("ssh_args") or "")
        words += [] if option("host_key_checking") else ["-o", "StrictHostKeyChecking=no"]
        for flag, name in (("-p", "port"), ("-l", "remote_user"), ("-i", "private_key_file")):
            words += [flag, str(option(name))] if option(name) else []
        words += shlex.split(f"{option('ssh_common_args') or ''} {option('ssh_extra_args') or ''}")
        return [*words, "--", str(option("host"))]
