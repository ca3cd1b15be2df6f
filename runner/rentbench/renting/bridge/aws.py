"""AWS, through SkyPilot's provisioner. The machine has no role and no key: shutting down deletes it."""

import json
import os
from pathlib import Path
from typing import Any

from sky.adaptors import aws
from sky.provision.aws import config, instance

from .cloud import one_at_a_time, provision_config
from .messages import Machine, Request

IMAGE = "Deep Learning Base OSS Nvidia Driver GPU AMI (Ubuntu 24.04) ????????"  # Amazon's, with the date
SECURITY_GROUP = {"GroupName": "rentbench", "ManagedBySkyPilot": False}  # one in each region, which stays
DISK = {"VolumeType": "gp3", "Iops": 4000, "Throughput": 1000, "Encrypted": True, "DeleteOnTermination": True}
GLOBAL_REGION = "us-east-1"  # answers for identities and prices
_PRICED_AS = {"operatingSystem": "Linux", "tenancy": "Shared", "preInstalledSw": "NA", "capacitystatus": "Used"}


class Account:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._images: dict[str, Any] = {}  # by region
        os.environ["HOME"] = request.user_home  # for the user's profiles and single sign-on

    def connect(self) -> None:
        self._require_same_account(aws.client("sts", region_name=GLOBAL_REGION).get_caller_identity()["Account"])

    def obstacle(self, region: str) -> str:
        """This is also the first question to a region, which fails where the account may not use it."""
        named = [{"Name": "name", "Values": [IMAGE]}, {"Name": "architecture", "Values": ["x86_64"]}]
        images = aws.client("ec2", region_name=region).describe_images(Owners=["amazon"], Filters=named)["Images"]
        if not images:
            return f"there is no image named {IMAGE.rstrip(' ?')}"
        self._images[region] = max(images, key=lambda one: one["Name"])
        return ""

    def price(self, region: str) -> float:
        wanted = _PRICED_AS | {"instanceType": self._request.instance, "regionCode": region, "marketoption": "OnDemand"}
        filters = [{"Type": "TERM_MATCH", "Field": field, "Value": value} for field, value in wanted.items()]
        pricing = aws.client("pricing", region_name=GLOBAL_REGION)
        (product,) = pricing.get_products(ServiceCode="AmazonEC2", Filters=filters)["PriceList"]
        (term,) = json.loads(product)["terms"]["OnDemand"].values()
        (rate,) = term["priceDimensions"].values()
        return float(rate["pricePerUnit"]["USD"])

    def create(self, region: str) -> None:
        wanted = provision_config(self._place(region), self._node(region))
        with one_at_a_time("security-group"):
            prepared = config.bootstrap_instances(region, self._request.name, wanted)
        del prepared.node_config["IamInstanceProfile"]
        instance.run_instances(region, self._request.name, self._request.name, prepared)

    def machines(self, region: str) -> list[Machine]:
        statuses = instance.query_instances(self._request.name, self._request.name, self._place(region))
        found = []
        for status, _ in statuses.values():
            if status.name == "UP":
                running = instance.get_cluster_info(region, self._request.name).instances.values()
                found += [Machine("up", "running", one.external_ip or "") for one, *_ in running]
            else:
                found.append(Machine("starting" if status.name == "INIT" else "dead", status.name.lower()))
        return found

    def delete(self, region: str) -> None:
        instance.terminate_instances(self._request.name, self._place(region))

    def tidy(self, region: str) -> None:
        """The security group can be deleted only minutes later, so it stays for the next machine."""

    def _require_same_account(self, account: str) -> None:
        """Another profile's account would list no machine, and so seem to confirm a release."""
        noted = Path(self._request.folder, "aws-account")
        if self._request.action == "launch":
            noted.write_text(account)
        elif noted.exists() and noted.read_text() != account:
            raise RuntimeError(f"it is in the account {noted.read_text()}, and your credentials are those of {account}")

    def _place(self, region: str) -> dict[str, Any]:
        return {"region": region, "use_internal_ips": False, "security_group": SECURITY_GROUP}

    def _node(self, region: str) -> dict[str, Any]:
        image = self._images[region]
        return {
            "InstanceType": self._request.instance,
            "ImageId": image["ImageId"],
            "BlockDeviceMappings": [
                {"DeviceName": image["RootDeviceName"], "Ebs": DISK | {"VolumeSize": self._request.disk_gb}}
            ],
            "UserData": self._request.first_boot,
            "InstanceInitiatedShutdownBehavior": "terminate",
            "MetadataOptions": {"HttpTokens": "required"},
            "IamInstanceProfile": None,  # or SkyPilot would make a role with full access to EC2 and S3
        }
