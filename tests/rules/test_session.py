"""The runner's steps in one real ansible-playbook, on this computer and with nothing installed."""

import psutil
import pytest

from rentbench.control.session import Session
from support.nspawn import wait_until


@pytest.fixture
def session(project, monkeypatch):
    monkeypatch.setenv("ANSIBLE_LOCAL_TEMP", str(project.folder / "ansible"))
    project.inventory("cpu", ("local", {"ansible_connection": "local"}), rentbench_prefix=str(project.folder / "none"))
    started = Session([project.folder / "hosts.yml"], "local")
    yield started
    started.over.set()


def playbooks(project):
    commands = (" ".join(one.info["cmdline"] or ()) for one in psutil.process_iter(["cmdline"]))
    return [command for command in commands if str(project.folder) in command]


def test_a_failed_step_says_why_and_the_next_gets_a_new_playbook_which_ends_after_the_stop(session, project):
    failed = session.run("provision", {"rentbench_study": "missing.yml"})
    assert "missing.yml" in failed.failure("local")

    news = []
    stopped = session.run("stop", {}, on_news=news.append)
    assert (stopped.failure("local"), [one.text for one in news]) == (None, ["rentbench is not installed here"])
    wait_until(lambda: not playbooks(project), "the playbook's end")
    assert not list(project.folder.glob("ansible/*"))


def test_a_step_is_cancelled_before_it_begins_or_while_it_runs(session):
    heard = []
    assert session.run("stop", {}, heard.append, should_cancel=lambda: True).cancelled
    assert not heard
    assert session.run("stop", {}, heard.append, should_cancel=lambda: bool(heard)).cancelled
