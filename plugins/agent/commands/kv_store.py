"""Prepare the place where replicas keep a KV cache beyond the GPU's memory."""

import shutil
from pathlib import Path

from ...plugin_utils.protocol.messages import KvStoreRequest, Reply
from ..host import engine_user, kv_folder
from ..host.home import AgentError, Home
from ..host.models import size_of


def begin(home: Home, request: KvStoreRequest) -> bool:
    shared_memory = shutil.disk_usage("/dev/shm").total
    if request.memory_bytes > shared_memory:
        raise AgentError(
            f"The replicas' KV caches in host memory need {request.memory_bytes / 1e9:.0f} GB of /dev/shm, which"
            f" has {shared_memory / 1e9:.0f} GB. Lower kv_memory_gb, or enlarge /dev/shm."
        )
    if not request.path:
        return False
    folder = Path(request.path)
    created = kv_folder.create(folder)
    if user := engine_user.for_starting(home):
        user.allow_writing(folder)
    room = shutil.disk_usage(folder).free + size_of(folder)
    if request.room_bytes > room:
        raise AgentError(
            f"One run writes about {request.room_bytes / 1e9:.1f} GB of KV cache, and {folder.parent} has room for"
            f" {room / 1e9:.1f} GB. Set kv_folder to a larger disk, or shorten the workload."
        )
    stores = home.read("kv-stores")
    if created or str(folder) not in stores:
        home.write("kv-stores", stores | {str(folder): kv_folder.speed(folder)})
    return created


def poll(home: Home, request: KvStoreRequest) -> Reply:
    speed = home.read("kv-stores").get(request.path)
    told = f"the KV store writes {speed['write_mb_s']} MB/s and reads {speed['read_mb_s']} MB/s" if speed else ""
    return Reply(progress=told)
