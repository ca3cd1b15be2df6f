"""The copy of a study and its commands, which a results folder keeps."""

import yaml

from rentbench.plugins.plugin_utils.config import study
from rentbench.report.command import report
from rentbench.sweep import inputs
from support.records import made_run

WRITTEN = """\
# my key is planted-in-comment
models: [{id: acme/one, workload: {kind: file, path: logs/day.csv}}]
perplexity_text: ~/book.txt
client_args: --header 'Authorization=Bearer planted-in-header'
env: {FTP_PROXY: "http://me:planted-in-env@proxy:9", NCCL_DEBUG: INFO}
prices: {h100: {purchase_usd: 26298, years: 3, watts: 700, usd_per_kwh: 0.2}}
on_finish: cloud delete --key-of-mine planted-in-command
"""


def test_the_copy_is_the_same_study_without_its_secrets(tmp_path):
    (written := tmp_path / "mine.yml").write_text(WRITTEN)
    flags = ["client_args=--header x-api-key=planted", "env={FTP_PROXY: 'http://me:planted@proxy:9'}", "repeats=3"]
    command = ["rentbench", "run", "mine.yml", *(word for flag in flags for word in ("--set", flag))]
    inputs.keep(tmp_path / "results/mine", written, command)

    folder = tmp_path / "results/mine/inputs"
    assert [path.name for path in folder.iterdir() if "planted" in path.read_text()] == []
    copy = study.load(folder / "mine.yml")
    assert (folder / copy.models[0].workload.path).resolve() == tmp_path / "logs/day.csv"
    assert (copy.perplexity_text, copy.env["NCCL_DEBUG"], copy.on_finish) == ("~/book.txt", "INFO", "")
    assert copy.prices == study.load(written).prices
    assert inputs.commands(folder.parent)[0].endswith("--set repeats=3")


def test_each_command_is_listed_once_and_the_report_says_how_to_repeat_them(tmp_path):
    (written := tmp_path / "mine.yml").write_text(yaml.safe_dump({"models": ["acme/one"]}))
    for flags in ([], ["--only", "one model"], []):
        inputs.keep(tmp_path / "r", written, ["rentbench", "run", "mine.yml", *flags])
    made_run().write(tmp_path / "r")
    report([tmp_path / "r"])
    listed = "\n\n    rentbench run mine.yml\n    rentbench run mine.yml --only 'one model'\n"
    assert (tmp_path / "r/report.md").read_text().endswith(listed)
