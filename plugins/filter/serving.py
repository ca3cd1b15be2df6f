"""The layout rule and the replicas' command lines, for roles and templates."""

from collections.abc import Callable

from ..plugin_utils import serving
from ..plugin_utils.layout import Layout


def replica_ports(base: int, gpus: int, tp: int, pp: int) -> list[int]:
    return Layout(int(gpus), int(tp), int(pp)).ports(int(base))


class FilterModule:
    def filters(self) -> dict[str, Callable[..., object]]:
        return {"replica_ports": replica_ports, "replicas": serving.replicas, "kv_connector": serving.kv_connector}
