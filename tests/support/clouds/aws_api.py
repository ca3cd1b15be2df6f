"""AWS is moto. Added to it are what it lacks: stock, a closed region, prices, and a real host for each instance."""

import base64
import io
import json
import os
import re
import threading
from dataclasses import dataclass

os.environ["MOTO_EC2_LOAD_DEFAULT_AMIS"] = "false"

from moto.core import DEFAULT_ACCOUNT_ID
from moto.ec2.models import ec2_backends
from moto.ec2.models.amis import Ami
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug import Request, Response
from werkzeug.serving import make_server

from .. import island
from ..nspawn import wait_until
from . import catalogue
from .world import Cloud

TYPE = "g9.12xlarge"
SECRET = "MadeUpSecretAccessKeyForTheMock0123456789"
CLOSED_REGION = "eu-south-1"
IMAGES = {"ami-0000000000000001a": "20260901", "ami-0000000000000002b": "20261201"}


def backend(region):
    return ec2_backends[DEFAULT_ACCOUNT_ID][region]


def _error(status, code, message):
    return Response(
        f"<Response><Errors><Error><Code>{code}</Code><Message>{message}</Message></Error></Errors></Response>", status
    )


@dataclass
class AwsApi:
    cloud: Cloud
    moto: DomainDispatcherApplication

    def __call__(self, environ, start_response):
        return self._answer(Request(environ))(environ, start_response)

    def _answer(self, request):
        body = request.get_data()
        region = re.search(r"Credential=\w+/\d+/([\w-]+)/", request.headers["Authorization"])[1]
        action = request.form.get("Action")
        if request.headers.get("X-Amz-Target", "").endswith(".GetProducts"):
            rate = {"pricePerUnit": {"USD": str(self.cloud.charges.get(TYPE, catalogue.TYPES["aws"][TYPE][2]))}}
            product = {"terms": {"OnDemand": {"term": {"priceDimensions": {"rate": rate}}}}}
            return Response(json.dumps({"PriceList": [json.dumps(product)]}))
        if region == CLOSED_REGION:
            return _error(401, "AuthFailure", "AWS was not able to validate the provided access credentials")
        if action == "RunInstances" and region not in self.cloud.stock.get(TYPE, ()):
            return _error(400, "VcpuLimitExceeded", "You have requested more vCPU capacity than your limit of 0 allows")
        response = Response.from_app(self.moto, request.environ | {"wsgi.input": io.BytesIO(body)}, buffered=True)
        if action == "RunInstances" and response.status_code == 200:
            self._boot(region, re.search(r"<instanceId>(.*?)<", response.get_data(as_text=True))[1], request.form)
        for instance in self.cloud.listed([TYPE]):
            if backend(instance.region).get_instance(instance.id).state == "terminated":
                instance.end(request.remote_addr)
        return response

    def _boot(self, region, id_, form):
        modelled, kind = backend(region).get_instance(id_), catalogue.TYPES["aws"][TYPE][1]
        user_data = base64.b64decode(form["UserData"]).decode()
        assert len(user_data) <= 16384
        name = next(tag["value"] for tag in modelled.get_tags() if tag["key"] == "Name")
        instance = self.cloud.launch(name, TYPE, region, kind, form.to_dict(), user_data=user_data, id_=id_)
        modelled.nics[0].public_ip = instance.ip

        def follow_shutdown():
            wait_until(
                lambda: instance.host.machine._keeper and not instance.host.machine._keeper.is_alive(), "its end", 3600
            )
            if not instance.ended_by and modelled.instance_initiated_shutdown_behavior == "terminate":
                instance.ended_by = instance.ip
                backend(region).terminate_instances([id_])

        threading.Thread(target=follow_shutdown, daemon=True).start()


def _prepare(region):
    """Give the default network the route to the internet that it has at AWS, and add Amazon's images."""
    ec2 = backend(region)
    ec2.reset()
    gateway = ec2.create_internet_gateway()
    ec2.attach_internet_gateway(gateway.id, ec2.default_vpc.id)
    for table in ec2.describe_route_tables():
        ec2.create_route(table.id, "0.0.0.0/0", gateway_id=gateway.id)
    for id_, date in IMAGES.items():
        name = f"Deep Learning Base OSS Nvidia Driver GPU AMI (Ubuntu 24.04) {date}"
        ec2.amis[id_] = Ami(ec2, id_, name=name, owner_alias="amazon", public=True, architecture="x86_64")


def open_account(cloud: Cloud) -> AwsApi:
    for region in catalogue.REGIONS["aws"]:
        _prepare(region)
    api = AwsApi(cloud, DomainDispatcherApplication(create_backend_app))
    with cloud.network.entered():
        server = make_server(island.GATEWAY, 5000, api, threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    cloud.stack.callback(server.shutdown)
    cloud.save_at_home(".aws/credentials", f"[work]\naws_access_key_id = MADEUP\naws_secret_access_key = {SECRET}\n")
    cloud.env |= {"AWS_PROFILE": "work", "AWS_ENDPOINT_URL": f"http://{island.GATEWAY}:5000"}
    cloud.env["AWS_EC2_METADATA_DISABLED"] = "true"
    return api
