"""Answer the team's other members, and stop this host's replicas as soon as any member is lost."""

import contextlib
import json
import os
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from ...module_utils import idle
from ...plugin_utils import secrets
from ...plugin_utils.files import is_locked, locked
from ...plugin_utils.protocol import wire
from ...plugin_utils.protocol.team import WATCHDOG_PORT, Team
from ..host import state
from ..host.home import Home
from ..host.supervisor import Supervisor
from ..measuring.host_samples import HostSample, HostSampler
from ..serving import replica_set
from ..team import contact, membership
from ..team.contact import Pulse
from ..team.member_evidence import MemberEvidence
from ..team.membership import Membership
from ..team.view import ask_others
from ..team.watch import Neighbours, OwnPart

INTERVAL_S = 1


def run(home: Home) -> None:
    joined = state.require(home, "team", Membership)
    team, own = joined.team, OwnPart(home, joined.team.me.host, joined.team.tag)
    threading.Thread(target=_server(team, _Answers(home, joined, own).by_kind).serve_forever).start()
    while not own.serving():
        time.sleep(INTERVAL_S)
    home.write("team-loss", {"reason": _until_lost(home, team, own)})
    replica_set.kill_replicas(home)


def _until_lost(home: Home, team: Team, own: OwnPart) -> str:
    """While the head measures, `on_idle` and any download must wait here as they do there."""
    neighbours, is_held = Neighbours(), False
    with contextlib.ExitStack() as held:
        while True:
            pulses = ask_others(team, lambda member: contact.ask(team, member, Pulse, 2 * INTERVAL_S))
            if found := [*neighbours.losses(pulses, time.monotonic()), *filter(None, [own.loss()])]:
                return "\n".join(dict.fromkeys(found))
            head = pulses.get(team.head.host)
            if head and head.measuring != is_held:
                held.close()
                is_held = head.measuring
                if is_held:
                    held.enter_context(locked(home.prefix / idle.BENCH_LOCK))
                    Supervisor(home).signal("download", "STOP")
                    held.callback(Supervisor(home).signal, "download", "CONT")
            time.sleep(INTERVAL_S)


class _Answers:
    def __init__(self, home: Home, joined: Membership, own: OwnPart) -> None:
        self._home, self._joined, self._own = home, joined, own
        self._sampler: HostSampler | None = None
        self._sampling = threading.Lock()
        self.by_kind: dict[type, Callable[[], object]] = {
            Pulse: self._pulse,
            HostSample: self._sample,
            MemberEvidence: self._evidence,
        }

    def _pulse(self) -> Pulse:
        home = self._home
        loss, measuring = membership.loss(home) or self._own.loss(), is_locked(home.prefix / idle.BENCH_LOCK)
        return Pulse(os.getpid(), loss, measuring, knows_link=bool(home.read("team-link").get("link")))

    def _sample(self) -> HostSample | None:
        with self._sampling:
            serving = None if self._sampler else self._own.serving()
            if serving:
                self._sampler = HostSampler(replica_set.used_gpus(serving.requested))
            return self._sampler.take(contact.TIMEOUT_S - 1) if self._sampler else None

    def _evidence(self) -> MemberEvidence | None:
        serving = self._own.serving()
        return MemberEvidence.gather(self._home, serving, self._joined.facts) if serving else None


def _server(team: Team, answers: dict[type, Callable[[], object]]) -> ThreadingTCPServer:
    by_path = {contact.path_of(team, kind): answer for kind, answer in answers.items()}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            is_member = self.client_address[0] in (member.address for member in team.others)
            answer = by_path[self.path]() if is_member and self.path in by_path else None
            if answer:
                self.send_response(200)
                self.end_headers()
                self.wfile.write(json.dumps(secrets.hide_in(wire.encode(answer))).encode())
            else:
                self.send_error(404)

        def log_message(self, format: str, *args: object) -> None:
            """There is a request each second."""

    ThreadingTCPServer.allow_reuse_address = ThreadingTCPServer.daemon_threads = True
    return ThreadingTCPServer((team.me.address, team.me.port + WATCHDOG_PORT), Handler)
