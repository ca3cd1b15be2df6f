"""Secrets stay in their file."""

import contextlib
import threading

import psutil
import pytest

from support import engine
from support.faults import files_with, start_until_run
from support.project import ROOT

pytestmark = pytest.mark.slow

TOKEN = "hf_" + "planted0" * 4
OTHER_SECRET = "cloud-" + "key1" * 6
WRITTEN = {place: f"planted-in-{place}" for place in ("client", "env", "server")}  # in the study itself


@contextlib.contextmanager
def command_lines():
    """Collects those of every process meanwhile, the test host's included."""
    seen, done = set(), threading.Event()

    def watch():
        while not done.wait(0.1):
            seen.update(" ".join(process.info["cmdline"] or ()) for process in psutil.process_iter(["cmdline"]))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield seen
    finally:
        done.set()
        watcher.join()


def test_a_token_is_nowhere_but_in_its_own_file(project, machine, hub):
    project.study(
        "acme/gated",
        {"id": "acme/broken", "server_args": ["--standin-die", f"ValueError: {WRITTEN['server']} was refused"]},
        client_args=f"--header 'Authorization=Bearer {WRITTEN['client']}'",
        env={"FTP_PROXY": f"http://me:{WRITTEN['env']}@127.0.0.1:9"},
        server_args=f"--otlp-traces-endpoint http://me:{WRITTEN['server']}@127.0.0.1:9",
    )
    hub.gated, hub.token = {"acme/gated"}, TOKEN
    assert "acme/gated is gated. Accept its terms" in project.run(status=2)

    scratch = project.folder / "tmp"
    scratch.mkdir()
    project.env |= {"HF_TOKEN": TOKEN, "CLOUD_API_KEY": OTHER_SECRET, "TMPDIR": str(scratch)}
    project.env["ANSIBLE_LOCAL_TEMP"] = str(scratch / "ansible")
    prefix = machine.host.path(machine.prefix)
    places = [project.folder, *(machine.host.path(path) for path in ("/home", "/root", "/var/log", "/var/tmp", "/etc"))]
    with command_lines() as seen:
        running = start_until_run(project, machine, 8, "-vvvvvv")
        assert files_with(TOKEN, *places) == [str(prefix / "secrets/environment.json")]
        assert (prefix / "secrets/environment.json").stat().st_mode & 0o777 == 0o600
        assert files_with(OTHER_SECRET, *places) == []
        listening = machine.host.run("ss -Hltnp")
        engine.steer(machine.host)
        assert "EXEC ssh" in running.finish(1)

    assert "ValueError: *** was refused" in running.output
    assert "http://me:***@127.0.0.1:9" in (project.results / "report.html").read_text()
    assert files_with("\n".join(WRITTEN.values()), *places) == [str(project.folder / "study.yml")]

    assert any("vllm serve" in line for line in seen)
    assert not [line for line in seen if TOKEN in line or WRITTEN["client"] in line]
    assert files_with(TOKEN, *places) == []
    assert TOKEN not in machine.host.run("journalctl --no-pager --output=export; cat /tmp/* 2>/dev/null; true")
    assert all(seen.authorized for seen in hub.downloads("acme/gated"))
    ours = [line.split()[3] for line in listening.splitlines() if "users:" in line]
    assert len(ours) >= 4
    assert all(address.startswith("127.0.0.1:") for address in ours)


@pytest.mark.parametrize(
    "playbooks", [["site"], ["variables", "provision", "serve", "bench", "stop"]], ids=["site", "each alone"]
)
def test_ansible_shows_no_secret_however_verbose_it_is(project, machine, hub, playbooks):
    project.study(
        client_args="--header 'Authorization=Bearer planted-key' X-Team=planted-header",
        env={"FTP_PROXY": "http://me:planted-env@127.0.0.1:9"},
        server_args="--otlp-traces-endpoint http://me:planted-flag@127.0.0.1:9",
        on_finish="true planted-in-study",
    )
    commands = {"rentbench_on_idle": "true planted-idle", "rentbench_on_finish": "true planted-finish"}
    project.inventory("rtx5090", machine.host, **commands)
    project.env |= {"HF_TOKEN": TOKEN, "PIP_EXTRA_INDEX_URL": "http://me:planted-index@127.0.0.1:9/simple"}
    files = (ROOT / f"playbooks/{name}.yml" for name in playbooks)
    output = project.start("ansible-playbook", *files, "-i", "hosts.yml", "-vvvvvv").finish()
    assert ("EXEC ssh" in output, len(project.records())) == (True, 1)
    assert [line[:300] for line in output.splitlines() if "planted" in line] == []
    assert files_with("planted", project.results) == []
