"""Checks for a number that is true of its run, but may not be the machine's."""

import math

from ...plugins.plugin_utils.engines import known, recorded
from ...plugins.plugin_utils.records import peer_to_peer
from ...plugins.plugin_utils.records.bottlenecks import BUSY_SHARE, STEADY_SHARE, Bottlenecks, full_kv_usage
from ...plugins.plugin_utils.records.validity import MAX_FAILED_SHARE, Finding, Status
from . import traffic
from .verdict import Observed

IMBALANCE = 0.25
PREEMPTED_SHARE = 0.01
KV_ROOM = 0.8
QUEUED_SHARE = 0.2
MIN_WAVES = 2
LEAST_NVLINK_GB_S = 8  # for each link: a third of what one of an A100 or H100 carries
THROTTLED_SHARE = 0.1
LOST_CPU_SHARE = 0.1  # of the CPU time that the run asked for; it does not bound the lost throughput
LOST_CORES = 0.1  # a smaller loss cannot delay even one thread by a tenth
SLOWDOWN_BITS = 0x08 | 0x20 | 0x40 | 0x80  # hardware slowdown, both thermal slowdowns and the power brake
MERGED_SHARE = 0.95  # of a whole batch's throughput, which its steady state does not fall below
KEPT_PACE_SHARE = 0.5  # of the offered rate; a run that served less was held back by the engines instead


def pacing(run: Observed) -> str:
    """Return how the client held its requests back, or nothing if it sent each as soon as the concurrency allowed."""
    if run.record.rate == "recorded":
        return f"the recorded times of {run.record.num_prompts:,} requests"
    if run.record.rate:
        return "an arrival rate"
    if run.record.measure == "steady":
        return ""  # its requests fall due one by one only to stay in order
    rate = run.client.request_rate if run.client else None
    flags = recorded.pacing(run.record)
    return f"--request-rate {rate:g}" if rate and math.isfinite(rate) and "ramp" not in flags else flags


def record_changed(run: Observed) -> Finding | Status:
    if not run.changed_files:
        return Status.CLEAR
    return Finding(
        "warning",
        f"Changed or deleted after the run was stored: {', '.join(run.changed_files)}.",
        "Restore the run's folder from a copy, or delete it and measure or import it again.",
    )


def paced(run: Observed) -> Finding | Status:
    if run.record.rate:
        return Status.CLEAR  # `unsaturated` judges the cell's highest rate
    if run.client is None:
        return Status.NOT_CHECKED
    flags = pacing(run)
    if not flags:
        return Status.CLEAR
    offered, served = run.client.request_rate or math.inf, run.client.completed / run.client.duration
    if math.isfinite(offered) and served < KEPT_PACE_SHARE * offered:
        return Status.CLEAR
    return Finding(
        "warning",
        f"The client was paced by {flags}, so the throughput is that load and not the machine's capacity.",
        "Remove the pacing from client_args to measure capacity.",
    )


def imbalance(run: Observed) -> Finding | Status:
    replicas, concurrency = run.record.layout.replicas, run.record.concurrency
    if replicas == 1 or (replicas and concurrency and concurrency < replicas):
        return Status.CLEAR
    tokens = run.counts("generation_tokens")
    concurrency = concurrency or (replicas if run.record.rate else None)
    if not tokens or not concurrency or not sum(tokens):
        return Status.NOT_CHECKED
    # Requests are whole: at a concurrency of 3, one of two replicas is expected to hold twice as many as the other.
    per_slot, slots = sum(tokens) / concurrency, concurrency / len(tokens)
    workload = run.record.workload
    one_request = workload.longest if workload.varies else workload.output_len
    least = math.floor(slots) * per_slot * (1 - IMBALANCE) - one_request
    most = math.ceil(slots) * per_slot * (1 + IMBALANCE) + one_request
    if least <= min(tokens) and max(tokens) <= most:
        return Status.CLEAR
    even = sum(tokens) / len(tokens)
    by_prefix = run.record.routing == "cache-aware" and not run.record.prefill
    return Finding(
        "warning",
        f"Replica {tokens.index(max(tokens))} generated {max(tokens) / even:.2f}× an even share of the tokens, "
        f"and replica {tokens.index(min(tokens))} generated {min(tokens) / even:.2f}×.",
        "Routing by prefix is uneven where there are few prefixes. Compare it with least-busy."
        if by_prefix
        else "Look for a slow GPU or a busy core behind the slowest replica with `rentbench doctor`.",
    )


def _kv_shortage(run: Observed) -> tuple[float | None, float | None]:
    """Return the preemptions, and the share of the samples in which requests waited on a full KV cache."""
    if run.trace is None:
        logged = run.record.evidence.logged
        return (logged.preemptions, logged.queued_share) if logged else (None, None)
    return run.total("preemptions"), run.trace.queued_share(full_kv_usage(run))


def kv_starved(run: Observed) -> Finding | Status:
    if run.client is None:
        return Status.NOT_CHECKED
    preemptions, queued = _kv_shortage(run)
    signs = []
    if preemptions and preemptions > PREEMPTED_SHARE * run.client.completed:
        signs.append(f"The engines preempted {preemptions:,.0f} times in {run.client.completed:,} requests.")
    if queued and queued >= QUEUED_SHARE:
        signs.append(f"Requests waited on a full KV cache in {queued:.0%} of the samples.")
    if not signs:
        return Status.NOT_CHECKED if preemptions is None or queued is None else Status.CLEAR
    return Finding(
        "warning",
        " ".join(signs),
        "Give each replica more GPUs or an fp8 KV cache (--tune tries both), or lower the concurrency.",
    )


def batch_limit(run: Observed) -> Finding | Status:
    limit = recorded.batch_limit(run.record)
    if not (limit and run.trace):
        return Status.NOT_CHECKED
    running, usage = run.trace.replica_mean("running"), run.trace.replica_mean("kv_usage")
    if running is None or usage is None:
        return Status.NOT_CHECKED
    if running < STEADY_SHARE * limit or usage > KV_ROOM:
        return Status.CLEAR
    flag = known.of(run.record).names.batch_limit
    return Finding(
        "warning",
        f"Each replica ran at its limit of {limit:,} requests ({flag}), with its KV cache {usage:.0%} full.",
        f"Raise {flag} in server_args. With --tune, give it with --set.",
    )


def drifting(run: Observed) -> Finding | Status:
    if run.record.measure != "steady":
        return Status.CLEAR
    if run.window is None or run.window.drift is None:
        return Status.NOT_CHECKED
    if not run.window.drift:
        return Status.CLEAR
    return Finding(
        "warning",
        f"Throughput {'rose' if run.window.drift > 0 else 'fell'} all through the window of {run.window.seconds:.0f} s,"
        f" by {abs(run.window.drift):.0%}, so it may not be the lasting one.",
        "Raise min_duration_s, and look for heat or other work on the machine.",
    )


def short_run(run: Observed) -> Finding | Status:
    if run.record.measure != "batch":
        return Status.CLEAR
    if run.record.rate:
        return traffic.short_arrivals(run)
    client, concurrency, workload = run.client, run.record.concurrency, run.record.workload
    latency_s = run.window.latency_s if run.window else None
    if client is None or client.is_nominal or not concurrency or latency_s is None:
        return Status.NOT_CHECKED
    sent = client.completed + (run.failed or 0)
    if pacing(run) or sent - client.completed > MAX_FAILED_SHARE * sent:
        return Status.NOT_CHECKED  # pacing and failures empty the slots too, and look the same as ramp-up
    thinking = client.completed * (1 - 1 / workload.turns) * workload.think_time_s
    share = min(1, (sent * latency_s + thinking) / client.duration / concurrency)
    if share >= STEADY_SHARE and sent >= MIN_WAVES * concurrency:
        return Status.CLEAR
    weakness = f"kept {share:.1%} of it in flight" if share < STEADY_SHARE else f"are fewer than {MIN_WAVES} waves"
    steady = steady_output_tok_s(run)
    beside = f"; in the steady state, {steady:,.0f}" if steady else "; no steady state was recorded"
    return Finding(
        "warning",
        f"{sent:,} requests at a concurrency of {concurrency} {weakness}. "
        f"The whole run generated {client.output_throughput:,.0f} output tok/s{beside}.",
        f"{'Give conversations more turns' if workload.kind == 'multi-turn' else 'Send more prompts'}, so that ramp-up"
        " and drain count for less.",
    )


def steady_output_tok_s(run: Observed) -> float | None:
    """Return the throughput without ramp-up and drain.

    The client's own figure for a batch is the last resort. It counts chunks, so it is too low where they are merged.
    """
    evidence, client, concurrency = run.record.evidence, run.client, run.record.concurrency
    if run.record.measure != "batch":
        return run.window.output_tok_s if run.window else None
    if client and evidence.arrivals_s:
        return client.total_output_tokens / evidence.arrivals_s if run.lasts else None
    if sampled := run.trace and concurrency and run.trace.steady_output_tok_s(concurrency):
        return sampled
    stated = client.steady_state.output_throughput if client and client.steady_state else None
    return stated if stated and client and stated >= MERGED_SHARE * client.output_throughput else None


def client_bound(run: Observed) -> Finding | Status:
    cores = run.trace.client_cores() if run.trace else None
    if run.trace is None or cores is None:
        return Status.NOT_CHECKED
    if cores < BUSY_SHARE:
        return Status.CLEAR
    if run.record.provenance.client != "rust":
        return Finding(
            "warning",
            f"The Python client, which can use one core, used {cores:.2f} under load.",
            "Measure with the Rust client.",
        )
    host = run.trace.host_busy_share()
    if host is None:
        return Status.NOT_CHECKED
    if host < BUSY_SHARE:
        return Status.CLEAR
    return Finding(
        "warning",
        f"The client used {cores:.2f} cores under load, on a host whose cores were {host:.0%} busy.",
        "Rent a machine with more cores, or stop the other work on this one.",
    )


def api_server_bound(run: Observed) -> Finding | Status:
    """Check that no API server was both busy and keeping work from its engine.

    An engine core spins while it waits for its GPU, so its CPU time matters only beside GPUs that were idle.
    """
    seen = Bottlenecks(run)
    by_replica = seen.process_cores("api_server_cpu_s")
    used = {replica: cores for replica, cores in enumerate(by_replica) if cores is not None}
    if not used:
        return Status.NOT_CHECKED
    busiest = max(used, key=used.__getitem__)
    if used[busiest] < BUSY_SHARE:
        return Status.CLEAR if len(used) == len(by_replica) else Status.NOT_CHECKED
    evidence = f"An API server of replica {busiest} used {used[busiest]:.2f} of the one core that it can use"
    remedy = known.of(run.record).names.busy_api_server
    if seen.gpus_were_idle:
        if (seen.process_cores("engine_core_cpu_s")[busiest] or 0) >= BUSY_SHARE:
            remedy += " The engine core was busy too, so if that does not help, rent a machine with faster cores."
        return Finding("warning", f"{evidence}, while the GPUs were {seen.gpu_busy_share:.0%} busy.", remedy)
    if seen.engines_lacked_requests and not pacing(run):
        held = f"{seen.usual_in_flight:.0f} of {run.record.concurrency}"
        return Finding("warning", f"{evidence}, while the engines held {held} requests.", remedy)
    return Status.NOT_CHECKED if seen.gpu_busy_share is None and not run.on_cpu else Status.CLEAR


def cpu_quota(run: Observed) -> Finding | Status:
    shortage = run.trace.quota_shortage() if run.trace else None
    if shortage is None:
        return Status.NOT_CHECKED
    cores, share = shortage
    if share < THROTTLED_SHARE:
        return Status.CLEAR
    return Finding(
        "warning",
        f"The host's CPU quota of {cores:g} cores ran out in {share:.0%} of the scheduler's periods under load.",
        "Rent a machine with more cores for each GPU.",
    )


def _slows(used_cores: float, lost_cores: float) -> bool:
    return lost_cores >= max(LOST_CORES, LOST_CPU_SHARE * (used_cores + lost_cores))


def cpu_contention(run: Observed) -> Finding | Status:
    cpu = run.trace.cpu_sharing() if run.trace else None
    if cpu is None:
        return Status.NOT_CHECKED
    # The kernel counts waiting for a quota as waiting for a core, so under a quota that ran out only steal is known.
    displaced = 0 if isinstance(cpu_quota(run), Finding) else cpu.displaced
    lost = displaced + cpu.stolen
    if not _slows(cpu.own, lost):
        return Status.NOT_CHECKED if _slows(cpu.own, cpu.displaced + cpu.stolen) else Status.CLEAR
    if cpu.stolen > displaced:
        cause = f"The hypervisor took {cpu.stolen:.2f} cores from the run (steal time)"
        remedy = "Rent a machine with dedicated cores, or measure on another one."
    else:
        cause = f"Other programs used {cpu.others:.2f} cores while rentbench's processes waited for a core"
        remedy = "Stop the other work on the host. If it is not yours, rent a machine with dedicated cores."
    return Finding(
        "warning", f"{cause}. The run lost up to {lost / (cpu.own + lost):.0%} of the CPU time that it needed.", remedy
    )


def no_nvlink_sharp(run: Observed) -> Finding | Status:
    made = run.record.provenance
    if run.peers_unknown:
        return Status.NOT_CHECKED
    spans_nvlink = made.interconnect == "nvlink" and made.p2p_disabled is not None
    if not spans_nvlink or (made.server_env or {}).get("NCCL_NVLS_ENABLE") != "0":
        return Status.CLEAR
    return Finding(
        "warning",
        "The replicas ran without NVLink SHARP (NCCL_NVLS_ENABLE=0), so NCCL did not reduce inside the switches.",
        "Unless the study's env sets that, ask the provider to check Fabric Manager and the switches.",
    )


def slow_nvlink(run: Observed) -> Finding | Status:
    made = run.record.provenance
    if run.peers_unknown:
        return Status.NOT_CHECKED
    if made.interconnect != "nvlink" or made.p2p_disabled is None or peer_to_peer.is_off(made):
        return Status.CLEAR
    if made.peers is None:
        return Status.NOT_CHECKED
    least = LEAST_NVLINK_GB_S * made.peers.nvlinks
    if made.peers.bus_gb_s >= least:
        return Status.CLEAR
    return Finding(
        "warning",
        f"An all-reduce over {made.peers.nvlinks} NVLinks reached {made.peers.bus_gb_s:g} GB/s, and sound ones reach"
        f" over {least:g}.",
        "Remove any NCCL settings from env. Otherwise ask the provider to check the NVLinks, or for another machine.",
    )


def throttled(run: Observed) -> Finding | Status:
    shares = run.trace.throttled_shares(SLOWDOWN_BITS) if run.trace else {}
    if not shares:
        return Status.CLEAR if run.on_cpu else Status.NOT_CHECKED
    slowed = {index: share for index, share in shares.items() if share >= THROTTLED_SHARE}
    if not slowed:
        return Status.CLEAR
    return Finding(
        "warning",
        f"Heat or the power supply slowed GPU {', '.join(map(str, slowed))} "
        f"in up to {max(slowed.values()):.0%} of the samples.",
        "Ask the provider about cooling and power, or measure on another machine.",
    )


def slow_kernels(run: Observed) -> Finding | Status:
    warnings = run.record.evidence.slow_kernels
    if not warnings:
        return Status.NOT_CHECKED if warnings is None and not run.on_cpu else Status.CLEAR
    return Finding(
        "warning",
        f"The engine fell back to slower kernels. Warnings: {len(warnings)}. The first: {warnings[0]}",
        "Provision again with root or sudo, and let the host reach NVIDIA's and FlashInfer's download sites.",
    )


def store_unused(run: Observed) -> Finding | Status:
    if run.record.kv_cache == "none":
        return Status.CLEAR
    hits = run.total("external_hits")
    if hits is None:
        return Status.NOT_CHECKED
    if hits:
        return Status.CLEAR
    return Finding(
        "warning",
        f"The {run.record.kv_cache} KV store supplied 0 of {run.total('prompt_tokens') or 0:,.0f} prompt tokens.",
        "Use a workload whose recurring prompts outgrow the GPUs' own cache, and check the connector in the log.",
    )
