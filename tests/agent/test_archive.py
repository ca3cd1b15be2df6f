"""The agent's archive as a host starts it, and the copy of it that stays between calls."""

import base64
import json
import os
import subprocess
import sys
import zipfile

import psutil
import pytest

from rentbench.plugins.lookup.agent_archive import LookupModule
from rentbench.plugins.plugin_utils.files import locked
from support.nspawn import wait_until

START = """
import runpy, sys
runpy.run_path(sys.argv.pop(1), run_name="__main__")
print(sys.modules["plugins.agent.main"].__file__)
"""


@pytest.fixture
def archive(tmp_path_factory):
    path = tmp_path_factory.mktemp("prefix") / "agent.pyz"
    path.write_bytes(base64.b64decode(LookupModule().run([])[0]))
    (path.parent / "run").mkdir()
    yield path
    for process in agents(path):
        process.kill()


def agents(archive):
    return [one for one in psutil.process_iter(["cmdline"]) if (one.info["cmdline"] or [])[1:2] == [str(archive)]]


def status(archive):
    """What the agent says, and the file that Python loaded it from."""
    said = subprocess.check_output([sys.executable, "-I", "-c", START, archive, "run", "status", "sweep"], text=True)
    reply, loaded = said.splitlines()
    return json.loads(reply)["doing"], loaded


def call(archive, command, request="{}"):
    """Its stderr also lists each module that the calling process loaded."""
    env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    argv = [sys.executable, archive, command]
    return subprocess.run(argv, input=request, env=env, capture_output=True, text=True, timeout=60, check=False)


def answered_itself(called):
    assert json.loads(called.stdout)["error"] is None
    return "plugins.agent.exchange" in called.stderr


def test_it_holds_all_that_it_imports(archive):
    names = zipfile.ZipFile(archive).namelist()
    modules = [name.removesuffix(".py").replace("/", ".") for name in names if name.startswith("plugins/agent/")]
    script = f"import sys; sys.path.insert(0, {str(archive)!r}); import {', '.join(modules)}; print(plugins.__file__)"
    assert "agent.pyz" in subprocess.check_output([sys.executable, "-I", "-c", script], text=True)


def test_it_is_unpacked_once_and_again_when_it_changes(archive):
    answer = status(archive)
    (copy,) = archive.parent.glob("cache/*")
    assert answer == ("nothing is running", f"{copy}/plugins/agent/main.py")
    (compiled,) = copy.glob("plugins/agent/__pycache__/main.*")
    made = compiled.stat().st_mtime_ns
    assert (status(archive), compiled.stat().st_mtime_ns) == (answer, made)

    with zipfile.ZipFile(archive, "a") as packed:
        packed.writestr("newer.py", "")
    _, loaded = status(archive)
    (newer,) = set(archive.parent.glob("cache/*")) - {copy}
    assert loaded == f"{newer}/plugins/agent/main.py"


def test_it_answers_where_no_copy_can_be_written(archive):
    (archive.parent / "cache").touch()
    assert status(archive) == ("nothing is running", f"{archive}/plugins/agent/main.py")


def test_only_the_first_call_loads_the_agent_and_a_stop_leaves_no_process(archive):
    assert [answered_itself(call(archive, name)) for name in ("collect", "collect", "collect")] == [True, False, False]
    (socket,) = archive.parent.glob("run/agent-*")
    assert socket.stat().st_mode & 0o077 == 0

    crashed = call(archive, "collect", "no request")
    assert (crashed.returncode, crashed.stdout, "JSONDecodeError" in crashed.stderr) == (1, "", True)

    assert not answered_itself(call(archive, "stop"))
    wait_until(lambda: not agents(archive), "the resident agent's end", 20)
    assert not socket.exists()
    assert answered_itself(call(archive, "stop"))
    assert not agents(archive)


def test_a_call_answers_by_itself_once_the_resident_agent_is_outdated_or_dead(archive):
    call(archive, "collect")
    with zipfile.ZipFile(archive, "a") as packed:
        packed.writestr("newer.py", "")
    assert answered_itself(call(archive, "collect"))
    for process in agents(archive):
        process.kill()
    wait_until(lambda: not agents(archive), "their end")
    assert [answered_itself(call(archive, "collect")) for _ in range(2)] == [True, False]


def test_a_stop_ends_a_call_that_would_start_something_afterwards(archive):
    lock = archive.parent / "run/begin.lock"
    call(archive, "collect")
    with locked(lock):
        late = subprocess.Popen([sys.executable, archive, "claim"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        late.stdin.write(b'{"sweep": "late"}')
        late.stdin.close()
        wait_until(lambda: str(lock) in [file.path for one in agents(archive) for file in one.open_files()], "a wait")
        call(archive, "stop")
    assert late.stdout.read() == b""
    assert not (archive.parent / "run/claim.json").exists()
