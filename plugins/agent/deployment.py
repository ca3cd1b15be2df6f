"""This host's replicas behind NGINX or the router, and those of its team, as a target to measure."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ..plugin_utils.protocol.messages import BenchRequest, Servers
from ..plugin_utils.records.keys import DEFAULT_ENGINE
from ..plugin_utils.records.record import Provenance
from .host import engine_cpu, engine_user, kv_folder, state
from .host.home import AgentError, Home, tail
from .host.supervisor import Supervisor
from .launchers.choice import launcher
from .measuring.target import Engine, Target
from .serving import evidence, replica_set, routing
from .serving.replica_set import Serving
from .serving.routing import Routed
from .team import membership
from .team.member_evidence import MemberEvidence
from .team.membership import LinkOutcome
from .team.view import TeamView


@dataclass(frozen=True)
class LocalEngine(Engine):
    """A replica on this host. Its metrics include the CPU time of its processes."""

    cpu: dict[str, engine_cpu.Busiest]

    def metrics(self, timeout: float = 5) -> dict[str, float] | None:
        cpu_s = {name: seconds for name, counter in self.cpu.items() if (seconds := counter.read()) is not None}
        told = super().metrics(timeout)
        return None if told is None else told | cpu_s


def _local(engine: Engine, pid: int | None) -> LocalEngine:
    cpu = engine_cpu.counters(pid, engine.profile) if pid else {}
    return LocalEngine(engine.url, engine.model, engine.profile, cpu)


@dataclass(frozen=True)
class OwnReplicas:
    """A `measurement.Deployment`."""

    home: Home
    serving: Serving
    request: BenchRequest

    @cached_property
    def _servers(self) -> Servers:
        return self.serving.servers

    @cached_property
    def routed(self) -> Routed | None:
        return routing.current(self.home)

    @cached_property
    def _team(self) -> TeamView | None:
        joined = membership.current(self.home) if self._servers.in_team else None
        return TeamView(self.home, joined.team) if joined else None

    @property
    def target(self) -> Target:
        servers, router = self._servers, self.routed and self.routed.router
        port = router.port if router else self.home.read("nginx")["port"]
        front = Engine(f"http://127.0.0.1:{port}", servers.model, servers.engine)
        engines = zip(replica_set.engines(servers), servers.replicas, self.serving.names, strict=True)
        pids = {name: pid for name in self.serving.names if (pid := self._server_process(name))}
        answering = [_local(engine, pids.get(name)) for engine, replica, name in engines if replica.part == "answers"]
        prefill = [replace(front, url=url) for url in router.prefill_urls] if router else []
        counting = replace(servers.engine, metrics=router.decisions) if router and router.decisions else None
        decisions = Engine(router.metrics_url, servers.model, counting) if router and counting else None
        return Target(front, servers.path, answering, prefill, decisions, self._team, list(pids.values()))

    def _server_process(self, program: str) -> int | None:
        pid = Supervisor(self.home).running().get(program)
        return pid and launcher(self.home, self._servers).server_process(pid)

    @property
    def gpus(self) -> list[int]:
        return replica_set.used_gpus(self._servers)

    def provenance(self) -> Provenance:
        job, router = self.request.job, self.routed and self.routed.router
        front = {"router": router.version, "router_command": router.argv} if router else {}
        own = {
            "nginx": None if router else self.home.read("nginx")["version"],
            "rentbench": job.version,
            "vllm": self.serving.version if job.setup.engine == DEFAULT_ENGINE else None,
            "peers": evidence.peers(self.home, self.serving.requested.replicas),
            "kv_store_speed": self.home.read("kv-stores").get(self._servers.kv_folder),
            "downloading": "download" in Supervisor(self.home).running() and not job.pause_downloads,
        }
        made = evidence.provenance(self.home, self.serving, self.request.facts)
        return made.model_copy(update=own | front | self._of_team())

    def _of_team(self) -> dict[str, object]:
        if not self._team:
            return {}
        link = state.require(self.home, "team-link", LinkOutcome).link
        if not link:
            return {}
        others, mine = self._evidence_of_others(), MemberEvidence.gather(self.home, self.serving, self.request.facts)
        if silent := [member.host for member in self._team.team.others if member.host not in others]:
            raise AgentError(self._team.loss() or f"Host {silent[0]} does not answer its team. Run again to resume.")
        if len({one.provenance.revision for one in (mine, *others.values())}) > 1:
            raise AgentError("The team's hosts have different commits of the model. Give it a revision in the study.")
        return {
            "link": link.model_copy(update={"firewall": all(one.firewall for one in (mine, *others.values()))}),
            "members": {host: one.provenance for host, one in others.items()},
        }

    def _evidence_of_others(self) -> dict[str, MemberEvidence]:
        return self._team.evidence() if self._team else {}

    def prepare_run(self) -> None:
        if self.home.disk_is_full():
            raise AgentError("There is no room for another record.")
        self.empty_kv_folder()

    def empty_kv_folder(self) -> None:
        if self._servers.kv_folder:
            kv_folder.empty(Path(self._servers.kv_folder), engine_user.find(self.home))

    def replicas_alive(self) -> bool:
        return Supervisor(self.home).running(*self.serving.names).keys() >= set(self.serving.names)

    def log(self, replica: int) -> str:
        """The log of a prefill replica on another host stays there."""
        return "".join(tail(self.home.log(name)) for name in self.serving.names[replica : replica + 1])

    def slow_kernels(self) -> list[str] | None:
        theirs = (f"{host}: {line}" for host, one in self._evidence_of_others().items() for line in one.slow_kernels)
        own = evidence.slow_kernels(self.home, self.serving)
        return None if own is None else [*own, *theirs]

    def xid_lines(self) -> list[str]:
        theirs = (f"{host}: {line}" for host, one in self._evidence_of_others().items() for line in one.xid_lines)
        return [*evidence.xid_lines(self.serving, self.request.facts), *theirs]
