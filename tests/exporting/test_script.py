"""serve.sh and its real NGINX, in front of a stand-in server."""

import contextlib
import json
import os
import shlex
import signal
import socket

import httpx2
import psutil
import pytest

from rentbench.plugins.agent.host.processes import alive
from support import hosts
from support.exported import exported, script, served_run
from support.nspawn import wait_until
from support.project import BIN, LIMIT_S, ROOT

ODD = "a b'\"; $(touch ran) ${HOME} `id` \\ * #\n!x"
COMMAND = ["python", "-m", "echo_server", "{port}", "{model}", ODD, "--api-key", "***"]
ENV = {"PYTHONPATH": str(ROOT / "tests/standins"), "MODEL_DIR": str(ROOT), "SERVER_API_KEY": "sk $new"}


@pytest.fixture
def port():
    with hosts.free_ports() as first:
        yield first


@pytest.fixture
def client(port):
    with httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=None, trust_env=False) as made:
        yield made


@pytest.fixture
def start(project, results, port):
    """Exports two replicas of two GPUs each, and starts their script."""

    def started(routing="least-busy", **env):
        settings = {"command": shlex.join(COMMAND)}
        served_run(engine="other", args=COMMAND, settings=settings, env={"ODD": ODD}, routing=routing).write(results)
        return stack.enter_context(script(project, exported(results, port=port), BIN, **ENV | env))

    with contextlib.ExitStack() as stack:
        yield started


@contextlib.contextmanager
def stream(client, gate):
    """Yield what a replica sent first, while it holds back the rest of its answer, and the lines to come."""
    with client.stream("POST", "/v1/completions", content=str(gate)) as response:
        lines = response.iter_lines()
        yield json.loads(next(lines)), lines


def ready(running):
    """Wait until it serves, and return all of its processes."""
    running.wait_for("Ready at")
    return psutil.Process(running.process.pid).children(recursive=True)


def assert_ended(processes):
    lasting = [one for one in processes if alive(one)]
    wait_until(lambda: not any(map(alive, lasting)), "the end of every process", LIMIT_S)


def test_each_replica_gets_its_words_and_gpus_and_a_stop_lets_answers_finish(start, client, port, tmp_path):
    running = start(CUDA_VISIBLE_DEVICES="7,6,5,4")
    processes, gate = ready(running), tmp_path / "gate"
    with stream(client, gate) as (first, lines), stream(client, gate) as (second, _):
        seen = sorted((one["argv"], one["env"]["CUDA_VISIBLE_DEVICES"], one["env"]["ODD"]) for one in (first, second))
        words = [str(ROOT), ODD, "--api-key", "sk $new"]
        assert seen == [([str(port + 100), *words], "7,6", ODD), ([str(port + 200), *words], "5,4", ODD)]
        running.process.terminate()
        workers = [one for one in processes if alive(one) and "nginx: worker" in " ".join(one.cmdline())]
        wait_until(lambda: any(not alive(one) or "shutting" in " ".join(one.cmdline()) for one in workers), "a stop")
        gate.touch()
        assert list(lines) == ["end"]
    running.finish(0)
    assert_ended(processes)


def test_only_the_api_is_served_nothing_is_sent_twice_and_one_death_ends_all(start, client, tmp_path):
    running = start()
    processes = ready(running)
    assert {client.get(path).status_code for path in ("/health", "/v1/models")} == {200}
    assert {client.get(path).status_code for path in ("/", "/metrics", "/sleep", "/v1/load_lora_adapter")} == {404}
    assert client.post("/v1/completions", content=b"x" * (33 << 20)).status_code == 413
    assert client.post("/v1/responses", content=str(tmp_path / "received")).status_code == 502
    assert len((tmp_path / "received").read_text().split()) == 1

    running.process.send_signal(signal.SIGSTOP)  # so that NGINX is seen with one replica down
    victim = psutil.Process(client.get("/v1/models").json()["pids"][0])
    victim.kill()
    assert_ended([victim])
    statuses = {client.post("/v1/completions", content=os.devnull).status_code for _ in range(6)}
    running.process.send_signal(signal.SIGCONT)
    assert statuses == {200}
    assert "has ended, so the others are stopped" in running.finish(1)
    assert_ended(processes)


def test_requests_beyond_the_limit_get_429_and_the_health_check_still_passes(start, client, port):
    ready(start())
    with contextlib.ExitStack() as held:
        for _ in range(2 * 256):
            waiting = held.enter_context(socket.create_connection(("127.0.0.1", port)))
            waiting.sendall(
                b"POST /v1/completions HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\nExpect: 100-continue\r\n\r\n"
            )
            assert b"100 Continue" in waiting.recv(100)
        assert [client.get(path).status_code for path in ("/v1/models", "/health")] == [429, 200]


def test_sticky_routing_keeps_a_session_on_one_replica(start, client):
    ready(start("sticky"))
    sessions = [{"X-Session-ID": f"user-{number}"} for number in range(40)]
    ports = [client.get("/v1/models", headers=one).json()["argv"][0] for one in sessions * 2]
    assert (ports[:40] == ports[40:], len(set(ports))) == (True, 2)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"MODEL_DIR": ""}, "Set MODEL_DIR"),
        ({"SERVER_API_KEY": ""}, "Set SERVER_API_KEY"),
        ({"CUDA_VISIBLE_DEVICES": "0,1"}, "must name 4 GPUs"),
        ({"PYTHONPATH": ""}, "No module named echo_server"),
    ],
)
def test_what_is_missing_is_named(start, env, message):
    assert message in start(**env).finish(1)


def test_a_port_that_is_taken_is_not_mistaken_for_a_replica(start, port):
    with socket.create_server(("127.0.0.1", port + 200)):
        assert f"Port {port + 200} is in use" in start().finish(1)


def test_it_starts_without_a_home_as_under_systemd(start, monkeypatch, client):
    monkeypatch.delenv("HOME", raising=False)
    ready(start(XDG_CACHE_HOME=""))
    assert client.get("/v1/models").status_code == 200
