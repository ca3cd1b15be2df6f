"""The agent's archive as a host starts it."""

import base64
import json
import subprocess
import sys
import zipfile

import pytest

from rentbench.plugins.lookup.agent_archive import LookupModule

START = """
import runpy, sys
runpy.run_path(sys.argv.pop(1), run_name="__main__")
print(sys.modules["plugins.agent.main"].__file__)
"""


@pytest.fixture
def archive(tmp_path):
    path = tmp_path / "agent.pyz"
    path.write_bytes(base64.b64decode(LookupModule().run([])[0]))
    return path


def status(archive):
    """What the agent says, and the file that Python loaded it from."""
    said = subprocess.check_output([sys.executable, "-I", "-c", START, archive, "run", "status", "sweep"], text=True)
    reply, loaded = said.splitlines()
    return json.loads(reply)["doing"], loaded


def test_it_is_compiled_once_and_again_when_it_changes(archive):
    answer = status(archive)
    (copy,) = archive.parent.glob("cache/*")
    assert answer == ("nothing is running", f"{copy}/plugins/agent/main.pyc")
    made = copy.stat().st_mtime_ns
    assert (status(archive), copy.stat().st_mtime_ns) == (answer, made)

    with zipfile.ZipFile(archive, "a") as packed:
        packed.writestr("newer.py", "")
    _, loaded = status(archive)
    (newer,) = set(archive.parent.glob("cache/*")) - {copy}
    assert loaded == f"{newer}/plugins/agent/main.pyc"


def test_it_answers_where_no_copy_can_be_written(archive):
    (archive.parent / "cache").touch()
    assert status(archive) == ("nothing is running", f"{archive}/plugins/agent/main.py")
