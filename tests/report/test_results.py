import json
import shutil
import subprocess

import pytest

from rentbench.analysis.runs import load
from rentbench.analysis.runs import loading as module
from rentbench.plugins.plugin_utils.errors import InputError
from support.records import made_run
from support.reports import content_in, said


def test_a_copy_is_one_run_and_a_second_measurement_is_another(results, tmp_path):
    made_run().write(results)
    shutil.copytree(results, tmp_path / "copy")
    made_run(tok_s=1010, started_at="2026-02-02").write(tmp_path / "again")
    runs = load([results, tmp_path / "copy", tmp_path / "again", results]).runs
    assert [run.metrics.output_tok_s for run in runs] == [1000, 1010]
    assert len({run.record.key for run in runs}) == 1


def test_a_failed_attempt_stays_visible_beside_the_finished_run(results):
    failed = made_run(error="the host rebooted", started_at="2025-12-31")
    (failed.write(results, "key-failed-1") / "client.json").write_text('{"duration": 1')
    made_run().write(results)
    made_run("b200").write(results, ".draft")
    assert [(run.verdict, run.findings) for run in load([results]).runs] == [("invalid", ["run-failed"]), ("valid", [])]


@pytest.mark.parametrize(
    ("file", "content", "told"),
    [
        ("record.json", "", "record.json is damaged"),
        ("record.json", '{"format": 1}', "setup: Field required"),
        ("record.json", '{"format": 2}', "format 2, and this rentbench reads format 1. Upgrade"),
        ("client.json", '{"duration": NaN}', "client.json is damaged"),
        ("samples.json", '{"t": [0, 1], "replicas": [{"running": ["x"]}]}', "samples.json is damaged"),
    ],
)
def test_a_damaged_record_is_named_and_the_rest_are_read(results, file, content, told):
    made_run().write(results)
    (made_run("b200").write(results, "broken") / file).write_text(content)
    loaded = load([results])
    assert [run.record.gpu for run in loaded.runs] == ["h100"]
    assert "runs/broken is left out" in loaded.problems[0]
    assert told in loaded.problems[0]


def test_a_skipped_cell_is_listed_only_while_it_has_no_run(results):
    made_run().write(results)
    cells = [{"gpu": "h100", "gpus": gpus, "model": "org/model", "reason": "no fit"} for gpus in (1, 2)]
    (results / "skipped.json").write_text(json.dumps(cells))
    assert [cell.gpus for cell in load([results]).skipped] == [1]


def test_another_kind_of_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="not a results folder"):
        load([tmp_path])


def test_too_many_runs_are_refused_before_any_is_read(results, monkeypatch):
    monkeypatch.setattr(module, "MAX_RUNS", 2)
    for name in "abc":
        (results / "runs" / name).mkdir()
    with pytest.raises(InputError, match="3 runs are over the limit of 2"):
        load([results])


@pytest.mark.parametrize(
    ("name", "edit", "is_flagged"),
    [
        ("client.json", lambda data: data.replace(b"1000", b"1001"), True),
        ("record.json", lambda data: data.replace(b'"gpus": 2', b'"gpus": 1'), True),
        ("record.json", lambda data: data.replace(b"\n", b"\r\n"), False),
        (".DS_Store", lambda _: b"x", False),
    ],
)
def test_a_record_that_was_changed_after_it_was_written_is_flagged(import_files, name, edit, is_flagged):
    (run,) = import_files({"h100_x_2.json": made_run().client | {"model_id": "org/model", "max_concurrency": 10}})
    folder = import_files.out / "runs" / run.name
    subprocess.run(["sha256sum", "--check", "--strict", "SHA256SUMS"], cwd=folder, check=True, capture_output=True)
    assert "record-changed" not in run.findings
    (folder / name).touch()
    (folder / name).write_bytes(edit((folder / name).read_bytes()))
    assert ("record-changed" in load([import_files.out]).runs[0].findings) == is_flagged
    assert ("files were changed after it was stored" in said(content_in(import_files.out))) == is_flagged
