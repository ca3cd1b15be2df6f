"""YAML that the loader cannot convert or that aliases make huge, and an awkward temporary folder."""

import pytest

from rentbench.control.inventory import Overrides
from rentbench.plugins.plugin_utils.config import study
from rentbench.plugins.plugin_utils.config.price_list import read_price_list
from rentbench.plugins.plugin_utils.errors import InputError
from support.project import ROOT

START = "models:\n  - id: acme/one\n"
DOUBLING = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
UNREADABLE = [
    *("!!int many", "!!int ''", "!!float x", "!!bool maybe", "0x_", "0b_", "!!int [1]", "!mine x"),
    *(r'"\U99999999"', r'"\U00110000"', r'"\ud800"'),
    pytest.param("9" * 5000, id="long"),
    pytest.param("0x" + "f" * 5000, id="long-hex"),
    pytest.param("1" + ":1" * 500 + ".0", id="base-60"),
]


@pytest.mark.parametrize("text", ["2026-13-45", "2026-01-15", "2026-01-15T25:61:00", "="])
def test_what_looks_like_a_date_is_text(project, text):
    assert study.load(project.write("study.yml", f"{START}    revision: {text}\n")).models[0].revision == text
    assert Overrides.parse(None, settings=[f"env.A={text}"]).settings.env == {"A": text}


@pytest.mark.parametrize("text", UNREADABLE)
def test_a_value_that_yaml_cannot_convert_is_named(project, text):
    with pytest.raises(InputError, match=r"study.yml, line 3: .*quotes"):
        study.load(project.write("study.yml", f"{START}    tp: {text}\n"))
    with pytest.raises(InputError, match=r"--set tp.*quotes"):
        Overrides.parse(None, settings=[f"tp={text}"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param(DOUBLING + "? *a40\n: x\n", "line 41: a key must be", id="aliases in a key"),
        pytest.param(DOUBLING + "? {k: [*a40]}\n: x\n", "line 42: a key must be", id="aliases deeper in a key"),
        pytest.param(f"a: &a {'1' * 50_000}x\nb: [{'*a,' * 60_000}]\n", "aliases .* 2 MiB", id="long value"),
        pytest.param(f"a: &a {'k' * 50_000}\nb: [{'{*a : 1},' * 100}]\n", "aliases .* 2 MiB", id="long key"),
        pytest.param(f"a: &a [{'*a,' * 5000}]\n", "more than 100,000 values", id="list in itself"),
        pytest.param("a: " + "[" * 2000, "nested too deeply", id="deep"),
    ],
)
@pytest.mark.parametrize("read", [study.load, read_price_list])
def test_a_small_file_that_stands_for_a_huge_one_is_refused(project, read, text, message):
    with pytest.raises(InputError, match=message):
        read(project.write("file.yml", text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param(f"on_finish: &a x\ngpus: [{'*a,' * 60_000}]", "gpus.0: .* valid integer", id="many mistakes"),
        pytest.param(f"prices: {{h100: {'1' * 400_000}x}}", "too long to be a number", id="long number"),
        ("prices: {h100: {purchase_usd: 1, years: 1, utilization: 1, watts: , usd_per_kwh: 0}}", "also needs watts"),
        ("```\n", "line 3: .* Remove the lines of backticks"),
    ],
)
def test_a_mistake_gets_a_short_answer_that_names_it(project, text, message):
    with pytest.raises(InputError, match=message) as refusal:
        study.load(project.write("study.yml", START + text))
    assert len(str(refusal.value)) < 3000


def test_ordinary_aliases_work(project):
    text = "models:\n  - &first {id: acme/one, tp: 2}\n  - {<<: *first, id: acme/two}\n"
    assert [model.tp for model in study.load(project.write("study.yml", text)).models] == [2, 2]


def test_the_temporary_folder_may_have_any_name(project):
    folder = project.folder / """Pat's "own" $files"""
    folder.mkdir()
    project.env["TMPDIR"] = str(folder)
    assert "at $7 per GPU-hour" in project.rentbench("plan", "-i", ROOT / "inventory/h100", "--price", "h100=7")
