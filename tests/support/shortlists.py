"""`rentbench shortlist` in this process, with made-up lists in place of the providers'."""

import json

import httpx2
from typer.testing import CliRunner

from rentbench.cli import app
from rentbench.renting import listings

QWEN, GLM = "Qwen/Qwen2.5-7B-Instruct", "zai-org/GLM-4.6-FP8"


def list_prices(monkeypatch, **providers):
    """Each provider lists machines as {"H100:8": dollars an hour}. The lists of the others cannot be read."""

    def download(provider):
        if provider not in providers:
            raise httpx2.ConnectError("no route")
        rows = (f"{name},{name.replace(':', ',')},256,{usd},north" for name, usd in providers[provider].items())
        return "\n".join(["InstanceType,AcceleratorName,AcceleratorCount,vCPUs,Price,Region", *rows])

    monkeypatch.setattr(listings, "download", download)


def _printed(*arguments):
    result = CliRunner().invoke(app, ["shortlist", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def shown(*arguments):
    return " ".join(_printed(*arguments).split())


def answer(*arguments):
    return json.loads(_printed(*arguments, "--json"))


def machines(choices):
    return [f"{one['gpu']}:{one['gpus']}" for one in choices]
