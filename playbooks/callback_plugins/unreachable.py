"""Tell a sweep's other hosts of one that Ansible has given up. No task runs for it, and a team would wait for ever."""

from pathlib import Path
from typing import Any

from ansible.plugins.callback import CallbackBase


class CallbackModule(CallbackBase):  # type: ignore[misc]
    CALLBACK_VERSION = 2.0
    CALLBACK_NAME = "rentbench_unreachable"
    CALLBACK_NEEDS_ENABLED = False

    def __init__(self) -> None:
        super().__init__()
        self._folders: dict[str, Path] = {}

    def v2_runner_on_ok(self, result: Any) -> None:
        if result.task.action == "rentbench.gpu.plan" and "sweep" in result.result:
            self._folders[result.host.name] = Path(result.result["results"])

    def v2_runner_on_unreachable(self, result: Any) -> None:
        from ansible_collections.rentbench.gpu.plugins.plugin_utils.scheduling.sweep_state import SweepState

        if folder := self._folders.get(result.host.name):
            SweepState(folder).leave(result.host.name)
