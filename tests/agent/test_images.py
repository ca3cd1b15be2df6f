"""Images' names, what a container is given, and a pull that goes wrong. tests/real/test_images.py has real runtimes."""

import base64
import json
import signal
from dataclasses import replace

import psutil
import pytest

from rentbench.plugins.agent.host.home import AgentError, Home
from rentbench.plugins.agent.host.processes import alive
from rentbench.plugins.agent.launchers import mounts, runtime_commands
from rentbench.plugins.agent.launchers.mounts import Mount
from rentbench.plugins.agent.launchers.runtime import Runtime
from rentbench.plugins.agent.launchers.runtime_commands import Container
from rentbench.plugins.agent.programs import pull
from rentbench.plugins.agent.serving import replica_set
from rentbench.plugins.plugin_utils.errors import InputError
from rentbench.plugins.plugin_utils.protocol.images import Image

DIGEST, OTHER = (f"sha256:{letter * 64}" for letter in "ab")
LOGIN = {"RENTBENCH_REGISTRY": "nvcr.io", "RENTBENCH_REGISTRY_USER": "$oauthtoken", "RENTBENCH_REGISTRY_PASSWORD": "k"}
NVIDIAS = "/opt/nvidia/nvidia_entrypoint.sh"
CONTAINER = Container("one", "acme/engine:1", ["serve"], {}, "tests=1", 1, {})


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("ubuntu", "docker.io/library/ubuntu:latest"),
        ("vllm/vllm-openai:v0.35.0", "docker.io/vllm/vllm-openai:v0.35.0"),
        ("index.docker.io/lmsysorg/sglang", "docker.io/lmsysorg/sglang:latest"),
        ("localhost/a", "localhost/a:latest"),
        ("registry:5000/a/b_c:1", "registry:5000/a/b_c:1"),
        ("registry:5000", "docker.io/library/registry:5000"),
        (f"nvcr.io/nvidia/tensorrt-llm/release:1.2@{DIGEST}", f"nvcr.io/nvidia/tensorrt-llm/release@{DIGEST}"),
    ],
)
def test_a_name_is_read_as_docker_reads_it(name, reference):
    assert Image.of(name).reference == reference


@pytest.mark.parametrize(
    "name", ["", "--privileged", "Acme/Engine", "https://a.io/b", "a b", "a@sha256:12", "u:pw@a.io/b"]
)
def test_what_is_no_name_is_refused(name):
    with pytest.raises(InputError, match="not an image's name"):
        Image.of(name)


@pytest.mark.parametrize("name", ["nvidia/a", "nvcr.io.example.com/a", "nvcr.io:5000/a", "example.com/nvcr.io/a"])
def test_a_password_goes_to_no_other_registry(name):
    assert runtime_commands.login_file(Image.of(name), LOGIN) is None


@pytest.mark.parametrize(
    ("registry", "name", "key"),
    [("https://nvcr.io/", "nvcr.io/a/b", "nvcr.io"), ("docker.io", "acme/b", "https://index.docker.io/v1/")],
)
def test_a_password_is_filed_under_its_registry(registry, name, key):
    written = runtime_commands.login_file(Image.of(name), LOGIN | {"RENTBENCH_REGISTRY": registry})
    assert json.loads(written) == {"auths": {key: {"auth": base64.b64encode(b"$oauthtoken:k").decode()}}}


def test_a_password_without_a_registry_is_refused():
    with pytest.raises(AgentError, match="Export all three"):
        runtime_commands.login_file(Image.of("acme/b"), LOGIN | {"RENTBENCH_REGISTRY": ""})


@pytest.mark.parametrize(("registry", "checked"), [("127.0.0.1:5000", False), ("127.0.0.1.example.com", True)])
def test_only_loopback_goes_without_a_certificate(registry, checked):
    assert ("--tls-verify=false" not in runtime_commands.pull("podman", Image.of(f"{registry}/a"), None)) == checked


def test_the_digest_is_the_one_that_this_registry_has_for_the_tag():
    listed = [f"mirror.io/acme/a@{OTHER}", f"acme/a@{DIGEST}"]
    assert runtime_commands.digest_of(Image.of("acme/a"), {"RepoDigests": listed}) == DIGEST
    listed = [f"docker.io/acme/a@{DIGEST}", f"docker.io/acme/a@{OTHER}"]
    assert runtime_commands.digest_of(Image.of("acme/a"), {"RepoDigests": listed, "Digest": OTHER}) == OTHER


def test_a_container_counts_its_own_gpus_from_zero():
    container = replace(CONTAINER, gpus=(6, 4), env={"CUDA_VISIBLE_DEVICES": "6,4"})
    assert runtime_commands.env_file(container) == "CUDA_VISIBLE_DEVICES=1,0\n"


@pytest.mark.parametrize(
    ("entry_point", "argv", "kept"),
    [
        ([NVIDIAS], ["trtllm-serve"], NVIDIAS),
        ([NVIDIAS], [NVIDIAS, "trtllm-serve"], None),
        (["vllm", "serve"], ["vllm", "serve", "/model"], None),
        (None, ["serve"], None),
    ],
)
def test_only_nvidias_entry_point_is_kept(entry_point, argv, kept):
    assert runtime_commands.entry_point(argv, {"Config": {"Entrypoint": entry_point}}) == kept


def test_only_a_docker_that_is_shut_down_is_taken_to_have_no_containers(project):
    def runtime(program):
        return Runtime({"name": "docker", "program": str(program), "sudo": False, "version": "", "storage": ""})

    broken = project.write("broken", "#!/bin/sh\necho 'Error: database is locked' >&2\nexit 125\n")
    said = "Cannot connect to the Docker daemon at unix:///var/run/docker.sock. Is the docker daemon running?"
    down = project.write("down", f"#!/bin/sh\necho '{said}' >&2\nexit 1\n")
    for program in (broken, down):
        program.chmod(0o755)
    assert runtime(down).labelled("a=b") == []
    with pytest.raises(AgentError, match="database is locked"):
        runtime(broken).labelled("a=b")


def test_a_stop_that_the_runtime_fails_leaves_no_secret_in_a_log_or_a_file_of_flags(project):
    home, broken = Home(project.folder), project.write("broken", "#!/bin/sh\necho 'permission denied' >&2\nexit 1\n")
    broken.chmod(0o755)
    flags = project.write("run/replica-0/secret-flags.yaml", "api-key: planted-key")
    log = project.write("logs/replica-0.log", "started with planted-key")
    home.write("runtime", {"name": "docker", "program": str(broken), "sudo": False, "version": "", "storage": ""})
    home.write("serving", {"argv": ["serve", "--api-key", "planted-key"]})
    with pytest.raises(AgentError, match="permission denied"):
        replica_set.stop(home)
    assert (flags.exists(), log.read_text()) == (False, "started with ***")
    assert home.read("serving"), "The next stop needs it"


def test_a_value_cannot_add_a_variable():
    with pytest.raises(AgentError, match="KEY has a line break"):
        runtime_commands.env_file(replace(CONTAINER, env={"KEY": "a\nOTHER=b"}))


def test_a_container_sees_models_and_named_files_and_no_key(project, monkeypatch):
    home = project.write("home/config.json", "{}").parent
    monkeypatch.setenv("HOME", str(home))
    key = project.write("home/.ssh/key", "")
    key.chmod(0o600)
    template, draft = project.write("home/chat.jinja", ""), project.write("home/draft/config.json", "{}").parent
    blob = project.write("home/hub/models--a--b/blobs/1", "{}")
    project.write("home/hub/models--a--b/blobs/2", "another revision's")
    model = blob.parents[1] / "snapshots/c"
    model.mkdir(parents=True)
    (model / "config.json").symlink_to("../../blobs/1")
    words = [f"--template={template}", json.dumps({"model": str(draft)}), *map(str, (key, key.parent, home, model))]
    found = mounts.for_replica(str(model), [*words, "/", "/bin/sh", "/absent"])
    assert set(found) == {Mount(str(path), str(path)) for path in (model, blob, template, draft)}

    (model / "tokenizer.json").symlink_to(key)
    with pytest.raises(AgentError, match="leads out of its folder"):
        mounts.for_replica(str(model), [])


@pytest.fixture
def pulling(project, monkeypatch):
    """Return a function that pulls with a runtime whose `pull` is a shell script, and returns the error if any."""
    monkeypatch.setattr(pull, "BACK_OFF_S", (0, 0))
    monkeypatch.setattr(pull, "POLL_S", 0.01)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    home, log = Home(project.folder), project.write("logs/pull.log", "")
    project.write("secrets/environment.json", json.dumps(LOGIN))

    def run(script):
        inspected = json.dumps([{"RepoDigests": [f"nvcr.io/a@{DIGEST}"]}])
        text = f"#!/bin/sh\ncd {home.prefix}\n[ $1 = image ] && exec echo '{inspected}'\n"
        program = project.write("runtime", f"{text}echo $$ >>attempts\nexec >>{log} 2>&1\n{script}\n")
        program.chmod(0o755)
        found = {"name": "podman", "program": str(program), "sudo": False, "version": "5", "storage": str(home.prefix)}
        home.write("runtime", found)
        home.write("pull", {"image": "nvcr.io/a"})
        pull.run(home)
        attempts = (
            list(map(int, (home.prefix / "attempts").read_text().split()))
            if (home.prefix / "attempts").exists()
            else []
        )
        assert not any(alive(psutil.Process(pid)) for pid in attempts if psutil.pid_exists(pid))
        assert not home.registry_login.exists()
        return len(attempts), home.read("pull").get("error") or home.read("images")["nvcr.io/a"]

    return run


def test_a_pull_survives_a_lost_connection(pulling):
    script = "[ $(wc -l <attempts) = 3 ] || { echo 'Error: reading blob: unexpected EOF'; exit 125; }"
    assert pulling(script) == (3, DIGEST)


@pytest.mark.parametrize(
    ("said", "attempts", "remedy"),
    [
        ('Head "http://r/v2/a/manifests/1": no basic auth credentials', 1, "RENTBENCH_REGISTRY_PASSWORD"),
        ("reading manifest 1 in r/a: unauthorized: authentication required", 1, "RENTBENCH_REGISTRY_PASSWORD"),
        ("manifest for r/a:2 not found: manifest unknown: manifest unknown", 1, "its tag"),
        ("write /usr/lib/a: no space left on device", 1, "Free some room"),
        ('Get "http://r/v2/": dial tcp 127.0.0.1:5001: connect: connection refused', 3, "the host's network"),
    ],
)
def test_only_a_failure_that_may_pass_is_tried_again(pulling, said, attempts, remedy):
    made, error = pulling(f"echo '{said}'; exit 1")
    assert (made, said in error, remedy in error) == (attempts, True, True)


def test_a_pull_that_stalls_is_ended(pulling, monkeypatch):
    monkeypatch.setattr(pull, "STALL_S", 0.3)
    monkeypatch.setattr(pull.disks, "space", lambda _: (10**12, 10**12))
    assert "no progress" in pulling("exec sleep 600")[1]


def test_a_silent_pull_goes_on_while_the_disk_fills_and_leaves_it_some_room(pulling, monkeypatch):
    free = iter(range(20 * 10**9, 0, -(10**8)))
    monkeypatch.setattr(pull, "STALL_S", 0)
    monkeypatch.setattr(pull.disks, "space", lambda _: (next(free), 10**12))
    assert "GB left. Free some room" in pulling("exec sleep 600")[1]
