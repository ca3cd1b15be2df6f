import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rentbench.analysis.runs import load
from rentbench.commands.import_results import import_results
from rentbench.importing.client_json import read_json
from rentbench.importing.convert import Given, to_record
from rentbench.importing.hardware import stated_gpus
from rentbench.importing.path_names import PathNames
from rentbench.importing.printed import read_tables
from rentbench.plugins.plugin_utils.errors import InputError
from rentbench.plugins.plugin_utils.records.client_result import ClientResult
from rentbench.plugins.plugin_utils.records.record import StatedLayout
from support import image
from support.printed import COMMAND, client_json, cloudrift, table, timed_json

JSON = json.dumps(client_json())


@pytest.fixture
def imported(tmp_path):
    """Imports files, given by name and text. Returns the exit status and the runs."""

    def run(files, **flags):
        for name, text in files.items():
            (tmp_path / name).write_bytes(text.encode())
        status = import_results([tmp_path / name for name in files], tmp_path / "out", **flags)
        return status, load([tmp_path / "out"]).runs if (tmp_path / "out").exists() else []

    return run


def prefixed(prefix, text):
    return "".join(f"{prefix}{line}\n" for line in text.splitlines())


FORMS = {
    "json": JSON,
    "json with a BOM and CRLF": "\ufeff" + json.dumps(client_json(), indent=1).replace("\n", "\r\n"),
    "a list": f"[{JSON}]",
    "a table": COMMAND + table(),
    "old labels": COMMAND + table(failed=None),
    "colours": COMMAND + prefixed("\x1b[0;36m(Bench pid=7)\x1b[0m ", table()),
    "a container's log": COMMAND + prefixed("client-1  | 2026-01-02T03:04:05Z ", table()),
    "thousands": COMMAND + table().replace("60000", "60,000").replace("1999.95", "1,999.95"),
    "arguments dumped": "Namespace(num_prompts=200, model='org/model', input_len=None, dataset_name='random', "
    f"random_input_len=300, random_output_len=100, random_range_ratio='0.0')\n{table()}",
    "CloudRift's": cloudrift(table()),
}


@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_run(imported, text):
    status, [run] = imported({"4xH100.log": text})
    record = run.record
    assert (status, record.origin, record.gpu, record.gpus, record.model) == (0, "imported", "h100", 4, "org/model")
    assert (record.workload.label, record.concurrency, run.failed) == ("300 / 100", 20, 0)
    assert (run.metrics.total_tok_s, run.metrics.p99_ttft_ms) == (1999.95, 1250.5)
    assert {"replica-down", "counter-mismatch", "cache-hits"} <= set(run.assessment.not_checked)


def test_a_run_is_stored_once_whatever_its_form(imported, tmp_path):
    files = {f"{index}_h100_x_4.txt": text for index, text in enumerate(FORMS.values())}
    imported(files)
    assert imported(files)[0] == 0
    assert len(list(tmp_path.glob("out/runs/*"))) == 1
    assert "h100: 1.91" in (tmp_path / "out/prices.yml").read_text()


def test_a_run_from_a_containers_image_is_updated(imported, tmp_path):
    imported({"4xH100.json": JSON})
    with image.scratch() as folder, image.overlay([tmp_path / "out"], folder / "changes", folder / "out"):
        assert import_results([tmp_path / "4xH100.json"], folder / "out", input_len=320, output_len=100) == 0
        assert [run.record.workload.label for run in load([folder / "out"]).runs] == ["320 / 100"]


def test_the_same_figures_under_another_gpu_are_pointed_out(imported, capsys):
    imported({"h100_x_4.json": JSON, "b200_x_4.json": JSON})
    assert "has the same figures under another GPU" in capsys.readouterr().err


def test_cloudrifts_settings_give_layout_and_count_and_no_secret_is_kept(imported, tmp_path):
    text = cloudrift(table(190, failed=None), extra="--enable-expert-parallel --api-key hf_planted")
    _, [run] = imported({"gcloud_RTXPro6000_org_model.txt": text})
    assert (run.record.gpu, run.record.gpus, run.failed, run.verdict) == ("pro6000", 4, 10, "invalid")
    assert run.record.layout == StatedLayout(tp=2, pp=1, replicas=2, expert_parallel=True)
    assert not any("hf_planted" in path.read_text() for path in tmp_path.glob("out/runs/*/*"))


def test_runs_with_other_server_flags_are_not_repeats(imported):
    extras = {40: "", 41: "", 42: "--kv-cache-dtype fp8"}
    _, runs = imported({"h100.txt": "".join(cloudrift(table(duration=s), extra=extra) for s, extra in extras.items())})
    setup = {run.metrics.duration_s: run.record.setup for run in runs}
    assert setup[40] == setup[41] != setup[42]


def test_each_table_in_a_log_takes_the_command_before_it(imported):
    steady = "=== Steady-State Metrics ===\nOutput token throughput (tok/s):    555.00\n"
    log = COMMAND + table() + steady + COMMAND.replace("org/model", "org/other") + table(duration=50)
    _, runs = imported({"h100x1.log": log})
    found = {(run.record.model, run.metrics.output_tok_s, run.metrics.steady_output_tok_s) for run in runs}
    assert found == {("org/model", 499.99, 555), ("org/other", 400, None)}


def test_a_multi_turn_result_keeps_its_workload(imported):
    turns = [{"turn_index": turn, "completed": 100, "total_input_tokens": 10000 + 40000 * turn} for turn in (0, 1)]
    chat = client_json(mode="multi_turn", turns_per_conversation=2, num_conversations=100, inter_turn_delay_ms=500)
    _, [run] = imported({"h100x1.json": json.dumps(chat | {"per_turn_metrics": turns})})
    assert run.record.workload.label == "2 turns of 100 / 100, 100 conversations, 0.5 s to think"


def test_lengths_that_are_not_stated_cannot_prove_a_full_output(imported):
    _, [run] = imported({"h100x1.json": JSON})
    assert "short-output" in run.assessment.not_checked


def test_flags_give_what_the_file_does_not(imported):
    text = json.dumps(client_json(model_id="./weights", tp="2", replicas="1"))
    _, [run] = imported({"run.json": text}, gpu="RTX 5090", gpus=3, model="org/model", output_len=128)
    assert (run.record.gpu, run.record.gpus, run.record.model) == ("rtx5090", 3, "org/model")
    assert run.findings == ["short-output"]


@pytest.mark.parametrize("flag", [{"gpu": "b200"}, {"gpus": 8}, {"model": "org/other"}, {"input_len": 1000}])
def test_a_flag_never_relabels_a_file_that_is_certain(imported, capsys, flag):
    assert imported({"h100x1.log": COMMAND + table()}, **flag) == (2, [])
    assert "but the file or its name says" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "text", "told"),
    [
        ("run.json", JSON, "Add --gpu TYPE --gpus N."),
        ("h100x1.log", table(), "Add --model ID."),
        ("h100x1.log", COMMAND.replace("org/model", "$MODEL") + table(), "Add --model ID."),
        ("h100x2.txt", cloudrift(table()), "used 4 GPUs"),
        ("h100x1.json", JSON[:90], "cut short"),
        ("h100x1.json", '{"name": "package"}', "not a result"),
        ("h100x1.json", json.dumps(client_json(output_throughput=4999.875)), "figures disagree"),
        ("h100x1.json", json.dumps(client_json(duration=-1)), "damaged (duration"),
        ("h100x1.log", COMMAND + table()[:330], "table is cut short"),
        ("h100x1.log", "starting\n", "no `Serving Benchmark Result`"),
        ("h100x1.log", "\0\1", "not a text file"),
    ],
)
def test_a_file_that_cannot_be_imported_is_named_and_the_rest_are(imported, capsys, name, text, told):
    assert imported({name: text})[0] == 2
    assert told in capsys.readouterr().err
    status, runs = imported({name: text, "b200x1.json": JSON})
    assert (status, [run.record.gpu for run in runs]) == (1, ["b200"])
    assert name in capsys.readouterr().err


def test_a_folder_is_searched_and_its_own_records_are_passed_over(tmp_path):
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep/h100x1.json").write_text(JSON)
    (tmp_path / "notes.md").write_text("not a result")
    assert [import_results([tmp_path], tmp_path / "out") for _ in range(2)] == [0, 0]
    assert len(load([tmp_path / "out"]).runs) == 1


def test_limits_are_refused(imported, monkeypatch, capsys):
    monkeypatch.setattr("rentbench.importing.files.MAX_FILE_BYTES", 100)
    assert imported({"h100x1.json": JSON})[0] == 2
    assert "larger than the limit" in capsys.readouterr().err
    monkeypatch.setattr("rentbench.commands.import_results.MAX_RUNS", 1)
    with pytest.raises(InputError, match="2 files are over the limit"):
        imported({"a.json": JSON, "b.json": JSON})


@pytest.mark.parametrize(
    ("name", "gpu", "gpus"),
    [
        ("b200_x_8_org_model.txt", "b200", 8),
        ("2xRTX 5090.json", "rtx5090", 2),
        ("4x4090.log", "rtx4090", 4),
        ("RTX-PRO-6000x2.log", "pro6000", 2),
        ("mixtral-8x7b-h100.json", "h100", None),
        ("h100_8x7b.json", "h100", None),
        ("gh200_x_1.json", "gh200", 1),
        ("gb200_x_4.json", "gb200", 4),
        ("h100_pcie_x_2.json", "h100pcie", 2),
        ("8xA100-SXM4-80GB.log", "a10080gb", 8),
        ("rtx_6000_ada_x_2.json", "rtx6000ada", 2),
        ("mi300x_x_8.json", "mi300x", 8),
        ("rtx_5090_d_x_2.json", "rtx5090d", 2),
        ("h100_vs_h200.log", None, None),
        ("h100_x_8_L4.json", "h100", 8),
        ("length_4090.json", None, None),
    ],
)
def test_a_name_gives_only_what_is_certain(name, gpu, gpus):
    stated = stated_gpus(None, None, [name.rpartition(".")[0]])
    assert (stated.gpu, stated.gpus or None) == (gpu, gpus)


def converted(results):
    """The total throughput of each result, or None where it is refused. Any error but InputError fails the test."""
    rates = []
    for found in results:
        try:
            if isinstance(found, InputError):
                raise found
            to_record(found, "h100x4.log", PathNames(("h100x4",)), Given(model="org/model"))
            rates.append(ClientResult.model_validate(found.figures).total_throughput)
        except InputError:
            rates.append(None)
    return rates


TRUE_TOK_S = pytest.approx(1999.95, abs=0.06)  # without its own line, it follows from the rounded duration
NEEDED_ROWS = ("Successful requests", "Benchmark duration", "Total input", "Total generated", "Output token")
ODD_VALUES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.lists(st.integers())


@given(st.integers(1, 100_000), st.floats(0.5, 100_000), st.sampled_from([0, None]))
def test_any_table_is_read_as_printed(completed, duration, failed):
    assert converted(read_tables(table(completed, failed, duration))) == [round(completed * 400 / duration, 2)]


@pytest.mark.parametrize("row", table().splitlines(keepends=True)[1:-1], ids=lambda row: row.partition(":")[0])
def test_a_table_is_refused_only_if_it_lacks_a_row_that_a_cost_needs(row):
    expected = None if row.startswith(NEEDED_ROWS) else TRUE_TOK_S
    assert converted(read_tables(table().replace(row, ""))) == [expected]


@settings(max_examples=300)
@given(st.integers(0, 1500), st.integers(0, 200), st.text("=:-\n 09x{'\\", max_size=3))
def test_a_mangled_table_is_refused_or_true_and_the_one_before_it_is_still_read(start, length, junk):
    text = cloudrift(table())
    mangled = text[:start] + junk + text[start + length :]
    whole, *others = converted(read_tables(cloudrift(table(duration=80)) + mangled))
    assert whole == 1000
    assert others in ([], [None], [pytest.approx(1999.95, rel=0.011)])


@given(st.sampled_from(["date", "backend", "num_prompts", "max_concurrency", "mode"]), ODD_VALUES)
def test_json_is_read_whatever_stands_beside_its_figures(key, value):
    assert converted(read_json(json.dumps(client_json(**{key: value})))) == [1999.95]


@pytest.mark.parametrize("value", [None, True, 0, -1, 7, float("nan"), "x", [1]], ids=str)
@pytest.mark.parametrize("key", ["duration", "total_input_tokens", "total_output_tokens", "output_throughput"])
def test_json_with_a_wrong_figure_is_refused(key, value):
    assert converted(read_json(json.dumps(client_json(**{key: value})))) == [None]


@settings(max_examples=200)
@given(st.sampled_from([*client_json(), "gpu", "gpus", "tp", "per_turn_metrics", "steady_state"]), ODD_VALUES)
def test_json_with_any_value_is_refused_or_true_and_the_next_result_is_still_read(key, value):
    changed, whole = converted(read_json(json.dumps([client_json(**{key: value}), timed_json(80)])))
    assert changed in (None, pytest.approx(1999.95, rel=0.011))
    assert whole == 1000


@pytest.mark.parametrize(
    ("name", "flag", "gpu"),
    [
        ("h100_x_8.json", "H100 PCIe", "h100pcie"),
        ("a100_80gb_x_8.json", "a100", "a100"),
        ("a100_x_8.json", "A100 SXM", "a100sxm"),
        ("run_x_8.json", "AMD Instinct MI300X", "mi300x"),
        ("h100_pcie_x_8.json", "H100 NVL", None),
    ],
)
def test_a_flag_may_name_a_product_of_the_files_family_and_not_another_product(imported, name, flag, gpu):
    _, runs = imported({name: JSON}, gpu=flag, gpus=8)
    assert [run.record.gpu for run in runs] == ([gpu] if gpu else [])


@pytest.mark.parametrize(("then", "now"), [("a6000", "rtxa6000"), ("h100", "h100pcie")])
def test_a_run_that_the_first_release_stored_under_another_name_is_not_stored_again(imported, tmp_path, then, now):
    imported({"run.json": JSON}, gpu=now, gpus=8)
    (path,) = tmp_path.rglob("record.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"gpu": then}))
    path.parent.rename(path.parent.with_name(path.parent.name[:-6] + "000000"))
    assert [run.record.gpu for run in imported({"run.json": JSON}, gpu=now, gpus=8)[1]] == [then]
