"""Send the module `venv` only to a host that lacks the environment. `plugins/modules/venv.py` documents it.

Asking the shell takes a tenth of the time of sending a module.
"""

import shlex
from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils.records.keys import digest

_SITE_PACKAGES_IF_FINISHED = (
    'cd {path} && test -e bin/python && grep -qxF {stamp} .finished && ls -d "$PWD"/lib/python*/site-packages'
)


class ActionModule(ActionBase):  # type: ignore[misc]
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        args = dict(self._task.args)
        # The environment is relocatable, so its place is no part of what it was made from.
        stamp = digest({name: value for name, value in args.items() if name not in ("prefix", "path")})
        question = _SITE_PACKAGES_IF_FINISHED.format(path=shlex.quote(args.get("path", "")), stamp=stamp)
        found = self._low_level_execute_command(question)
        if found["rc"] == 0:
            return {"changed": False, "site_packages": found["stdout_lines"][-1]}  # a login script may print before it
        try:
            return dict(self._execute_module(module_args=args | {"stamp": stamp}, task_vars=task_vars))
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)
