import codecs
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rentbench.control.inventory import Overrides
from rentbench.plugins.plugin_utils.config import flags, study
from rentbench.plugins.plugin_utils.config.settings import Settings
from rentbench.plugins.plugin_utils.errors import InputError

PLAIN = "prices:\n  h100: 2.68\nconcurrency: [64, 128]\nmodels:\n  - id: acme/one\n"


def test_the_inventory_beats_the_study_which_beats_the_catalogue(sweep):
    def dtype(study_args, **variables):
        planned = sweep({"models": ["acme/one"], "server_args": study_args}, "cpu", **variables)
        return planned.cells[0].job.server.args["--dtype"], planned.cells[0].job.server.args["--kv-cache-memory-bytes"]

    assert dtype({}) == (["float32"], ["268435456"])
    assert dtype({"--dtype": "half"}) == (["half"], ["268435456"])
    assert dtype({"--dtype": "half"}, server_args="--dtype bfloat16") == (["bfloat16"], ["268435456"])
    assert dtype({"--dtype": False}) == (None, ["268435456"])


@pytest.mark.parametrize(
    ("whole", "part"),
    [
        ({"kind": "multi-turn", "turns": 6}, {"think_time_s": 2}),
        ({"kind": "repeated-prefix", "prefix_len": 500}, {"input_len": 0}),
        ({"kind": "repeated-prefix", "prefix_len": 500}, {"kind": "repeated-prefix", "prefixes": 4}),
    ],
)
def test_any_layer_can_change_one_key_of_a_workload(sweep, whole, part):
    by_model = sweep({"workload": whole, "models": [{"id": "acme/one", "workload": part}]})
    flagged = Overrides.parse(None, settings=[f"workload.{key}={value}" for key, value in part.items()])
    by_flag = sweep({"workload": whole, "models": ["acme/one"]}, workload=flagged.variables["rentbench_workload"])
    for planned in (by_model, by_flag):
        assert planned.cells[0].job.settings.workload.model_dump(exclude_unset=True) == whole | part


def test_a_workload_whose_keys_do_not_suit_its_kind_is_refused(sweep):
    with pytest.raises(InputError, match=r"acme/one on h100 .* turns has no effect on a random workload"):
        _ = sweep(PLAIN + "workload: {turns: 3}\n").cells


def test_within_a_study_the_more_particular_setting_wins(sweep):
    layers = {"waves": 1, "repeats": 1, "tp": 1, "pp": 1, "stall_timeout_s": 1}
    model = {
        "id": "acme/one",
        "tp": 3,
        "pp": 3,
        "stall_timeout_s": 3,
        "per_gpu": {"H100": {"pp": 4, "stall_timeout_s": 4}},
    }
    layers |= {"per_gpu": {"h100": {"repeats": 2, "tp": 2}, "h200": {"waves": 9}}, "models": [model]}
    settings = sweep(layers | {"variants": {"only": {"stall_timeout_s": 5}}}).cells[0].job.settings
    assert (settings.waves, settings.repeats, settings.tp, settings.pp, settings.stall_timeout_s) == (1, 2, 3, 4, 5)


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + PLAIN.encode(),
        PLAIN.encode("utf-16"),
        PLAIN.replace(" ", "\N{NO-BREAK SPACE}").encode(),
        PLAIN.replace("\n", "\r\n").encode(),
        PLAIN.replace("2.68", "$2.68").encode(),
        PLAIN.replace("2.68", "2,68").encode(),
        PLAIN.replace("h100", "H100").encode(),
        PLAIN.replace("h100", "NVIDIA H100 80GB HBM3").encode(),
        PLAIN.replace("[64, 128]", "64, 128").encode(),
        PLAIN.replace("[64, 128]", "64; 128").encode(),
        PLAIN.replace("id: acme/one", "https://huggingface.co/acme/one").encode(),
    ],
)
def test_ordinary_forms_read_alike(project, content):
    (project.folder / "other.yml").write_bytes(content)
    assert study.load(project.folder / "other.yml") == study.load(project.write("plain.yml", PLAIN))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN + "concurency: 3\n", r"study.yml, line 6: concurency: unknown key. Did you mean 'concurrency'\?"),
        (PLAIN + "    sever_args: -x\n", r"line 6: models.0.sever_args: unknown key. Did you mean 'server_args'\?"),
        (PLAIN + "workload: {input_length: 3}\n", r"line 6: workload.input_length: .* 'input_len'"),
        (PLAIN + "input_len: 3\n", "belongs in the workload"),
        (PLAIN + "trust_remote_code: true\n", "belongs in a model's entry"),
        (PLAIN + "concurrency: 3\n", "line 6: concurrency is given twice"),
        (PLAIN + "\ttp: 2\n", "line 6: not valid YAML .* spaces, not tabs"),
        (PLAIN + "tp: 0\n", "line 6: tp: Input should be greater than or equal to 1, not 0"),
        (PLAIN + "tp: yes\n", "line 6: tp: .*number"),
        (PLAIN + "num_prompts: 1.000\n", "line 6: num_prompts: .*1000"),
        (PLAIN + "workload: {input_len: 8.000}\n", "line 6: workload.input_len: .*1000"),
        (PLAIN + "num_prompts: 0100\n", "line 6: .*0100"),
        (PLAIN + "server_args: --port 80\n", "--port cannot be given here"),
        (PLAIN + "server_args: [--tensor_parallel_size=2]\n", "Set tp instead"),
        (PLAIN + "env: {HF_TOKEN: x}\n", "looks like a secret"),
        (PLAIN + "objective: {ttft: 3}\n", "p99_ttft_ms"),
        (PLAIN.replace("2.68", "2,680"), "line 2: prices.h100: '2,680' could be 2680 or 2.68"),
        (PLAIN.replace("2.68", "0"), "not a price"),
        (PLAIN.replace("128", "20000"), "line 3: concurrency.1: Input should be less than or equal to 16384"),
        (PLAIN.replace("[64, 128]", "1,024"), "line 3: concurrency: .*1024"),
        (PLAIN.replace("acme/one", "../up"), "neither a Hub id"),
        ("tp: 1\n", "models is missing"),
        ("", "expected lines of `key: value`"),
        pytest.param("#" * 2**21, "larger than the limit", id="large"),
        pytest.param(
            "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "more than 100,000 values",
            id="aliases",
        ),
    ],
)
def test_a_mistake_is_named_with_its_place(project, text, message):
    with pytest.raises(InputError, match=message):
        study.load(project.write("study.yml", text))


def test_too_many_runs_are_refused(sweep):
    with pytest.raises(InputError, match="more than 10,000 runs"):
        _ = sweep({"models": ["a/b", "a/c"], "repeats": 100, "concurrency": list(range(1, 100))}).cells


@pytest.mark.parametrize(
    ("variables", "gpu", "message"),
    [
        ({"prise": 2}, "h100", "Host box, variables rentbench_.*prise: unknown key. Did you mean 'price'"),
        ({}, "ungrouped", "Host box is in no group"),
        ({"only": "qwen"}, "h100", "No model of the study matches 'qwen'"),
    ],
)
def test_a_mistake_in_an_inventory_is_named(sweep, variables, gpu, message):
    with pytest.raises(InputError, match=message):
        _ = sweep(PLAIN, gpu, **variables).cells


@pytest.mark.parametrize(
    ("group", "gpu"), [("RTX_5090", "rtx5090"), ("H100", "h100"), ("L40S", "l40s"), ("gh200", "gh200")]
)
def test_a_group_names_the_gpu_type(sweep, group, gpu):
    assert sweep(PLAIN, group).machine.gpu == gpu


values = st.lists(st.text(min_size=1).filter(lambda word: not word.startswith("-")), max_size=2)


@given(st.dictionaries(st.from_regex(r"--[a-z][a-z-]{0,8}", fullmatch=True), values, max_size=4))
def test_flags_read_alike_as_a_mapping_a_list_and_a_line(given_flags):
    words = flags.words(given_flags)
    assert flags.parse(words) == flags.parse(shlex.join(words)) == flags.parse(given_flags) == given_flags


anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=8), inner, max_size=3),
    max_leaves=5,
)


@given(st.dictionaries(st.sampled_from(sorted(study.Study.model_fields)), anything, max_size=3))
def test_any_study_is_read_or_refused_and_never_crashes(content):
    try:
        assert isinstance(study.documents.check({"models": ["a/b"]} | content, study.Study, "study"), Settings)
    except InputError as error:
        assert str(error).startswith("study: ")
