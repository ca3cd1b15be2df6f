"""Make the first contact with a host. `plugins/modules/reach.py` documents it."""

import shlex
import subprocess
import uuid
from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils.protocol.reconnecting import RECONNECT_TIMEOUT_S, ssh_retries

# A host sees the processes of its containers, but not those of its own host or of that one's other containers, although
# all have one kernel and one boot id. The brackets keep this command from finding itself.
_SEES_FILE_OR_PROCESS = """
grep -qsF "$1" "$2" || grep -qs "rentbench[-]$3" /proc/[0-9]*/cmdline ||
{ grep -qs hidepid= /proc/mounts && sudo -n sh -c 'grep -qs "$0" /proc/[0-9]*/cmdline' "rentbench[-]$3"; }
""".replace("\n", " ")


class ActionModule(ActionBase):  # type: ignore[misc]
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        task_vars = task_vars or {}
        timeout_s = int(self._templar.template(task_vars.get("rentbench_reconnect_timeout_s", RECONNECT_TIMEOUT_S)))
        holds_results = self._holds_results(task_vars.get("rentbench_plan", {}))
        return {"changed": False, "ssh_retries": ssh_retries(timeout_s), "holds_results": holds_results}

    def _holds_results(self, planned: dict[str, Any]) -> bool:
        """Return whether the host sees this sweep's own file, or a process that is started here for the purpose."""
        if "sweep" not in planned:
            self._low_level_execute_command("true")
            return False
        mark = uuid.uuid4().hex
        words = ["sh", "-c", _SEES_FILE_OR_PROCESS, "sh", planned["sweep"], f"{planned['results']}/sweep.json", mark]
        with subprocess.Popen(["sh", "-c", "read line", f"rentbench-{mark}"], stdin=subprocess.PIPE):
            return bool(self._low_level_execute_command(shlex.join(words))["rc"] == 0)
