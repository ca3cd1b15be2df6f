"""A model's own code finds no key on its host, and leaves nothing behind. The stand-in engine does the looking."""

import json

import pytest

from rentbench.plugins.module_utils import engine_account
from support import engine, hardware, island
from support.nspawn import wait_until
from support.project import ROOT, rented

pytestmark = pytest.mark.slow

KEY = "planted-key"
SECRET_URL = "http://me:for-the-engine@127.0.0.1:9"
LOCKED_KIB = 4321


def plant_keys(machine):
    """Only /etc/rentbench and the SSH key have modes that keep others out. One file is meant to be found."""
    host, home = machine.host, machine.host.home
    files = [home / name for name in (".lambda_cloud/lambda_keys", "key.txt", ".cache/huggingface/token")]
    files += ["/etc/rentbench/key", "/etc/rp_environment", "/etc/profile.d/container_env_var.sh", "/etc/meant"]
    for path in files:
        host.write(path, f"export KEY={KEY}\n")
    host.write(home / ".ssh/id_ed25519", KEY, 0o600)
    host.write("/etc/environment", f"RUNPOD_API_KEY={KEY}\nNVIDIA_API_KEY={KEY}\nANY_NAME={KEY}\nNCCL_DEBUG=WARN\n")
    host.run(f"chmod 700 /etc/rentbench; chown -R {host.user} {home}/.ssh {home}/.cache {home}/.lambda_cloud")
    host.run(f"install -m 4755 /usr/bin/id {hardware.STATE}/setuid-id")
    files += [home / ".ssh/id_ed25519", machine.prefix / "secrets/environment.json"]
    files += [machine.prefix / "secrets/on_idle/order.json"]
    host.write(hardware.STATE / "known-paths.json", json.dumps(list(map(str, files))))


def keep_a_model_as_the_hub_does(host, hub):
    """Its files are links to private ones, next to the Hub's token."""
    cache = host.home / ".cache/huggingface/hub/models--acme--own"
    host.path(cache / "snapshots/main").mkdir(parents=True)
    for number, (name, data) in enumerate(hub.files("acme/one").items()):
        if "/" not in name:
            host.write(cache / f"blobs/{number}", data, 0o600)
            host.path(cache / "snapshots/main" / name).symlink_to(f"../../blobs/{number}")
    return str(cache / "snapshots/main")


@pytest.mark.parametrize("container", [False, True], ids=["sudo", "container"])
def test_an_engine_finds_no_key_cannot_become_root_and_leaves_nothing_behind(project, hub, container):
    with island.made() as network, rented(hardware.RTX_5090, container=container, installed=True) as machine:
        host = machine.host
        host.move_to(network)
        project.wrapper = ["nsenter", f"--net={network.namespace}"]
        model = keep_a_model_as_the_hub_does(host, hub)
        plant_keys(machine)
        host.run(f"chmod {700 if container else 750} {host.home}; chmod -R go= {machine.prefix}")
        host.write("/etc/security/limits.d/tests.conf", f"{host.user} - memlock {LOCKED_KIB}\n")
        project.env["HF_TOKEN"] = KEY
        project.inventory("rtx5090", host, rentbench_on_idle=f"true {KEY}")
        settings = {"client": "python", "measure": "batch", "kv_cache": "folder", "kv_memory_gb": 0.001}
        settings |= {"server_args": f"--otlp-traces-endpoint {SECRET_URL}", "env": {"FTP_PROXY": SECRET_URL}}
        project.study({"id": model, "trust_remote_code": True}, **settings)

        engine.steer(host, looks_for=KEY, hold_at=8)
        running = project.start_run()
        running.wait_until(lambda: engine.calls(host, "hold"), "the run")
        listening = [line.split()[4] for line in host.run("ss -Hltun").splitlines()]
        assert host.run(f"find {machine.prefix}/kv-store -name blocks") == ""  # it was emptied for the run
        assert host.run("pgrep -cf ^a-stray") == "2\n"
        assert "for-the-engine" not in host.run("ps -eww -o args; journalctl", check=False)
        engine.steer(host)
        running.finish()
        assert [call["argv"][-1] for call in engine.calls(host, "serve")] == [SECRET_URL] * 2

        looks = engine.calls(host, "look")
        assert [look["program"] for look in looks] == ["serve", "serve", "bench"]
        for look in looks:
            assert look["found"] == ["/etc/meant"]
            assert look["user"].startswith("rentbench-")
            assert set(look["groups"]) - {"render"} == {look["user"], "video"}
            assert (look["sudo"], look["setuid_gives"], look["writable"]) == (False, look["user"], [])
            assert list(look["sockets"].values()) == [False] * max(2, len(look["sockets"]))
            assert (look["locked_memory"], look["env"]["NCCL_DEBUG"]) == (LOCKED_KIB * 1024, "WARN")
        assert [one for one in listening if not one.startswith("127.0.0.1:")] == [f"{host.address}:{host.port}"]
        uid = host.run(["id", "-u", looks[0]["user"]]).strip()
        (rule,) = (line for line in host.run("ip -details rule").splitlines() if f"uidrange {uid}-{uid}" in line)
        assert all(words in rule for words in ("to 169.254.0.0/16", "-6 dport 80 prohibit", "proto kernel"))

        (row,), (samples,) = project.rows(), project.records("samples.json").values()
        assert (row["failed"], row["verdict"] != "invalid") == ("0", True)
        assert all(one["api_server_cpu_s"][-1] > 0 and one["engine_core_cpu_s"][-1] == 0 for one in samples["replicas"])
        assert machine.programs() == []
        assert host.run(f"find /dev/shm {machine.prefix}/kv-store {machine.prefix}/secrets -mindepth 1") == ""


def test_without_root_engines_run_as_the_login_until_it_has_sudo(project, machine):
    host, sudoers = machine.host, f"/etc/sudoers.d/{machine.host.user}"
    project.study(server_args=f"--otlp-traces-endpoint {SECRET_URL}")

    def serve():
        """Return the output, and the users of the engines."""
        playbooks = (ROOT / f"playbooks/{name}.yml" for name in ("provision", "serve"))
        output = project.start("ansible-playbook", *playbooks, "-i", "hosts.yml").finish()
        assert "for-the-engine" not in host.run("ps -eww -o args")
        return output, [line.split()[1] for line in machine.programs() if "VLLM::EngineCore" in line]

    host.run(f"mv {sudoers} /root/sudoers")
    output, users = serve()
    assert ("engines run as the login" in output, users) == (True, [host.user] * 2)
    host.run(f"mv /root/sudoers {sudoers}")
    output, users = serve()
    assert ("engines run as the login" in output, users) == (False, [engine_account.name_for(machine.prefix)] * 2)
    assert [call["argv"][-1] for call in engine.calls(host, "serve")] == [SECRET_URL] * 4

    # Each engine ends with the process that stands for it, however that ends.
    host.run(f"kill -9 $(awk 1 {machine.prefix}/run/replica-*/group)")
    wait_until(lambda: not any("VLLM::" in line for line in machine.programs()), "the engines' end")
