"""Lambda's API, with the routes that SkyPilot's client calls."""

import json
import time
from dataclasses import dataclass, field

from . import catalogue
from .world import Cloud

KEY = "secret_test_0123456789abcdef.MadeUpForTheMock"
TYPES = catalogue.TYPES["lambda"]
_STATUSES = {"up": "active", "booting": "booting", "dead": "unhealthy"}


@dataclass
class LambdaApi:
    cloud: Cloud
    failures: dict[str, list[int]] = field(default_factory=dict)  # a route's next statuses; 0 drops the connection
    over_quota: set[str] = field(default_factory=set)  # types
    ssh_keys: dict[str, str] = field(default_factory=dict)
    times: list[float] = field(default_factory=list)  # of the requests

    def __call__(self, request):
        self.times.append(time.monotonic())
        status, data = 401, "API key was invalid, expired, or deleted."
        route = f"{request.method} {request.path.removeprefix('/api/v1/')}"
        if self.failures.get(route):
            status, data = self.failures[route].pop(0), "Something went wrong."
        elif request.headers["Authorization"] == f"Bearer {KEY}":
            status, data = self._answer(route, json.loads(request.body or "null"), request.client)
        return status, json.dumps({"data": data} if status == 200 else {"error": {"code": status, "message": data}})

    def _answer(self, route, body, client):
        cloud = self.cloud
        if route == "GET instances":
            listed = cloud.listed(TYPES)
            return 200, [
                {"id": one.id, "name": one.name, "ip": one.ip, "status": _STATUSES[one.state]} for one in listed
            ]
        if route == "GET instance-types":
            return 200, {kind: self._type(kind) for kind in TYPES}
        if route == "GET ssh-keys":
            return 200, [{"name": name, "public_key": key} for name, key in self.ssh_keys.items()]
        if route == "POST ssh-keys":
            self.ssh_keys[body["name"]] = body["public_key"]
            return 200, body
        if route == "POST instance-operations/launch":
            kind = body["instance_type_name"]
            if kind in self.over_quota:
                return 400, "Your account's quota of GPUs is used up."
            assert body["ssh_key_names"][0] in self.ssh_keys
            made = cloud.launch(
                body["name"], kind, body["region_name"], TYPES[kind][1], body, user_data=body["user_data"]
            )
            return 200, {"instance_ids": [made.id]}
        if route == "POST instance-operations/terminate":
            ended = [one for one in cloud.listed(TYPES) if one.id in body["instance_ids"]]
            for instance in ended:
                instance.end(client)
            return 200, {"terminated_instances": [{"id": one.id} for one in ended]}
        return 404, "No such route."

    def _type(self, kind):
        return {
            "instance_type": {"price_cents_per_hour": round(100 * self.cloud.charges.get(kind, TYPES[kind][2]))},
            "regions_with_capacity_available": [{"name": name} for name in self.cloud.stock.get(kind, ())],
        }


def open_account(cloud: Cloud) -> LambdaApi:
    cloud.save_at_home(".lambda_cloud/lambda_keys", f"api_key={KEY}\n")
    cloud.sites["cloud.lambdalabs.com"] = api = LambdaApi(cloud)
    return api
