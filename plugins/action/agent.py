"""Give the host's agent a command and follow it to its end. `plugins/modules/agent.py` documents it."""

import base64
import gzip
import json
import os
import shlex
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleActionFail, AnsibleConnectionFailure
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display
from pydantic import ValidationError

from ..module_utils import claim
from ..plugin_utils.config.traffic import workloads
from ..plugin_utils.errors import InputError
from ..plugin_utils.files import write_text
from ..plugin_utils.protocol import wire
from ..plugin_utils.protocol.messages import NEWS_FILE, REQUESTS, BenchRequest, Call, News, Reply, TrafficRequest
from ..plugin_utils.protocol.reconnecting import RECONNECT_TIMEOUT_S
from ..plugin_utils.records import copying, run_folder
from ..plugin_utils.records.progress import headline
from ..plugin_utils.records.results_folder import ResultsFolder
from ..plugin_utils.scheduling.sweep_state import SweepState
from ..plugin_utils.text import first_problem

NOT_INSTALLED = 99
ANOTHER_MACHINE = "HOST IDENTIFICATION HAS CHANGED"  # OpenSSH's words; no waiting brings the old one back
RETRY_S = 2
COPY_ATTEMPTS = 3


class ActionModule(ActionBase):  # type: ignore[misc]
    _supports_check_mode = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        _, args = self.validate_argument_spec(
            {
                "command": {"required": True, "choices": list(REQUESTS)},
                "request": {"type": "dict", "default": {}},
                "collect": {"type": "bool", "default": False},
            }
        )
        task_vars = task_vars or {}
        planned = task_vars.get("rentbench_plan", {})
        self._host, self._args, self._task_vars = task_vars["inventory_hostname"], args, task_vars
        self._have: dict[str, str] | None = None
        self._outcome: dict[str, bool] = {}
        self._results = ResultsFolder(Path(planned["results"])) if "results" in planned else None
        self._patience = int(
            self._templar.template(task_vars.get("rentbench_reconnect_timeout_s", RECONNECT_TIMEOUT_S))
        )
        self._prefix = task_vars.get("rentbench_probe", {}).get("prefix") or self._unprobed_prefix(task_vars)
        sweep = {"sweep": planned["sweep"], "results": planned["results"]} if self._results else {}
        try:
            request = wire.decode(REQUESTS[args["command"]], args["request"] | sweep | {"host": self._host})
        except ValidationError as error:
            raise AnsibleActionFail(f"The request to {args['command']} is wrong. {first_problem(error)}") from None
        if self._connection.has_option("reconnection_retries"):
            self._connection.set_option("reconnection_retries", 0)  # this action retries sooner, and says so
        try:
            return self._follow(request)
        except AnsibleConnectionFailure:
            if self._results:
                SweepState(self._results.folder).leave(self._host)  # no later task runs for an unreachable host
            raise
        except InputError as error:
            raise AnsibleActionFail(str(error)) from None
        except OSError as error:
            raise AnsibleActionFail(
                f"Results cannot be saved here: {error}. They are safe on the host. Fix that, and run again."
            ) from None

    def _unprobed_prefix(self, task_vars: dict[str, Any]) -> str:
        """So that stopping needs no probe, which a hung GPU would hold up."""
        prefix = str(self._templar.template(task_vars.get("rentbench_prefix", "~/.rentbench")))
        return str(self._remote_expand_user(prefix if prefix.startswith(("/", "~")) else f"~/{prefix}"))

    def _follow(self, request: Call) -> dict[str, Any]:
        changed, playbook = False, os.getppid()
        is_log = self._args["command"] == "logs"  # whose lines all stay, even where they repeat
        if self._results and self._args["collect"]:
            self._have = {folder.name: copying.digest(folder) for folder in self._results.record_folders()}
        refusal = self._hand_over_traffic(request)
        while os.getppid() == playbook:  # a worker outlives a playbook that was killed
            reply = refusal or self._ask(self._args["command"], request)
            self._keep_records(reply, request)
            if reply.error is not None:
                return {"failed": True, "msg": reply.error + self._keep_logs(reply), **reply.result, **self._outcome}
            if reply.progress != request.seen or reply.done or is_log:
                self._say(reply.progress, ongoing=not reply.done and not is_log)
            changed |= reply.changed
            if reply.done:
                return {"changed": changed, **reply.result, **self._outcome}
            self._require_team()
            request = replace(request, seen=reply.progress, result=reply.result)
        raise SystemExit(1)

    def _require_team(self) -> None:
        """No download or start goes on for a team that has failed. During runs, the members watch each other."""
        booking = self._templar.template(self._task_vars.get("rentbench_job", {})).get("booking")
        if booking and self._results and self._args["command"] in ("download", "link", "serve"):
            SweepState(self._results.folder).booking(booking)

    def _hand_over_traffic(self, request: Call) -> Reply | None:
        """Returns a failure, if any. Prompts are read here, so they are in no variable that Ansible could log."""
        if not (isinstance(request, BenchRequest) and request.job.traffic):
            return None
        offer = TrafficRequest(request.job.traffic, host=request.host, sweep=request.sweep, results=request.results)
        reply = self._ask("traffic", offer)
        if reply.error is None and not reply.result["present"]:
            packed = gzip.compress(workloads.pool(offer.source).model_dump_json(exclude_defaults=True).encode(), 1)
            reply = self._ask("traffic", replace(offer, packed=base64.b64encode(packed).decode()))
        return reply if reply.error is not None else None

    def _ask(self, name: str, request: Call) -> Reply:
        ran, self._outcome = self._send(name, request), {}
        try:
            reply = wire.decode(Reply, json.loads(ran["stdout"].splitlines()[-1]))  # a login script may print before it
            self._outcome = {"collected": self._have is not None}
        except (ValueError, IndexError):
            reply = Reply(
                error=f"The agent ended with status {ran['rc']}, and no whole reply:\n{ran['stderr'][-2000:]}"
            )
        if ran["rc"] == NOT_INSTALLED:
            reply = self._not_installed(name)
        agent_failed = ran["rc"] == NOT_INSTALLED or (reply.error is not None and not reply.result.get("in_use"))
        return self._release(request, reply) if name == "stop" and agent_failed else reply

    def _send(self, name: str, request: Call) -> dict[str, Any]:
        """The request goes through stdin, so none of it is on a command line."""
        prefix = shlex.quote(self._prefix)
        agent = f"{prefix}/tools/bin/python {prefix}/agent.pyz {shlex.quote(name)}"
        command = f"test -e {prefix}/agent.pyz -a -e {prefix}/tools/bin/python || exit {NOT_INSTALLED}; {agent}"
        someone_waits = name in ("logs", "stop") and request.seen is None and not request.sweep
        lost_at = None
        while True:
            try:
                sent = json.dumps(wire.encode(replace(request, now=time.time(), have=self._have)))
                return dict(self._low_level_execute_command(command, in_data=sent.encode()))
            except AnsibleConnectionFailure as failure:
                if someone_waits or ANOTHER_MACHINE in str(failure):
                    raise
                if lost_at is None:
                    lost_at = time.monotonic()
                    self._say(f"the connection is lost; the host keeps working; retrying for {self._patience} s")
                if time.monotonic() - lost_at > self._patience:
                    raise
                time.sleep(RETRY_S)

    def _not_installed(self, name: str) -> Reply:
        if name in ("logs", "stop"):
            return Reply(progress="rentbench is not installed here")
        return Reply(
            error=f"rentbench is not installed in {self._prefix}. Run the playbook provision.yml first. If that was"
            " done, the provider has replaced the machine or its disk: run the sweep again to resume.",
            result={"not_installed": True},
        )

    def _release(self, request: Call, reply: Reply) -> Reply:
        """Finish a stop whose agent is missing or has failed."""
        if self._exists(claim.FILE):
            arguments = {"prefix": self._prefix, "sweep": request.sweep, "host": self._host, "state": "released"}
            released = self._execute_module("rentbench.gpu.claim", arguments, task_vars=self._task_vars)
            if released.get("failed"):
                self._outcome = {}
                return replace(reply, error=released["msg"], result={"in_use": released.get("in_use", False)})
        if request.sweep and not self._outcome:
            self._outcome = {"collected": not self._exists(f"runs/{request.sweep}")}
        return reply

    def _exists(self, path: str) -> bool:
        return bool(self._low_level_execute_command(f"test -e {shlex.quote(f'{self._prefix}/{path}')}")["rc"] != 1)

    def _keep_records(self, reply: Reply, request: Call) -> None:
        """Records are copied back as they appear, since a rented machine can vanish."""
        for attempt in range(COPY_ATTEMPTS):
            if attempt:
                reply = self._ask("collect", request)
            damaged = [name for name in reply.records if not self._keep_record(reply, name)]
            if not damaged:
                return
        raise InputError(
            f"The record {damaged[0]} arrived damaged {COPY_ATTEMPTS} times. It is safe on the host."
            " Check the connection and this computer's disk, and run again."
        )

    def _keep_record(self, reply: Reply, name: str) -> bool:
        assert self._results and self._have is not None
        folder = copying.keep(self._results.runs, name, reply.records[name], reply.digests[name])
        if folder:
            self._have[folder.name] = copying.digest(folder)
            self._say(_headline(folder))
        return bool(folder)

    def _keep_logs(self, reply: Reply) -> str:
        """Returns a sentence that says where."""
        if not (self._results and reply.logs):
            return ""
        folder = self._results.host_folder(self._host) / "logs" / time.strftime("%Y%m%d-%H%M%S")
        for name, text in reply.logs.items():
            write_text(folder / Path(name).name, text)
        return f"\nThe host's logs are in {folder}"

    def _say(self, text: str, *, ongoing: bool = False) -> None:
        """As text for whoever watches Ansible, and as data for the runner."""
        for line in text.splitlines():
            Display().display(f"[{self._host}] {line}{' ...' if ongoing else ''}")
            if path := os.environ.get(NEWS_FILE):
                with Path(path).open("a", encoding="utf-8") as news:
                    print(json.dumps(asdict(News(self._host, line, ongoing))), file=news)


def _headline(folder: Path) -> str:
    try:
        run = run_folder.read(folder)
    except InputError as error:
        return f"The record {folder} cannot be read, on the host either. {error}"
    return headline(run)
