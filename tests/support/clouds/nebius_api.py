"""Nebius's gRPC API and its metadata service. The SDK's classes, which are generated from Nebius's protos, decode each
request and encode each reply, so a field or a method that the protos lack is an error."""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from importlib import import_module

import grpc
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from . import catalogue
from .world import GRPC_ADDRESS, Cloud

TYPE, HGX = TYPES = list(catalogue.TYPES["nebius"])
TOKEN = "token-of-the-users-key"
PROJECTS = {"project-west": "eu-west1", "project-us": "us-central1"}  # and none in eu-north1
_STATES = {"up": "RUNNING", "booting": "STARTING", "dead": "STOPPED"}
_NEED_AN_ADMIN = ("Group", "GroupMembership", "AccessPermit")


class RefusalError(Exception):
    pass


def _class(full_name):
    package, _, name = full_name.rpartition(".")
    return getattr(import_module(f"nebius.api.{package}"), name)


@dataclass
class NebiusApi(grpc.GenericRpcHandler):
    cloud: Cloud
    knows_key: bool = True
    is_admin: bool = True
    resources: dict = field(default_factory=dict)  # by id: its kind, and its metadata and spec
    _seen_starting: set = field(default_factory=set)

    def named(self, kind):
        return [one["metadata"].get("name") for one in self.of(kind)]

    def of(self, kind, parent=None):
        found = (one for its_kind, one in list(self.resources.values()) if its_kind == kind)
        return [one for one in found if parent in (None, one["metadata"]["parent_id"])]

    def service(self, details):
        _, service, name = details.method.split("/")
        method = _class(f"{service}Client").get_descriptor().methods_by_name[name]

        def handle(request, context):
            body = json.loads(request.to_json(preserving_proto_field_name=True))
            token = dict(context.invocation_metadata()).get("authorization", "").removeprefix("Bearer ")
            kind = service.rpartition(".")[2].removesuffix("Service")
            try:
                reply = self._answer(kind, name, body, token, context.peer().split(":")[1])
            except RefusalError as refusal:
                context.abort(grpc.StatusCode[refusal.args[0]], refusal.args[1])
            return _class(method.output_type.full_name).from_json(json.dumps(reply)).SerializeToString()

        return grpc.unary_unary_rpc_method_handler(handle, _class(method.input_type.full_name).FromString)

    def metadata(self, request):
        (mine,) = (one for one in self.cloud.listed(TYPES) if one.ip == request.client)
        account = mine.asked["spec"]["service_account_id"]
        values = {"/v1/instance-data/id": mine.id, "/v1/iam/sa/token/access_token": f"token-of-{account}"}
        return (200, values[request.path]) if request.headers["Metadata"] == "true" else (400, "")

    def _answer(self, kind, method, body, token, client):
        if kind == "TokenExchange":
            if not self.knows_key:
                raise RefusalError("INVALID_ARGUMENT", "Public Key not exists")
            return {"access_token": TOKEN, "token_type": "Bearer", "expires_in": 43200}
        if token != TOKEN and not (kind == "Instance" and self._may_edit(token, body["id"])):
            raise RefusalError("PERMISSION_DENIED", "no access")
        if kind in _NEED_AN_ADMIN and method == "Create" and not self.is_admin:
            raise RefusalError("PERMISSION_DENIED", "no access")
        if kind == "Project":
            projects = {id_: {"metadata": {"id": id_}, "status": {"region": place}} for id_, place in PROJECTS.items()}
            return projects[body["id"]] if method == "Get" else {"items": list(projects.values())}
        if kind == "Subnet":
            subnet = {"metadata": {"id": "subnet"}, "spec": {"network_id": "network"}}
            return subnet if method == "Get" else {"items": [subnet]}
        if kind == "Calculator":
            cost = {"total": {"cost": str(self.cloud.charges.get(TYPE, catalogue.TYPES["nebius"][TYPE][2]))}}
            return {"currency": "usd", "total_costs": [{"aggregation_unit": {"unit": "hour"}, "general": cost}]}
        return (
            self._change(kind, method, body, client)
            if method in ("Create", "Delete")
            else self._read(kind, method, body)
        )

    def _may_edit(self, token, instance_id):
        groups = [
            one["metadata"]["parent_id"]
            for one in self.of("GroupMembership")
            if token.endswith(one["spec"]["member_id"])
        ]
        needed = {"resource_id": self.resources[instance_id][1]["metadata"]["parent_id"], "role": "editor"}
        return any(one["spec"] == needed for group in groups for one in self.of("AccessPermit", group))

    def _change(self, kind, method, body, client):
        id_ = body.get("id") or f"{'compute' * (kind == 'Instance')}{kind.lower()}-{uuid.uuid4().hex[:18]}"
        if method == "Create":
            if kind == "Instance":
                self._launch(id_, body)
            self.resources[id_] = kind, body | {"metadata": body["metadata"] | {"id": id_}}
        else:
            if any(id_ in json.dumps(one["spec"]) for one in self.of("Instance")):
                raise RefusalError("FAILED_PRECONDITION", "it is in use")
            del self.resources[id_]
            for instance in self.cloud.listed(TYPES):
                if instance.id == id_:
                    instance.end(client)
        return {"id": "operation", "resource_id": id_, "status": {}, "finished_at": "2026-01-01T00:00:00Z"}

    def _launch(self, id_, body):
        spec, region = body["spec"], PROJECTS[body["metadata"]["parent_id"]]
        type_ = "{platform}_{preset}".format(**spec["resources"])
        if region not in self.cloud.stock.get(type_, ()):
            raise RefusalError("RESOURCE_EXHAUSTED", "Quota limit exceeded for compute.instance.gpu")
        kind, user_data = catalogue.TYPES["nebius"][type_][1], spec["cloud_init_user_data"]
        assert len(user_data) <= 32768
        self.cloud.launch(body["metadata"]["name"], type_, region, kind, body, user_data=user_data, id_=id_)

    def _read(self, kind, method, body):
        found = [self._with_status(one) if kind == "Instance" else one for one in self.of(kind, body.get("parent_id"))]
        if method.startswith("List"):
            return {"memberships" if method == "ListMembers" else "items": found}
        key = "name" if method == "GetByName" else "id"
        for one in found:
            if one["metadata"][key] == body[key]:
                if kind == "Instance":
                    self._seen_starting.add(one["metadata"]["id"])
                return one
        raise RefusalError("NOT_FOUND", f"{kind} not found")

    def _with_status(self, resource):
        (instance,) = (one for one in self.cloud.instances if one.id == resource["metadata"]["id"])
        address = {"address": f"{instance.ip}/32"}
        state = _STATES[instance.state] if instance.id in self._seen_starting else "STARTING"
        interfaces = [{"ip_address": address, "public_ip_address": address}]
        return resource | {"status": {"state": state, "network_interfaces": interfaces}}


def open_account(cloud: Cloud) -> NebiusApi:
    pem = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    key = rsa.generate_private_key(65537, 2048).private_bytes(*pem).decode()
    subject = {"alg": "RS256", "private-key": key, "kid": "publickey-1", "iss": "account-1", "sub": "account-1"}
    cloud.save_at_home(".nebius/credentials.json", json.dumps({"subject-credentials": subject}))
    cloud.save_at_home(".nebius/NEBIUS_TENANT_ID.txt", "tenant-1\n")
    api = NebiusApi(cloud)
    cloud.sites["metadata.nebius.internal"] = api.metadata
    server = grpc.server(ThreadPoolExecutor(4), [api])
    pair = [(cloud.folder / name).read_bytes() for name in ("key.pem", "certificate.pem")]
    with cloud.network.entered():
        server.add_secure_port(f"{GRPC_ADDRESS}:443", grpc.ssl_server_credentials([tuple(pair)]))
        server.start()
    cloud.stack.callback(lambda: server.stop(0).wait())
    return api
