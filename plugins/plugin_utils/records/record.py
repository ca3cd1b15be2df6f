"""The format of a run's record: the folder `runs/NAME/` in a results folder.

record.json    `Record`: what was run, on what, and what the host saw
client.json    the client's own result; absent when it wrote none. Secrets are hidden, streams that broke off count as
               failed, and token times that a URL's streams did not show are left out. An imported table is in
               client.log, and its figures are here under the client's names.
client.log     what the client printed
server.log     the end of a replica's log, if it crashed during the run
timings.json   `timings.Timings`; absent for conversations, and in a host's batch of one length at a concurrency
samples.json   `samples.Samples`; absent in imported runs
SHA256SUMS     the checksums of the others, as they were written

`None` always means that the evidence is missing, never that a check passed.
"""

import math
from typing import Any, Literal

from pydantic import BaseModel, Field, PositiveInt, SerializerFunctionWrapHandler, model_serializer

from . import keys
from .layout_label import layout_label
from .load import Demand, Rate, load_label
from .tried import Tried
from .window import Measure, Window
from .workload import Workload

METHOD = 3  # the version of the method by which rentbench measures

Routing = Literal["least-busy", "sticky", "cache-aware"]
# Why a search went no higher. `report/tables/search.py` says what each means.
Stop = Literal["full", "level", "limit", "failure", "budget", "objective", "unreachable", "peak", "queue"]
# Whether streams show when their tokens were made. Buffered ones come in a burst, and hidden tokens have no chunk.
TokenTimes = Literal["shown", "buffered", "hidden"]
ENGINE, LABEL, DATASET = "engine", "label", "dataset"  # names among an imported run's settings


class StatedLayout(BaseModel):
    tp: int | None = None
    pp: int | None = None
    replicas: int | None = None
    expert_parallel: bool | None = None
    dp: int | None = None  # None where the run states none
    nodes: PositiveInt = 1  # the machines that one replica spans
    pcp: int | None = None  # context parallelism that adds GPUs, which only an imported run has

    @model_serializer(mode="wrap")
    def _without_unused_pcp(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {name: value for name, value in serialize(self).items() if name != "pcp" or value}

    @property
    def label(self) -> str:
        return layout_label(self.replicas, self.tp, self.pp, self.expert_parallel, self.dp, self.nodes, self.pcp)

    @property
    def size(self) -> int:
        """GPUs in one replica, as far as stated."""
        return (self.tp or 1) * (self.pp or 1) * (self.dp or 1) * (self.pcp or 1)


class StatedPrefill(BaseModel, frozen=True):
    """Separate replicas that read the prompts."""

    gpu: str
    gpus: PositiveInt
    tp: PositiveInt = 1
    offer: str = ""
    own_machine: bool = False  # they are not on the machine that decodes
    gpu_name: str | None = None  # known only once a host has been chosen for them, so it is in no key

    @property
    def keyed(self) -> tuple[object, ...]:
        return self.gpu, self.gpus, self.tp, self.offer, self.own_machine

    @property
    def label(self) -> str:
        return f"prefill on {self.gpus} × {self.gpu}"


class TeamLink(BaseModel):
    """The network between a team's machines, as it was checked before the weights were loaded."""

    interface: str  # the head's
    transport: Literal["tcp", "rdma"]  # of the all-reduce
    gbit_s: float  # one way, as the all-reduce used it
    nominal_gbit_s: float | None = None
    infiniband: bool = False  # every member has an active port
    roce: bool = False  # likewise, where the team has no InfiniBand or a slower one
    rdma_problem: str | None = None  # why a member could not use those ports
    gpu_direct: bool | None = None  # every member's driver lets its network cards reach the GPUs' memory
    firewall: bool = True  # every member admitted only the team

    @property
    def rdma_kind(self) -> str | None:
        if self.infiniband:
            return "InfiniBand"
        return "RoCE" if self.roce else None


class Peers(BaseModel):
    """How the GPUs of a replica reached each other before it started. Of several replicas, it is the worst."""

    access: bool  # CUDA lets each read the others' memory. If not, NCCL goes through the host's without a word.
    bus_gb_s: float  # of an all-reduce, as nccl-tests defines it
    nvlinks: int = 0  # between the two GPUs that have the fewest


class Provenance(BaseModel):
    """Enough to repeat the run."""

    power_limit_w: float | None = None
    interconnect: Literal["nvlink", "pcie"] | None = None  # within a replica, or of the machine for one-GPU replicas
    p2p_disabled: bool | None = None  # the all-reduce failed, so the replicas ran without peer-to-peer
    peers: Peers | None = None
    driver: str | None = None
    cuda: str | None = None
    engine_version: str | None = None
    vllm: str | None = None  # the same, where that is the engine
    image_digest: str | None = None  # of the container image that the engine ran from
    nginx: str | None = None
    rentbench: str | None = None
    revision: str | None = None
    mistral_unused: bool = False  # the repository is in Mistral's format too, and Hugging Face's was loaded
    client: Literal["rust", "python"] | None = None
    entry_point: str | None = None  # of the image, where the command was given to it
    server_command: list[str] | None = None  # of the first replica
    server_env: dict[str, str] | None = None
    client_command: list[str] | None = None
    kv_cache_tokens: int | None = None  # of one replica, as its engines report
    batch_limit: int | None = None  # the sequences that one replica runs at once
    kv_store_speed: dict[str, float] | None = None  # write_mb_s and read_mb_s of the shared folder
    downloading: bool | None = None  # the next model was downloading during the run
    source: str | None = None  # the file that an imported run came from, with its folders
    mean_lengths: bool = False  # an imported run did not state its lengths, so its workload has the means observed
    router: str | None = None  # the version of vllm-router, where it stood in place of NGINX
    router_command: list[str] | None = None
    prefill_command: list[str] | None = None  # of the first prefill replica, where that was on the same machine
    link: TeamLink | None = None
    members: dict[str, "Provenance"] = {}  # the team's other hosts, by name


class Answer(BaseModel):
    question: str
    answer: str
    correct: bool


class TextScore(BaseModel, frozen=True):
    """How well a model predicts a fixed text, passage by passage."""

    text: str  # a hash of it
    tokens: tuple[PositiveInt, ...]  # those that were predicted, which is all but the first
    losses: tuple[float, ...]  # their negative log-probabilities, summed

    @property
    def basis(self) -> tuple[str, tuple[int, ...]]:
        """Two scores can be compared only if this is equal."""
        return self.text, self.tokens

    @property
    def perplexity(self) -> float:
        return math.exp(sum(self.losses) / sum(self.tokens))


class Sent(BaseModel):
    """What was asked for, where rentbench chose the requests. Not every server at a URL can count prompts ahead."""

    input_tokens: int | None  # these two are of the requests that succeeded
    output_tokens: int
    shared_tokens: int | None  # of all the prompts, those that repeat the start of an earlier one
    left_out: int = 0  # prompts that exceed the context, or that the chat template refuses


class ServerEvidence(BaseModel):
    """Of a server that rentbench did not start."""

    engine: str | None = None
    round_trip_ms: float | None = None  # of a TCP handshake
    counts_prompts: bool = False  # it reports their tokens, so their length was checked
    rate_limited: int | None = None  # requests that got HTTP 429
    other_tokens: int | None = None  # output tokens that it made for others during the run
    token_times: TokenTimes | None = None  # unless they were shown, the run has no TPOT or ITL
    relay_cores: float | None = None  # that passing on the requests and answers used, on average

    @property
    def is_untimed(self) -> bool:
        return self.token_times not in (None, "shown")


class KvTransfer(BaseModel):
    """The mean transfer of a prompt's KV cache to one GPU, by the engines' own counters, before any load."""

    size_bytes: float
    gbit_s: float


class Logged(BaseModel, frozen=True):
    """What an imported file shows of the server during the run."""

    cached_share: float | None = None  # of the prompt tokens; None too where the prompts are meant to recur
    hits_are_doubtful: bool = False  # the prompts may not be random, or the hits may not be this run's
    preemptions: int | None = None
    queued_share: float | None = None  # of its lines, those with requests that wait on a full KV cache


class Evidence(BaseModel):
    """What the host saw around the run, besides the samples."""

    replicas_down: list[int] | None = None  # those that died or stopped answering
    stalled: bool | None = None  # the replicas stayed up, and stopped making tokens
    gpu_faults: list[str] | None = None  # errors from nvidia-smi, and new Xid and SXid lines about the GPUs in use
    slow_kernels: list[str] | None = None  # the server's own warnings
    backlog: bool | None = None  # every replica had requests waiting, so more concurrency would only queue
    answers: list[Answer] | None = None  # to the known questions, of the replica that did worst
    asked_tokens: int = 0  # the most that those questions added to the engines' counts during this run
    text_score: TextScore | None = None  # taken before measuring, where builds or KV caches are compared
    fills_at: int | None = None  # the concurrency at which the replicas would be just full
    window: Window | None = None  # of a steady run
    sent: Sent | None = None
    arrivals_s: float | None = None  # of a batch at a rate: from its start until its last request was due
    queue_growth: float | None = None  # at a rate: the share of the requests that fell behind
    peak_requests_s: float | None = None  # at a rate: the most that a run at a concurrency had served
    server: ServerEvidence | None = None  # only with --url
    lost: str | None = None  # why a team fell apart
    routed: dict[str, int] | None = None  # the router's decisions: hit, miss, balanced, and blind to the prompt
    kv_transfer: KvTransfer | None = None  # with a separate prefill
    logged: Logged | None = None  # only in an imported run


class Setup(BaseModel):
    """What all the runs of one setup have in common."""

    setup: str  # its key
    host: str | None = None
    gpu: str
    gpu_name: str | None = None
    gpus: PositiveInt  # all of this type, on every machine and for prefill too
    offer: str = ""  # the name of its host's provider or contract
    model: str
    family: str = ""  # the builds of one family are ranked together
    variant: str = ""
    engine: str = keys.DEFAULT_ENGINE  # that rentbench started. It says nothing of an imported run, or of one at a URL.
    baseline: bool = False  # the variant that the study's others are compared with
    method: int = 1  # the version of the measuring method; see METHOD
    measure: Measure | Literal["probe"] = "batch"  # only older releases made load probes
    kv_cache: Literal["none", "host", "folder"] = "none"
    routing: Routing = "least-busy"
    workload: Workload
    layout: StatedLayout
    prefill: StatedPrefill | None = None
    settings: dict[str, str] | None = None  # the study's other settings that can move the result, by name
    tried: Tried | None = None  # those of them that --tune has added
    objective: dict[str, float] = {}  # upper limits on the client's figures, such as p99_ttft_ms
    demand: Demand | None = None  # of a workload that is a timed trace
    traffic_file: str = ""  # the name of the workload's file, without its folders

    @property
    def cell(self) -> dict[str, str | int]:
        return {"gpu": self.gpu, "gpus": self.gpus, "model": self.model, "variant": self.variant}

    @property
    def cell_key(self) -> str:
        return keys.cell(
            gpu=self.gpu,
            gpu_name=self.gpu_name,
            gpus=self.gpus,
            model=self.model,
            variant=self.variant,
            workload=self.workload,
            offer=self.offer,
            prefill=self.prefill.keyed if self.prefill else (),
            engine=self.engine,
        )

    @property
    def stated_settings(self) -> dict[str, str]:
        """Its settings without those that --tune has added."""
        added = self.tried.flags if self.tried else ()
        return {name: text for name, text in (self.settings or {}).items() if name not in added}

    @property
    def helpers(self) -> int:
        """The hosts that it needs besides the one that measures."""
        return self.layout.nodes - 1 + bool(self.prefill and self.prefill.own_machine)

    @property
    def foreign_prefill(self) -> StatedPrefill | None:
        """Prefill GPUs of another type, which are paid for besides `gpus`."""
        return self.prefill if self.prefill and self.prefill.gpu != self.gpu else None


class Record(Setup):
    format: Literal[1] = 1
    key: str  # of the run; every attempt at it has the same
    origin: Literal["measured", "imported"]
    error: str | None = None  # why the run was cut short
    started_at: str | None = None
    machine: str | None = None  # a hash of the host's name and its GPUs' UUIDs, by which attempts are counted

    concurrency: int | None
    rate: Rate | None = None  # in place of a concurrency
    num_prompts: int | None  # conversations, in a multi-turn workload
    repeat: int = 0
    is_search: bool = False  # it steered a search, and is never ranked
    stop: Stop | None = None  # of a ranked run at a load that a search chose

    # An imported run that keeps its stored workload and setup, and is not matched with other imports. Never stored.
    is_settled: bool = Field(False, exclude=True)
    # The objective that it was made for, where `objective` has been replaced by the study's present one. Never stored.
    first_objective: dict[str, float] | None = Field(None, exclude=True)

    provenance: Provenance = Provenance()
    evidence: Evidence = Evidence()

    @property
    def load(self) -> str:
        return load_label(self.concurrency, self.rate)

    def was_made_for(self, objective: dict[str, float]) -> bool:
        return objective == (self.objective if self.first_objective is None else self.first_objective)

    @property
    def arrived_s(self) -> float | None:
        """The mean rate at which the requests of a batch arrived."""
        return (self.num_prompts or 0) / self.evidence.arrivals_s if self.evidence.arrivals_s else None

    @property
    def fell_behind(self) -> bool:
        """Whether a queue grew at its rate, or had to: no rate above the peak can last."""
        is_over_peak = isinstance(self.rate, float) and self.rate > (self.evidence.peak_requests_s or math.inf)
        return bool(self.evidence.queue_growth) or is_over_peak

    @property
    def crashed(self) -> bool:
        """Whether an engine died or hung during the run."""
        return bool(self.evidence.replicas_down or self.evidence.stalled or self.evidence.lost)
