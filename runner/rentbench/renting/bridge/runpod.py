"""RunPod, through SkyPilot's client for its REST API. RunPod chooses the data center."""

import base64
from typing import Any

from sky.adaptors import runpod
from sky.provision.runpod import utils

from .messages import Machine, Request

IMAGE = "runpod/base:1.0.3-cuda1300-ubuntu2404"
LEAST_CUDA = "13.0"  # which is driver 580. A container cannot change its driver.
_STARTING = ("PROVISIONING", "STARTING", "RUNNING")  # a running Pod may still wait for its port


class Account:
    def __init__(self, request: Request) -> None:
        self._request, self._send = request, runpod.rest_request
        runpod.rest_request = self._send_extended

    def connect(self) -> None:
        self._pods()

    def obstacle(self, region: str) -> str:
        gpu = self._request.instance.split("_")[1]
        return "" if gpu in utils.GPU_NAME_MAP else f"SkyPilot does not know RunPod's name for {gpu}"

    def price(self, region: str) -> float:
        count, gpu, tier = self._request.instance.split("_")
        listed = runpod.rest_request("GET", f"/catalog/gpus/{runpod.path_segment(utils.GPU_NAME_MAP[gpu])}")
        return float(listed["price"][tier.lower()]) * int(count.removesuffix("x"))

    def create(self, region: str) -> None:
        utils.launch(
            cluster_name=self._request.name,
            node_type="head",
            instance_type=self._request.instance,
            region=region,
            zone="",
            disk_size=self._request.disk_gb,
            image_name=IMAGE,
            ports=None,
            public_key=self._request.public_key,
            preemptible=False,
            bid_per_gpu=0,
            docker_login_config=None,
        )

    def machines(self, region: str) -> list[Machine]:
        return [_machine(pod) for pod in self._pods()]

    def delete(self, region: str) -> None:
        for pod in self._pods():
            utils.remove(pod["id"])

    def tidy(self, region: str) -> None:
        """Nothing else was made."""

    def _pods(self) -> list[dict[str, Any]]:
        named = (pod for pod in utils._list_pods() if pod["name"] == f"{self._request.name}-head")
        return [pod for pod in named if pod["status"] != "TERMINATED"]

    def _send_extended(self, method: str, path: str, json: Any = None, params: Any = None) -> Any:
        """Add what SkyPilot cannot send, and open none of Ray's ports."""
        if (method, path) == ("POST", "/pods"):
            script = base64.b64encode(self._request.first_boot.encode()).decode()
            json = json | {
                "args": f"bash -c 'echo {script} | base64 --decode >/rentbench.sh && exec bash /rentbench.sh'",
                "ports": ["22/tcp"],
                "gpu": json["gpu"] | {"minCudaVersion": LEAST_CUDA},
            }
        return self._send(method, path, json, params)


def _machine(pod: dict[str, Any]) -> Machine:
    info = utils._parse_pod(pod)
    if "ssh_port" in info:
        return Machine("up", pod["status"], info["external_ip"], info["ssh_port"], usd_per_hour=pod.get("cost"))
    return Machine("starting" if pod["status"] in _STARTING else "dead", pod["status"])
