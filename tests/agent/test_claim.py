"""The claim on a host, and what the host does when its controller has gone."""

import threading
import time
from unittest.mock import Mock

import pytest

from rentbench.plugins.module_utils import claim, idle
from rentbench.plugins.plugin_utils.files import locked
from support.nspawn import wait_until


def test_a_claim_refuses_others_until_it_is_released_or_the_machine_restarts(tmp_path, monkeypatch):
    for _ in range(2):
        claim.take(tmp_path, "first", "box", "/results/first")
    for sweep, host in (("second", "box"), ("first", "the same machine under another name")):
        with pytest.raises(claim.InUseError, match="/results/first"):
            claim.take(tmp_path, sweep, host, None)
    claim.release(tmp_path)
    claim.take(tmp_path, "second", "box", None)
    monkeypatch.setattr(claim, "_boot", lambda: "another boot")
    assert claim.holder(tmp_path) is None


@pytest.fixture
def watch(tmp_path, monkeypatch):
    monkeypatch.setattr(idle, "POLL_S", 0.01)
    monkeypatch.setattr(idle, "RETRY_S", 0.01)
    (tmp_path / "run").mkdir()
    (tmp_path / idle.FILE).write_text("id")

    def start(command, timeout_s):
        watcher = threading.Thread(target=idle.watch, args=(tmp_path, "id", f"cd {tmp_path}; {command}", timeout_s))
        watcher.start()
        return watcher

    yield start
    idle.disarm(tmp_path)


@pytest.mark.parametrize("lock", [idle.BENCH_LOCK, idle.INSTALL_LOCK])
def test_on_idle_waits_for_the_work_in_hand_and_is_repeated_until_it_succeeds(tmp_path, watch, lock, monkeypatch):
    pauses = []
    monkeypatch.setattr(idle, "time", Mock(wraps=time, sleep=lambda seconds: pauses.append(time.sleep(seconds))))
    with locked(tmp_path / lock):
        watcher = watch("echo $RENTBENCH_RECORDS >> ran; test $(wc -l < ran) = 3", 0)
        wait_until(lambda: len(pauses) > 3, "the watcher to have looked again and again")
        assert not (tmp_path / "ran").exists()
    wait_until(lambda: not watcher.is_alive(), "on_idle")
    assert (tmp_path / "ran").read_text().splitlines() == [str(tmp_path / "runs")] * 3


def test_a_watcher_that_is_replaced_or_disarmed_ends_without_running_anything(tmp_path, watch):
    watcher = watch("touch ran", 60)
    (tmp_path / idle.FILE).write_text("a later one")
    wait_until(lambda: not watcher.is_alive(), "its end")
    assert not (tmp_path / "ran").exists()
