"""RunPod's REST API. Each request is checked against the schema that RunPod publishes on npm."""

import functools
import json
import re
import shlex
import subprocess
import tarfile
import uuid
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

import jsonschema

from .. import image
from . import catalogue
from .world import Cloud

KEY = "rpa_MADEUPFORTHEMOCK0123456789abcdef"
TYPE = "4x_RTX5090_SECURE"
_GPU = "NVIDIA GeForce RTX 5090"
_PACKAGE = "@runpod/mcp-server@4.0.0"  # its list of tools is generated from RunPod's OpenAPI document
_STATUSES = {"up": "RUNNING", "booting": "STARTING", "dead": "EXITED"}


def _download(folder):
    name = subprocess.check_output(["npm", "pack", "--silent", _PACKAGE], cwd=folder, text=True).strip()
    with tarfile.open(folder / name) as package:
        sources = json.load(package.extractfile("package/dist/http.mjs.map"))["sourcesContent"]
    (tools,) = (text.partition("GeneratedTool[] =")[2] for text in sources if "GeneratedTool[] =" in text)
    script = f"const tools = {tools}\nconsole.log(JSON.stringify(tools))"
    (folder / "operations.json").write_text(subprocess.check_output(["node"], input=script, text=True))


@functools.cache
def operations():
    return json.loads(
        (image.cached(f"runpod-{_PACKAGE.rpartition('@')[2]}", _download) / "operations.json").read_text()
    )


def violations(method, path, body):
    """Return what RunPod's schema holds against a request."""
    for operation in operations():
        match = re.fullmatch(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", operation["path"]), path)
        if match and operation["method"] == method:
            given = match.groupdict() | ({} if body is None else {"body": body})
            return [one.message for one in jsonschema.Draft202012Validator(operation["inputSchema"]).iter_errors(given)]
    return [f"there is no operation {method} {path}"]


@dataclass
class RunPodApi:
    cloud: Cloud
    pod_keys: dict[str, str] = field(default_factory=dict)  # by the Pod's id

    def __call__(self, request):
        path, body = urlsplit(request.path).path, json.loads(request.body or "null")
        own_key = self.pod_keys.get(path.split("/")[3]) if path.startswith("/v2/pods/") else None
        if errors := violations(request.method, path, body):
            status, data = 422, "; ".join(errors)
        elif request.headers["Authorization"].removeprefix("Bearer ") not in (KEY, own_key):
            status, data = 401, "invalid api key"
        else:
            status, data = self._answer(request.method, unquote(path), body, request.client)
        if status >= 400:
            data = {"title": "Error", "status": status, "detail": data}
        return status, json.dumps(data) if data else ""

    def _answer(self, method, path, body, client):
        pods = self.cloud.listed([TYPE])
        if (method, path) == ("GET", "/v2/pods"):
            return 200, {"pods": [self.pod(one) for one in pods]}
        if (method, path) == ("GET", f"/v2/catalog/gpus/{_GPU}"):
            return 200, self.gpu()
        if (method, path) == ("POST", "/v2/pods"):
            return self._create(body)
        for pod in pods:
            if (method, path) == ("DELETE", f"/v2/pods/{pod.id}"):
                pod.end(client)
                return 204, None
        return 404, "not found"

    def _create(self, body):
        if not self.cloud.stock.get(TYPE):
            return 400, "There are no longer any instances available with the requested specifications."
        id_ = uuid.uuid4().hex[:14]
        self.pod_keys[id_] = f"rpa_POD{uuid.uuid4().hex}"
        command = [f"RUNPOD_POD_ID={id_}", f"RUNPOD_API_KEY={self.pod_keys[id_]}", *shlex.split(body["args"])]
        kind = catalogue.TYPES["runpod"][TYPE][1]
        return 201, self.pod(self.cloud.launch(body["name"], TYPE, "US", kind, body, command=command, id_=id_))

    def gpu(self):
        price = catalogue.TYPES["runpod"][TYPE][2] / 4
        described = {"id": _GPU, "name": "RTX 5090", "pool": None, "manufacturer": "NVIDIA", "memory": 32}
        tiers = {"price": {"secure": price, "community": 0}, "maxCount": {"secure": 8, "community": 0}}
        return described | tiers | {"secure": True, "community": False}

    def pod(self, one):
        ssh = {"host": one.ip, "port": 22, "username": "root", "command": f"ssh root@{one.ip}"}
        return {name: one.asked[name] for name in ("name", "image", "args", "disk", "ports", "cloud")} | {
            "id": one.id,
            "status": _STATUSES[one.state],
            "gpu": {name: one.asked["gpu"][name] for name in ("id", "count")},
            "ssh": {"proxy": None, "direct": ssh if one.state == "up" else None},
            "cost": self.cloud.charges.get(TYPE, catalogue.TYPES["runpod"][TYPE][2]),
            "actions": ["terminate"],
            "mounts": {},
            "env": {},
            "dataCenterId": "US-KS-2",
            "cudaVersion": "13.0",
            "locked": False,
            "globalNetworking": {"enabled": False},
            "createdAt": "2026-01-01T00:00:00Z",
            **dict.fromkeys(("registry", "template", "runtime", "startedAt")),
        }


def open_account(cloud: Cloud) -> RunPodApi:
    operations()  # while the registry can be reached
    cloud.save_at_home(".runpod/config.toml", f"apikey = '{KEY}'\n")  # as runpodctl saves it
    cloud.sites["api.runpod.io"] = api = RunPodApi(cloud)
    return api
