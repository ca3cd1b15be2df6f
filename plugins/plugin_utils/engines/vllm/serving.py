"""The command line and environment of each replica."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from ...capacity.layout import Layout
from ...errors import InputError
from ...hardware import quotas
from ...hardware.placement import GpuGroup, fewest_nvlinks, place
from ...protocol.probe import Probe
from ...protocol.serving import Replica
from ...protocol.team import RENDEZVOUS_PORT, Team
from ...records.keys import digest
from . import transfer

INTERNAL_PORTS_FROM, INTERNAL_PORTS_EACH = 100, 50  # above the base port
SIDE_CHANNEL_PORT = 49  # of a replica's internal ports
# On a CPU, PP needs the warm-up that eager mode skips. This keeps it, and needs no C++ compiler.
_WITHOUT_COMPILER = ("-cc.mode=2", "-cc.backend=eager")

_ENV = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    # The engine's own sockets stay on loopback, like its API.
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    # Above NGINX's keepalive_timeout, so that NGINX is the one to close an idle connection.
    "VLLM_HTTP_TIMEOUT_KEEP_ALIVE": "120",
    # rentbench applies its own limit, start_timeout_s.
    "VLLM_ENGINE_READY_TIMEOUT_S": "86400",
    # Unless this is set, the engine is killed before it can delete its files in /dev/shm.
    "VLLM_WORKER_SHUTDOWN_TIMEOUT_SECONDS": "30",
}


def kv_connector(kv_cache: str, device: str, folder: str = "", memory_gb: float = 0) -> list[str]:
    """Return the flags for a KV cache beyond the GPU's memory."""
    if kv_cache == "none":
        return []
    extra: dict[str, object] = {"cpu_bytes_to_use": int(memory_gb * 1e9)}
    if device == "cpu":
        extra = {"shared_storage_path": folder}
    elif kv_cache == "folder":
        extra |= {"spec_name": "TieringOffloadingSpec", "secondary_tiers": [{"type": "fs", "root_dir": folder}]}
    connector = "ExampleConnector" if device == "cpu" else "OffloadingConnector"
    config = {"kv_connector": connector, "kv_role": "kv_both", "kv_connector_extra_config": extra}
    # The CPU's connector stores only a prompt's first chunk, and the engine that loads it as the whole prompt dies.
    whole_prompts = ["--no-enable-chunked-prefill"] if device == "cpu" else []
    return [transfer.CONNECTOR_FLAG, json.dumps(config), *whole_prompts]


@dataclass(frozen=True)
class PrefillReplicas:
    """A host's part in a separate prefill. It has no GPUs for that where another host does it."""

    gpus: int
    tp: int
    args: list[str]
    env: dict[str, str]


def replicas(
    probe: Probe,
    *,
    device: str,
    gpus: int,
    tp: int,
    pp: int,
    port: int,
    venv: str,
    model: str,
    path: str,
    args: Sequence[str],
    env: Mapping[str, str],
    dp: int = 1,
    nodes: int = 1,
    team: Team | None = None,
    prefill: PrefillReplicas | None = None,
) -> list[Replica]:
    """Describe the replicas of one host.

    `gpus` counts all of the `nodes`, and is zero on a host that does only the prefill.
    """
    layout = Layout(gpus, tp, pp, dp=dp, nodes=nodes)
    if not (layout.replicas or (prefill and prefill.gpus)):
        raise InputError(f"TP{tp} × PP{pp} × DP{dp} needs {layout.size} GPUs, and there are {gpus}. Lower one of them.")
    kinds = [(layout, args, env), *([(Layout(prefill.gpus, prefill.tp), prefill.args, prefill.env)] if prefill else [])]
    groups = _groups(probe, device, [kind for kind, _, _ in kinds])
    limits = quotas.thread_limits(probe, sum(kind.gpus // kind.nodes for kind, _, _ in kinds))
    # NIXL refuses a KV cache from an engine that has its model under another path.
    link = f"model-{digest(model)}" if prefill and team else ""
    specs: list[Replica] = []
    for (kind, own_args, own_env), own_groups in zip(kinds, groups, strict=True):
        for index, group in enumerate(own_groups, start=len(specs)):
            internal_port = port + INTERNAL_PORTS_FROM + index * INTERNAL_PORTS_EACH
            command = [f"{venv}/bin/vllm", "serve", link or path, "--served-model-name", model]
            full_env = _ENV | _own_env(probe, index, internal_port) | limits | _device_env(probe, group, kind)
            replica = _replica(command, port + 1 + index, kind, group, own_args, full_env)
            if team and nodes > 1:
                replica = _as_rank(replica, team)
            elif prefill:
                is_prefill = kind is not layout
                replica = replace(
                    replica,
                    argv=replica.argv + transfer.arguments(prefill=is_prefill, device=device),
                    env=replica.env | transfer.environment(probe["prefix"], internal_port + SIDE_CHANNEL_PORT, team),
                    part="prefill" if is_prefill else "answers",
                    model_link=link,
                )
            nvlinks = fewest_nvlinks(probe, group.gpus) if group.gpus else 0
            specs.append(replace(replica, env=replica.env | dict(own_env), nvlinks=nvlinks))
    return specs


def _groups(probe: Probe, device: str, layouts: Sequence[Layout]) -> list[list[GpuGroup]]:
    """Choose the GPUs of each layout's replicas on this host. Larger replicas choose first."""
    if device == "cpu":
        return [[GpuGroup((), None, (), None)] * layout.replicas for layout in layouts]
    placed: dict[int, list[GpuGroup]] = {}
    for number, layout in sorted(enumerate(layouts), key=lambda pair: -pair[1].size):
        taken = [gpu for groups in placed.values() for group in groups for gpu in group.gpus]
        groups = place(probe, layout.gpus // layout.nodes, layout.size // layout.nodes, taken)
        placed[number] = groups[: layout.replicas]
    return [placed[number] for number in range(len(layouts))]


def _replica(
    command: list[str], port: int, layout: Layout, group: GpuGroup, args: Sequence[str], env: dict[str, str]
) -> Replica:
    argv = [
        *(*command, "--host", "127.0.0.1", "--port", str(port), "--disable-uvicorn-access-log"),
        *("--tensor-parallel-size", str(layout.tp), "--pipeline-parallel-size", str(layout.pp)),
        *(("--data-parallel-size", str(layout.dp)) if layout.dp > 1 else ()),
        *args,
    ]
    host_tier_bytes = layout.dp * sum(map(int, re.findall(r'"cpu_bytes_to_use": ?(\d+)', " ".join(args))))
    return Replica(port, argv, env, group.gpus, group.cpus, group.link, host_tier_bytes)


def _as_rank(replica: Replica, team: Team) -> Replica:
    """Make a replica one rank of a team's.

    It gets no VLLM_PORT, since its workers would race for the ports that follow.
    """
    argv = [
        *(*replica.argv, "--nnodes", str(len(team.members)), "--node-rank", str(team.rank)),
        *("--master-addr", team.head.address, "--master-port", str(team.head.port + RENDEZVOUS_PORT)),
        *(["--headless"] if team.rank else []),
        *(() if replica.gpus else _WITHOUT_COMPILER),
    ]
    env = {name: value for name, value in replica.env.items() if name != "VLLM_PORT"}
    env |= team.collective_env | {"VLLM_HOST_IP": team.me.address}
    env |= {} if replica.gpus else {"TORCHDYNAMO_DISABLE": "1"}
    return replace(replica, argv=argv, env=env, part="rank" if team.rank else "answers")


def _own_env(probe: Probe, index: int, port: int) -> dict[str, str]:
    cache = f"{probe['prefix']}/cache/replica-{index}"
    return {
        "VLLM_PORT": str(port),
        "VLLM_CACHE_ROOT": f"{cache}/vllm",
        "TORCHINDUCTOR_CACHE_DIR": f"{cache}/inductor",
        "TRITON_CACHE_DIR": f"{cache}/triton",
    }


def _device_env(probe: Probe, group: GpuGroup, layout: Layout) -> dict[str, str]:
    if not group.gpus:
        return {"VLLM_ENABLE_V1_MULTIPROCESSING": "0"} if layout.size == 1 else {}
    toolkit = {"CUDA_HOME": str(PurePosixPath(probe["nvcc"]).parents[1])} if probe["nvcc"] else {}
    return toolkit | {
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
        "CUDA_VISIBLE_DEVICES": ",".join(map(str, group.gpus)),
        "FLASHINFER_WORKSPACE_BASE": f"{probe['prefix']}/cache/flashinfer",  # it locks its files, so replicas can share
    }
