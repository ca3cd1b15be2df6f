"""The runner's handle on one host: it plays playbooks there, and keeps what they reveal."""

import os
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..control.inventory import Host
from ..control.playbooks import Event, Playbooks, PlayResult
from ..plugins.plugin_utils import secrets
from ..plugins.plugin_utils.scheduling.host_plan import HostPlan
from . import heartbeat
from .ending import RESULTS_ON_HOST, HostState
from .meter import Meter
from .narrator import Narrator
from .screen import Screen


class HostFailedError(Exception):
    """Nothing more can be measured on this host."""


class HostHandle:
    def __init__(
        self,
        host: Host,
        plan: HostPlan,
        playbooks: Playbooks,
        meter: Meter,
        screen: Screen,
        interrupted: threading.Event,
    ) -> None:
        self.host, self.meter, self.state, self.machine = host, meter, HostState(), plan.machine
        self.variables: dict[str, Any] = host.overrides | {"rentbench_owner": os.getpid()}
        self.variables["__runner_shapes"] = plan.known_shapes
        self._interrupted, self._closed = interrupted, threading.Event()
        self._plan, self._playbooks, self._screen = plan, playbooks, screen
        settings = [job.settings.model_dump() for cell in plan.cells for job in cell.jobs]
        self.secrets = secrets.find([plan.on_finish, plan.machine.variables.on_idle, settings])
        transcript, has_gpus = plan.results.host_folder(host.name) / "ansible.log", plan.machine.type.device != "cpu"
        self.narrator = Narrator(meter, screen, transcript, bool(playbooks.verbosity), has_gpus, self.secrets)

    def to(self, host: Host, plan: HostPlan) -> "HostHandle":
        """The handle on a rented machine, now that it has an address."""
        playbooks = replace(self._playbooks, inventories=host.inventories)
        return HostHandle(host, plan, playbooks, self.meter, self._screen, self._interrupted)

    def play(self, name: str, must_end: Callable[[], bool] = bool, **variables: object) -> PlayResult:
        def should_cancel() -> bool:
            return self._interrupted.is_set() or must_end()

        outcome = self._playbooks.run(name, self.variables | variables, self._hear, self.narrator.tell, should_cancel)
        self.state.lost = self.host.name in outcome.unreachable
        self.state.in_use = outcome.says(self.host.name, "in_use")
        if self.state.lost or self._interrupted.is_set():
            raise HostFailedError(outcome.failure(self.host.name))
        return outcome

    def answers(self) -> bool:
        """At the first attempt. Other hosts' threads ask this."""
        return not self._playbooks.run("reach", self.host.overrides | {"ansible_ssh_retries": 0}).unreachable

    def say(self, text: str, style: str = "") -> None:
        self._screen.say(self.meter, secrets.hide(text, self.secrets), style)

    def note_results_on_host(self) -> None:
        if not self.state.holds_results:
            self.state.holds_results, given = True, self._plan.machine.variables
            if self._plan.on_finish and not given.on_finish_saves_results:
                self.say(RESULTS_ON_HOST.format(command="on_finish"), "yellow")
            if given.on_idle and not given.on_idle_saves_results:
                self.say(RESULTS_ON_HOST.format(command="on_idle"), "yellow")

    def close(self) -> None:
        """The heartbeat ends."""
        self._closed.set()

    def _hear(self, event: Event) -> None:
        """The results of the tasks `reach` and `claim` cannot wait for the end of their playbook."""
        self.narrator.hear(event)
        result = event["event_data"]["res"] if event["event"] == "runner_on_ok" else {}
        if "ssh_retries" in result:
            self.state.was_ended = False
            self.variables["rentbench_contact"] = {"ssh_retries": result["ssh_retries"]}
        if result.get("holds_results"):
            self.note_results_on_host()
        self.state.claimed |= "armed" in result
        if result.get("armed") and not self.state.armed:
            self.state.armed, given = True, self._plan.machine.variables
            heartbeat.start(self.host.login, given.home_prefix, given.idle_timeout_s, self._closed, self.say)
