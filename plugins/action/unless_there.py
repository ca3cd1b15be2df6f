"""Run a module only if its `dest` is missing. Asking the shell takes a tenth of the time of sending the module."""

import shlex
from typing import Any

from ansible.plugins.action import ActionBase


class ActionModule(ActionBase):  # type: ignore[misc]
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        dest = str(self._task.args.get("dest", ""))
        if self._low_level_execute_command(f"test -e {shlex.quote(dest)}")["rc"] == 0:
            return {"changed": False}
        return dict(self._execute_module(task_vars=task_vars))
