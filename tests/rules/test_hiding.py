"""Secrets in what users write, and in what programs print of it."""

import json

import pytest

from rentbench.plugins.plugin_utils import secrets
from rentbench.plugins.plugin_utils.records import run_folder
from rentbench.report.command import report
from support.records import made_run

SECRET = "s3cr3t-planted-here"
PROXY = [f"http://me:{SECRET}@proxy.example:3128"]
WRITTEN = [
    ["--header", f"Authorization=Bearer {SECRET}"],
    ["--header", "Authorization=Bearer", SECRET],
    [f"--header=Authorization: Basic {SECRET}"],
    ["--header", f"X-Api-Key={SECRET}"],
    PROXY,
    ["--header", f"Authorization=Api-Key {SECRET}"],
    ["--header", f"Ocp-Apim-Subscription-Key={SECRET}"],
    [f"http://me@corp.example:{SECRET}@proxy.example"],
    [f"me:{SECRET}@proxy.example:3128"],
    [f"https://traces.example/v1?key={SECRET}"],
    [f"redis://:{SECRET}@cache.example"],
    [f"https://{SECRET}@git.example/repo"],
    [f"https://traces.example/v1?token={SECRET}&x=1"],
    ["--kv-transfer-config", json.dumps({"extra": {"password": SECRET}})],
]


@pytest.mark.parametrize("words", WRITTEN)
def test_a_secret_is_hidden_in_a_command_and_wherever_a_program_repeats_it(words):
    assert SECRET not in json.dumps(secrets.hide_in({"command": words}))
    assert secrets.hide(f"could not log in with {SECRET}!", secrets.find(words)) == "could not log in with ***!"


def test_what_only_resembles_a_secret_stays():
    words = ["--tokenizer", "acme/one", "--max-num-batched-tokens=8192", "http://127.0.0.1:8000/v1", "acme/one@main"]
    assert secrets.find(words) == set()
    text = '{"total_output_tokens":  5, "mean_ttft_ms": NaN}'
    assert secrets.hide_in_file("client.json", text, {SECRET}) == text


def test_a_stored_record_that_holds_secrets_puts_none_in_the_report(tmp_path):
    made = made_run()
    made.record["provenance"] |= {
        "client_command": ["vllm-rs", *WRITTEN[0]],
        "server_command": ["vllm", "serve", "acme/one", "--otlp-traces-endpoint", *PROXY],
        "server_env": {"HTTPS_PROXY": PROXY[0]},
    }
    made.write(tmp_path / "results")
    report([tmp_path / "results"], tmp_path / "out")
    assert "proxy.example" in (tmp_path / "out/report.html").read_text()
    assert [path for path in (tmp_path / "out").glob("*.*") if SECRET.encode() in path.read_bytes()] == []


@pytest.mark.parametrize("word", ["none", "random", "measured", "least-busy"])
def test_a_secret_that_equals_one_of_a_records_values_leaves_the_record_whole(tmp_path, word):
    made = made_run()
    made.record["provenance"] |= {"client_command": ["--header", "Authorization=Bearer ***"]}
    expected = run_folder.read(made.write(tmp_path / "masked")).record
    made.record["provenance"] |= {"client_command": ["--header", f"Authorization=Bearer {word}"]}
    path = made.write(tmp_path / "secret") / "record.json"
    path.write_text(secrets.hide_in_file(path.name, path.read_text(), {word}))
    assert f"Bearer {word}" not in path.read_text()
    assert run_folder.read(path.parent).record == expected


def test_every_cookie_of_a_header_is_hidden():
    assert secrets.hide_in(["--header", "Cookie=a=1; b=2", "-v"]) == ["--header", "Cookie=***", "-v"]
