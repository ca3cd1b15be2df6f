"""A record counts as copied back only by its content."""

import pytest

from rentbench.plugins.plugin_utils.records import copying, run_folder
from support import image
from support.records import made_run


@pytest.fixture
def sent(tmp_path):
    there = made_run().write(tmp_path / "host")
    return tmp_path / "runs", there.name, copying.files(there), copying.digest(there)


def test_a_record_that_changed_on_the_way_is_not_stored(sent):
    runs, name, files, digest = sent
    for changed in (files | {"client.json": files["client.json"].replace("1", "2", 1)}, {"record.json": "{}"}):
        assert copying.keep(runs, name, changed, digest) is None
    assert run_folder.names(runs) == []
    assert copying.digest(copying.keep(runs, name, files, digest)) == digest


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: (folder / "record.json").write_text(""),
        lambda folder: (folder / "client.json").unlink(),
        lambda folder: (folder / "client.json").write_text((folder / "client.json").read_text().replace("1", "2", 1)),
    ],
    ids=["empty", "missing", "one digit"],
)
def test_a_damaged_copy_is_replaced_and_set_aside(sent, damage):
    runs, name, *_, digest = sent
    damage(copying.keep(*sent))
    assert copying.digest(runs / name) != digest
    assert copying.digest(copying.keep(*sent)) == digest
    assert (run_folder.names(runs), len(list(runs.glob(".damaged-*")))) == ([name], 1)


def test_a_damaged_copy_from_a_containers_image_is_replaced(sent):
    runs, name, files, digest = sent
    (copying.keep(*sent) / "client.json").unlink()
    with image.scratch() as folder, image.overlay([runs], folder / "changes", folder / "runs"):
        assert copying.digest(copying.keep(folder / "runs", name, files, digest)) == digest


def test_a_file_managers_own_file_is_no_damage(sent):
    (copying.keep(*sent) / ".DS_Store").write_bytes(b"\xff")
    assert copying.digest(sent[0] / sent[1]) == sent[3]


def test_two_hosts_attempts_at_one_run_are_both_kept(sent, tmp_path):
    runs, name, *_, digest = sent
    copying.keep(*sent)
    other = made_run(started_at="2031-01-01T00:00:00+00:00").write(tmp_path / "other")
    for _ in range(2):
        copying.keep(runs, name, copying.files(other), copying.digest(other))
    assert [copying.digest(runs / kept) for kept in run_folder.names(runs)] == [digest, copying.digest(other)]
