"""Make the first contact with a host. `plugins/modules/reach.py` documents it."""

import shlex
from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils.protocol.reconnecting import RECONNECT_TIMEOUT_S, ssh_retries


class ActionModule(ActionBase):  # type: ignore[misc]
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        task_vars = task_vars or {}
        timeout_s = int(self._templar.template(task_vars.get("rentbench_reconnect_timeout_s", RECONNECT_TIMEOUT_S)))
        planned = task_vars.get("rentbench_plan", {})
        question = ["false"]
        if "sweep" in planned:  # whatever the connection, the host then sees this sweep's own file
            question = ["grep", "-qsF", planned["sweep"], f"{planned['results']}/sweep.json"]
        holds_results = self._low_level_execute_command(shlex.join(question))["rc"] == 0
        return {"changed": False, "ssh_retries": ssh_retries(timeout_s), "holds_results": holds_results}
