"""A launch, a fallback and a release at AWS, Nebius and RunPod, through the real SkyPilot, on an island."""

import json

import pytest

from support.clouds import lambda_api, runpod_api
from support.faults import files_with, kill_all
from support.renting import (
    asked_for,
    assert_ends_itself,
    assert_engines_found_nothing,
    assert_none_left,
    let_engines_look_for,
    start,
)

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("skypilot")]


def assert_measured_and_released(project, cloud, home, offer, usd_per_hour):
    """The report has the provider's own price, which the catalogue lacks. No private key has left this computer."""
    assert [(row["offer"], row["usd_per_hour"], row["verdict"] != "invalid") for row in project.rows()] == [
        (offer, usd_per_hour, True)
    ]
    assert [instance for instance in cloud.instances if instance.ended_by == instance.ip] == []
    assert_none_left(project, cloud, home)
    (ssh_key,) = home.glob(f".local/state/rentbench/skypilot/{offer.split('-')[0]}/ssh-key")
    for secret in (ssh_key.read_text().splitlines()[3], lambda_api.KEY):
        assert files_with(secret, cloud.instances[-1].host.changes) == []
    assert not (home / ".sky").exists()


def assert_ends_itself_when_the_runner_dies_first(project, cloud, provider):
    """The runner and its launch are killed before the machine is up."""
    project.study("acme/two")
    project.write("group_vars/all.yml", {"rentbench_idle_timeout_s": 2})
    for kind in cloud.stock:
        cloud.defects[kind] = lambda instance: setattr(instance, "state", "booting")
    running = start(project, "rtx5090:4", provider=provider)
    instance = asked_for(running, cloud)
    kill_all(running)
    assert "It is up" not in running.output
    assert_ends_itself(instance)


def test_aws(project, cloud, home):
    from support.clouds import aws_api  # slow to import

    aws_api.open_account(cloud)
    cloud.charges = {aws_api.TYPE: 6.4}
    output = start(project, "rtx5090:4", provider="aws/eu-south-1,us-east-1").finish(1)
    assert "eu-south-1: An error occurred (AuthFailure)" in output
    assert "us-east-1: An error occurred (VcpuLimitExceeded)" in output and "your limit of 0" in output

    cloud.stock = {aws_api.TYPE: ["us-west-2"]}
    assert "aws charges $6.40 an hour" in start(project, "rtx5090:4", provider="aws").finish()
    assert_measured_and_released(project, cloud, home, "aws-4x", "6.4")
    (instance,) = cloud.instances
    assert (instance.region, instance.asked["ImageId"]) == ("us-west-2", max(aws_api.IMAGES))
    assert [name for name in instance.asked if name.startswith(("Iam", "InstanceMarket"))] == []
    assert files_with(aws_api.SECRET, instance.host.changes, home / ".local", project.folder) == []
    (group,) = aws_api.backend("us-west-2").describe_security_groups(groupnames=["rentbench"])
    assert [rule.from_port for rule in group.ingress_rules if rule.ip_range] == [22]

    assert_ends_itself_when_the_runner_dies_first(project, cloud, "aws")


def test_nebius(project, cloud, home):
    from support.clouds import nebius_api  # slow to import

    api = nebius_api.open_account(cloud)
    cloud.stock, cloud.charges = {nebius_api.TYPE: ["us-central1"]}, {nebius_api.TYPE: 2.8}
    api.knows_key = False
    output = start(project, "rtx5090:4", provider="nebius").finish(1)
    assert "nebius refuses your key" in output and "Public Key not exists" in output

    api.knows_key, api.is_admin = True, False
    cloud.save_at_home(".nebius/NEBIUS_PROJECT_ID.txt", "project-us\r\n")
    output = start(project, "rtx5090:4", provider="nebius").finish(1)
    assert "eu-north1, eu-west1: you have no project there; us-central1: your key may not set up" in output
    assert cloud.instances == []

    api.is_admin = True
    (home / ".nebius/NEBIUS_PROJECT_ID.txt").unlink()
    start(project, "rtx5090:4", provider="nebius").finish()
    assert_measured_and_released(project, cloud, home, "nebius-4x", "2.8")
    (instance,) = cloud.instances
    spec = instance.asked["spec"]
    assert (instance.region, spec["boot_disk"]["managed_disk"]["spec"]["type"]) == ("us-central1", "NETWORK_SSD_IO_M3")
    assert {permit["spec"]["resource_id"] for permit in api.of("AccessPermit")} == set(nebius_api.PROJECTS)
    assert (api.of("SecurityGroup"), api.of("SecurityRule")) == ([], [])
    key = json.loads((home / ".nebius/credentials.json").read_text())["subject-credentials"]["private-key"]
    assert files_with(key.splitlines()[3], instance.host.changes, project.folder) == []

    assert_ends_itself_when_the_runner_dies_first(project, cloud, "nebius")

    # The machine is looked for in its own project, although the user has chosen another since.
    (home / ".local/state/rentbench/skypilot/nebius/.nebius/NEBIUS_PROJECT_ID.txt").write_text("project-west")
    assert api.of("SecurityGroup", "project-us")
    assert "Released: nebius lists no" in project.rentbench("release")
    assert api.of("SecurityGroup", "project-us") == []


def test_a_team_at_nebius_shares_a_security_group_and_an_infiniband_cluster(project, cloud, home):
    from support.clouds import nebius_api

    api = nebius_api.open_account(cloud)
    project.study({"id": "acme/one", "nodes": 2}, gpus=8)
    cloud.stock = {nebius_api.HGX: ["us-central1"]}
    cloud.defects = {nebius_api.HGX: lambda instance: setattr(instance, "state", "booting")}
    running = start(project, "h200:8", "h200:8", provider="nebius")
    running.wait_until(lambda: len(api.of("Instance")) == 2, "both launches")
    (group,), (cluster,) = api.of("SecurityGroup", "project-us"), api.of("GpuCluster", "project-us")
    for instance in cloud.instances:
        assert instance.asked["spec"]["gpu_cluster"] == {"id": cluster["metadata"]["id"]}
        assert instance.asked["spec"]["network_interfaces"][0]["security_groups"] == [{"id": group["metadata"]["id"]}]
    rules = [rule["spec"].get("ingress") for rule in api.of("SecurityRule", group["metadata"]["id"])]
    assert {"source_security_group_id": group["metadata"]["id"]} in rules

    # The metadata service hands out the machine's token, and only to root.
    host = cloud.instances[0].host
    running.wait_until(host.path("/var/lib/rentbench-lease").exists, "the timer")
    ask = "curl -sS -m 9 -H 'Metadata: true' http://metadata.nebius.internal/v1/iam/sa/token/access_token 2>&1"
    assert host.run(ask).startswith("token-of-serviceaccount-")
    assert "connect to" in host.run(ask, user="nobody", check=False)

    running.process.terminate()
    running.finish(130)
    assert_none_left(project, cloud, home)
    assert (api.of("SecurityGroup"), api.of("GpuCluster")) == ([], [])


def test_runpod(project, cloud, home):
    """The first Pod exits, and is exchanged."""
    api = runpod_api.open_account(cloud)
    cloud.charges = {runpod_api.TYPE: 3.1}
    output = start(project, "rtx5090:4").finish(1)
    assert "runpod-4x cannot be had. RunPod REST error 400" in output and "no longer any instances" in output
    assert "lambda-4x cannot be had. us-east-1, us-west-1: sold out." in output

    cloud.stock = {runpod_api.TYPE: ["US"]}

    def prepare(instance):
        instance.state = "up" if cloud.instances else "dead"
        let_engines_look_for(api.pod_keys[instance.id], instance)

    cloud.defects = {runpod_api.TYPE: prepare}
    assert "is of no use: its status is EXITED" in start(project, "rtx5090:4").finish()
    assert_measured_and_released(project, cloud, home, "runpod-4x", "3.1")
    _, pod = cloud.instances
    assert (pod.asked["gpu"]["minCudaVersion"], pod.asked["ports"]) == ("13.0", ["22/tcp"])
    assert runpod_api.violations("POST", "/v2/pods", pod.asked | {"terminateAfter": "1h"})
    assert files_with(runpod_api.KEY, pod.host.changes, project.folder) == []
    assert_engines_found_nothing(pod)

    assert_ends_itself_when_the_runner_dies_first(project, cloud, "runpod")


def test_a_pod_that_is_restarted_without_a_runner_ends_itself(project, cloud):
    runpod_api.open_account(cloud)
    project.write("group_vars/all.yml", {"rentbench_idle_timeout_s": 10})
    cloud.stock, cloud.models.stalled = {runpod_api.TYPE: ["US"]}, {"acme/one"}
    running = start(project, "rtx5090:4", provider="runpod")
    running.wait_for("It is up")
    (pod,) = cloud.listed()
    pod.host.power_off()
    kill_all(running)
    assert not pod.ended_by
    pod.host.machine.start()
    assert_ends_itself(pod)
