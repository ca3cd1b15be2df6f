"""Lambda, through SkyPilot's client."""

import json
import time
from functools import cached_property, partialmethod
from typing import Any

import requests
from sky.provision.lambda_cloud import instance, lambda_utils

from .cloud import one_at_a_time
from .messages import Machine, Request

IMAGE_FAMILY = "lambda-stack-24-04"  # the default differs by region, and can have a driver that is too old
PAUSE_S = 1  # Lambda allows an account one request a second
TIMEOUT_S = 60
_STATES: dict[str, Any] = {"booting": "starting", "active": "up"}
_ENDED = ("terminating", "terminated")


class Account:
    def __init__(self, request: Request) -> None:
        self._request, self._send = request, lambda_utils._try_request_with_backoff
        lambda_utils._try_request_with_backoff = self._send_extended
        requests.Session.request = partialmethod(requests.Session.request, timeout=TIMEOUT_S)
        self._client = lambda_utils.LambdaCloudClient()
        self._listed: Any = None

    def connect(self) -> None:
        """Any other action shows a bad key by itself, and this request would delay it."""
        if self._request.action == "launch":
            self._listed = self._client.list_catalog().get(self._request.instance)

    def obstacle(self, region: str) -> str:
        if not self._listed:
            return f"Lambda does not list {self._request.instance} for your account"
        in_stock = (one["name"] for one in self._listed["regions_with_capacity_available"])
        return "" if region in in_stock else "sold out"

    def price(self, region: str) -> float:
        return float(self._listed["instance_type"]["price_cents_per_hour"]) / 100

    def create(self, region: str) -> None:
        name = f"{self._request.name}-head"
        self._client.create_instances(self._request.instance, region, name=name, ssh_key_name=self._key_name)

    def machines(self, region: str) -> list[Machine]:
        found = instance._filter_instances(self._request.name, None).values()
        return [
            Machine(_STATES.get(one["status"], "dead"), one["status"], one.get("ip") or "")
            for one in found
            if one["status"] not in _ENDED
        ]

    def delete(self, region: str) -> None:
        instance.terminate_instances(self._request.name)

    def tidy(self, region: str) -> None:
        """The SSH key stays for later machines."""

    @cached_property
    def _key_name(self) -> str:
        with one_at_a_time("ssh-key"):
            name, is_known = self._client.get_unique_ssh_key_name("rentbench", self._request.public_key)
            if not is_known:
                self._client.register_ssh_key(name, self._request.public_key)
        return str(name)

    def _send_extended(self, method: str, url: str, headers: dict[str, str], data: str | None = None) -> Any:
        """Add the fields that SkyPilot cannot send, and keep all bridges together within the rate limit."""
        if data and url.endswith("/launch"):
            more = {"image": {"family": IMAGE_FAMILY}, "user_data": self._request.first_boot}
            data = json.dumps(json.loads(data) | more)
        with one_at_a_time("request"):
            try:
                return self._send(method, url, headers, data)
            finally:
                time.sleep(PAUSE_S)
