"""What the roles need to be told about a sweep and about each job."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from .. import __version__
from ..capacity.layout import Layout
from ..config import distinctions
from ..engines import client, router
from ..engines.replicas import PrefillReplicas
from ..errors import InputError
from ..hardware import network
from ..planning import engine_choice, estimate, setting_choice, teams
from ..planning.job import Job
from ..planning.machine import DEFAULT_PORT, Machine
from ..planning.plan import PlannedCell
from ..protocol import images
from ..protocol.messages import BenchJob, WantedModel
from ..protocol.probe import Probe
from ..protocol.team import Team, Teammate
from ..records.keys import digest
from ..records.record import Record
from ..records.trial import Trial
from ..records.tried import CHANGES_ANSWERS
from ..search import sizes
from .next_step import Measure

Absent = dict[str, str]


@dataclass(frozen=True)
class Environment:
    python: str
    package: str  # empty where the study's command names the program


@dataclass(frozen=True)
class Provisioning:
    vllm_versions: list[str]  # to install
    environments: list[Environment]  # that the host must have
    images: list[str]  # in the order that they are needed
    compilers: bool  # whether the host needs its own, which an image does not use
    disk_bytes: int  # for the largest model
    models: list[WantedModel]
    router: bool  # whether a job needs vllm-router
    nixl: bool
    team: bool


@dataclass(frozen=True)
class KvStore:
    cache: str
    memory_gb: float
    folder: str
    nfs: str
    name: str
    room_bytes: int


@dataclass(frozen=True)
class JobOrder:
    """The variable `rentbench_job`: the inputs of the roles that serve and measure. A part that is absent is empty."""

    id: str
    label: str
    cell: dict[str, str | int]
    model: WantedModel
    next_model: WantedModel | Absent
    later_models: list[str]
    device: str
    layout: Layout
    engine: str
    vllm_version: str
    image: str
    python: str
    server_args: list[str]
    env: dict[str, str]
    routing: str
    keepalive: bool
    start_timeout_s: int
    kv: KvStore
    server: str  # a tag for all of the above
    bench: BenchJob
    front: Literal["nginx", "router", "none"] = "nginx"  # none on a host that only helps another
    prefill: PrefillReplicas | Absent = field(default_factory=dict)
    prefill_urls: list[str] = field(default_factory=list)  # of the replicas on another host
    team: Team | Absent = field(default_factory=dict)
    booking: str = ""  # by which the team's members meet
    link_gpus: int = 0  # of each member, that check the link
    min_link_gbit_s: float = 0


def model(job: Job, records: Iterable[Record]) -> WantedModel:
    """Describe the model that a job needs.

    A model stays at the commit that its results were begun with. Each revision that a study names has its own.
    """
    wanted, shape = job.model, job.shape
    begun = (record for record in records if record.model == wanted.id and not record.error)
    same = (record for record in begun if (record.settings or {}).get("revision", "") == wanted.revision)
    sizes = ("layers", "heads", "head_dim", "context") if job.download.is_generated else ()
    return WantedModel(
        wanted.id,
        wanted.revision,
        commit=next((record.provenance.revision for record in same), None) or "",
        prefer_mistral=job.download.prefer_mistral,
        generate={name: getattr(shape, name) for name in sizes},
        weights=job.download.weights,
    )


def image(job: Job, records: Iterable[Record]) -> str:
    """Return the image that a job needs, at the digest that its results were begun with."""
    name = job.settings.image
    same = (record for record in records if not record.error and (record.settings or {}).get("image") == name)
    return images.pinned(name, next(filter(None, (record.provenance.image_digest for record in same)), ""))


def provisioning(cells: Sequence[PlannedCell], records: Sequence[Record]) -> Provisioning:
    jobs = [cell.job for cell in cells if cell.fits]
    return Provisioning(
        vllm_versions=sorted({job.settings.vllm_version for job in jobs if engine_choice.is_installed(job.settings)}),
        environments=list(dict.fromkeys(_environment(job) for job in jobs if job.settings.engine_python)),
        images=list(dict.fromkeys(image(job, records) for job in jobs if job.settings.image)),
        compilers=not (jobs and all(job.settings.image for job in jobs)),
        disk_bytes=int(max((job.download.size_gb for job in jobs), default=0) * 1e9),
        models=[model(job, records) for job in jobs],
        router=any(_needs_router(job) for job in jobs),
        nixl=any(job.prefill for job in jobs),
        team=any(job.helpers for job in jobs),
    )


def _environment(job: Job) -> Environment:
    return Environment(job.settings.engine_python, job.engine.profile.package)


def measuring(step: Measure, records: Sequence[Record], trials: Sequence[Trial], sweep_id: str) -> JobOrder:
    job, settings = step.job, step.job.settings
    others = [cell.job for cell in step.later if cell.job.download != job.download]
    store = settings.kv_cache, job.kv_memory.engine_gb, settings.kv_folder, settings.kv_nfs
    store_name = f"rentbench-{digest(sweep_id, job.machine.host)}"
    weights = job.model.id, job.model.revision
    source = job.engine.name, distinctions.source(settings)
    served = weights, job.layout.keyed, source, job.server.args, settings.env, settings.routing
    server = digest(*served, store, store_name, *([job.setup.setup] if job.prefill else []))
    prefetches = others and settings.prefetch != "never" and not job.helpers  # a download would share a team's link
    return JobOrder(
        id=step.id,
        label=job.label,
        cell=job.setup.cell,
        model=model(job, records),
        next_model=model(others[0], records) if prefetches else {},
        later_models=sorted({other.model.id for other in others}),
        device=job.machine.type.device,
        layout=job.layout,
        engine=job.engine.name,
        vllm_version=settings.vllm_version,
        image=image(job, records),
        python=settings.engine_python,
        server_args=_arguments(job),
        env=settings.env,
        routing=settings.routing,
        keepalive=job.engine.keeps_connections,
        start_timeout_s=settings.start_timeout_s,
        kv=KvStore(*store, store_name, _store_bytes(job)),
        server=server,
        bench=_bench(step, trials, server),
        front="router" if _needs_router(job) else "nginx",
        prefill=_prefill(job.prefill) if job.prefill else {},
    )


def _needs_router(job: Job) -> bool:
    return job.prefill is not None or job.settings.routing == "cache-aware"


def _arguments(job: Job) -> list[str]:
    return job.engine.arguments(job.settings, job.server.args) + router.server_arguments(job.settings.routing)


def _prefill(job: Job) -> PrefillReplicas:
    return PrefillReplicas(job.layout.gpus, job.layout.tp, _arguments(job), job.settings.env)


def for_member(order: JobOrder, step: Measure, hosts: Mapping[str, tuple[Machine, Probe]], host: str) -> JobOrder:
    """Return one host's part in the order of a team's head, which is the first of `hosts`."""
    job, server = step.job, digest(order.server, list(hosts))
    team = Team(server, _teammates(hosts), list(hosts).index(host))
    products = {name: gpu["name"] for name, (_, probe) in hosts.items() for gpu in probe["gpus"][:1]}
    if job.layout.nodes > 1 and job.machine.type.device == "cuda" and len(set(products.values())) > 1:
        listed = ", ".join(f"{name} has {product}" for name, product in products.items())
        raise InputError(f"A replica cannot span different GPUs: {listed}. Put each host in its product's group.")
    order = replace(
        order,
        server=server,
        bench=replace(order.bench, server=server),
        front="none" if team.rank else order.front,
        team=team,
        booking=step.booking.id if step.booking else "",
        link_gpus=_link_gpus(job, team),
        min_link_gbit_s=job.machine.variables.min_link_gbit_s,
    )
    if not (job.prefill and job.setup.prefill):
        return order
    if team.rank:
        return replace(order, layout=Layout(0))
    (other,) = team.others
    stated = job.setup.prefill.model_copy(update={"gpu_name": products.get(other.host)})
    return replace(
        order,
        bench=replace(order.bench, setup=job.setup.model_copy(update={"prefill": stated})),
        prefill=replace(_prefill(job.prefill), gpus=0),
        prefill_urls=[f"http://{other.address}:{port}" for port in job.prefill.layout.ports(other.port)],
    )


def _link_gpus(job: Job, team: Team) -> int:
    """Count each member's GPUs that check the link.

    A KV cache does not travel by NCCL, so for a prefill the GPUs are needed only to try RDMA.
    """
    if job.machine.type.device != "cuda":
        return 0
    return int(bool(team.rdma_ports)) if job.prefill else job.layout.size // job.layout.nodes


def _teammates(hosts: Mapping[str, tuple[Machine, Probe]]) -> list[Teammate]:
    probes = {host: probe for host, (_, probe) in hosts.items()}
    chosen = network.choose(probes, {host: machine.variables.team_address for host, (machine, _) in hosts.items()})
    rdma = network.choose_rdma(probes)
    return [
        Teammate(
            host,
            network.address_of(chosen[host]),
            chosen[host]["name"],
            machine.variables.port or DEFAULT_PORT,
            (chosen[host]["speed_mbit_s"] or 0) / 1000 or None,
            infiniband=rdma[host].infiniband,
            roce=rdma[host].roce,
            needs_firewall=not machine.variables.allow_unprotected_network,
        )
        for host, (machine, _) in hosts.items()
    ]


def _bench(step: Measure, trials: Sequence[Trial], server: str) -> BenchJob:
    job, settings = step.job, step.job.settings
    workload, stated, trusts = settings.workload, settings.client_args, job.server.options.trust_remote_code
    experience = estimate.Experience.of(step.cell.jobs, trials)
    return BenchJob(
        setup=job.setup,
        schedule=job.schedule_here,
        earlier=job.schedule.own(trials),
        version=__version__,
        server=server,
        client=client.load_client(
            workload,
            settings.client,
            stated,
            trust_remote_code=trusts,
            rate=job.schedule.rate,
            start=job.schedule.start,
            installed=settings.vllm_version if engine_choice.is_installed(settings) else "",
            sends_ids=not job.engine.tokenizes,
        ),
        batch_limit=job.server.batch_limit,
        limit_is_guessed=not job.engine.has_limits,
        first_run_s=estimate.first_run(job, experience).likely,
        sanity_check=settings.sanity_check and not job.server.options.random_weights,
        pause_downloads=settings.prefetch != "always" or bool(job.helpers),
        stall_timeout_s=settings.stall_timeout_s,
        stage=step.stage,
        sequence_tokens=job.load.sequence_tokens,
        step_tokens=job.server.step_tokens,
        traffic=job.traffic.source if job.traffic else None,
        passages=list(job.passages) if _is_scored(step) else [],
        handovers_s=teams.handovers_s(job) if job.machine.variables.min_link_gbit_s else 0,
    )


def _is_scored(step: Measure) -> bool:
    """Return whether a step measures perplexity.

    A setting that can change answers needs it of its layout too, and --tune may come later to the same folder.
    """
    job = step.job
    if job.model.family or job.setting == CHANGES_ANSWERS:
        return True
    may_be_tuned = job.settings.layout != "fixed" and setting_choice.suits(CHANGES_ANSWERS, job)
    return step.stage.ranks and not job.setting and may_be_tuned


def _store_bytes(job: Job) -> int:
    """Return what the largest run writes to a shared folder, which evicts nothing."""
    workload = job.settings.workload
    runs = *estimate.search_runs(job), *estimate.ranked_runs(job)
    prompts = max(sizes.sized(run, job.schedule, [], job.load.capacity).num_prompts for run in runs)
    tokens = workload.shared_tokens + prompts * (workload.sequence_len - workload.prefix_len)
    return int(tokens * job.fit.stored_token_bytes) if job.fit else 0
