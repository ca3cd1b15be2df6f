"""The format of samples.json: what a host saw about once a second during a run."""

from typing import Literal, NotRequired, TypedDict

Series = list[float | None]


class ReplicaSeries(TypedDict):
    """One engine's metrics. Counters count from the start of the run."""

    prompt_tokens: Series
    generation_tokens: Series
    requests: Series
    preemptions: Series
    prefix_queries: Series
    prefix_hits: Series
    external_queries: Series
    external_hits: Series
    running: Series
    waiting: Series
    kv_usage: Series  # 0 to 1
    streamed_tokens: NotRequired[Series]  # output tokens as they are sent, if the others count when a request ends
    steps: NotRequired[Series]  # of an engine that has no such count
    computed_tokens: NotRequired[Series]  # the prompt tokens that came from no cache and no other engine
    request_s: NotRequired[Series]  # the time that its finished requests spent in it
    api_server_cpu_s: NotRequired[Series]  # the CPU time of the busiest API server's main thread
    engine_core_cpu_s: NotRequired[Series]  # likewise, of the busiest engine core's
    draft_tokens: NotRequired[Series]  # that speculation proposed
    accepted_tokens: NotRequired[Series]  # of those, the ones that the model kept
    deferred: NotRequired[
        Series
    ]  # of the requests that wait, those that wait for a KV cache to arrive and not for room


class GpuSeries(TypedDict):
    index: int
    power_w: Series
    sm_mhz: Series
    utilization: Series  # 0 to 100
    temperature_c: Series
    throttle: Series  # the bits of clocks_event_reasons.active


class QuotaSeries(TypedDict):
    """From the cgroup's cpu.stat. Counters count from when the container started."""

    cores: float
    periods: Series
    throttled: Series  # the periods in which the quota ran out


class CpuSharingSeries(TypedDict):
    """Seconds of CPU time since the first sample, on the cores that rentbench may use."""

    own_s: Series  # used by rentbench's processes: the replicas, NGINX, the client and the agent
    others_s: Series  # used by all other programs
    displaced_s: Series  # the part of that during which rentbench's threads were waiting for those cores, at most
    stolen_s: Series  # rentbench's part of the time that the hypervisor gave to other machines


class HostSeries(TypedDict):
    gpus: list[GpuSeries]  # those that the replicas use; empty on a CPU
    host_cpu: Series  # the busy share of all cores since the previous sample
    cores: int
    cpu_quota: NotRequired[QuotaSeries | None]  # None where there is no quota; absent where that was not read
    cpu_sharing: NotRequired[CpuSharingSeries]  # absent where that was not read


class LinkSeries(TypedDict):
    """Bytes since the first sample, at the head of a team and in the busier direction."""

    tcp: Series
    rdma: Series


class Samples(HostSeries):
    """Series of equal length. The first sample precedes the client's start, and the last follows its exit."""

    t: list[float]  # seconds; the interval doubles as a run grows, which keeps to 120 samples
    replicas: list[ReplicaSeries]  # those that answer
    client_cpu_s: Series  # the client's CPU time so far
    prefill: NotRequired[list[ReplicaSeries]]  # those that only read prompts
    members: NotRequired[dict[str, HostSeries]]  # a team's other hosts, by name
    link: NotRequired[LinkSeries]


def written(replica: ReplicaSeries) -> Series:
    """Return the count of output tokens that moves as they are made. It is unknown where an engine has only steps."""
    if any(replica.get("streamed_tokens", ())):
        return replica["streamed_tokens"]
    made = replica["generation_tokens"]
    return [None] * len(made) if any(replica.get("steps", ())) else made


def in_flight(samples: Samples) -> Series:
    """Return the requests that all engines held, running or waiting."""
    engines = [*samples["replicas"], *samples.get("prefill", ())]
    return _added([series for engine in engines for series in (engine["running"], engine["waiting"])], samples)


def under_load(samples: Samples, window_tokens: tuple[int, int] | None = None) -> slice:
    """Return the samples between the client's start-up and its exit, or those within a steady run's window."""
    places = []
    if window_tokens:
        first, last = window_tokens
        made = _added([written(replica) for replica in samples["replicas"]], samples)
        places = [place for place, tokens in enumerate(made) if tokens is not None and first <= tokens <= last]
    if len(places) < 2:
        places = [place for place, requests in enumerate(in_flight(samples)) if requests]
    return slice(places[0], places[-1] + 1) if places else slice(0, 0)


def _added(rows: list[Series], samples: Samples) -> Series:
    columns = zip(*rows, strict=False) if rows else [()] * len(samples["t"])
    return [None if None in column else sum(filter(None, column)) for column in columns]


def transport(tcp_bytes: float, rdma_bytes: float) -> Literal["tcp", "rdma"]:
    """Tell which transport carried a run's traffic.

    TCP over InfiniBand counts once in each, so RDMA must have carried clearly more.
    """
    return "rdma" if rdma_bytes > 2 * tcp_bytes else "tcp"
