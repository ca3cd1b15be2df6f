"""The README's three commands, from a wheel outside the checkout, against the mock of Lambda."""

import shlex
from dataclasses import replace

import pytest

from support import engine, hardware, renting
from support.clouds import catalogue
from support.project import install_wheel

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("skypilot")]
SMALL = "gpu_1x_rtx4090"  # it has only one layout to search


def test_a_log_leads_to_a_shortlist_a_trial_and_the_winners_files(project, cloud, home, tmp_path_factory, monkeypatch):
    rentbench = install_wheel(tmp_path_factory.mktemp("installed"))
    project.env["PATH"] = "/usr/bin:/bin"
    requests = (f"{second / 2},{40 + second % 20},{8 + second % 4}" for second in range(200))
    project.write("log.csv", "\n".join(["timestamp,prompt_tokens,completion_tokens", *requests]))
    monkeypatch.setitem(catalogue.TYPES["lambda"], SMALL, ("RTX4090", replace(hardware.RTX_4090, count=1), 0.5))
    cloud.stock = {SMALL: catalogue.REGIONS["lambda"]}
    cloud.defects = {SMALL: lambda instance: engine.steer(instance.host, capacity=4, token_seconds=0.005)}

    flags = ("--traffic", "log.csv", "--objective", "p95_ttft_ms=2000", "--set", "min_duration_s=0")
    shortlist = project.start(rentbench, "shortlist", "acme/one", *flags, "--out", "trial.yml").finish()
    run, export = (shlex.split(line)[1:] for line in shortlist.splitlines()[-2:])
    assert run[:5] == ["run", "trial.yml", "--rent", "rtx4090:1", "--tune"]
    assert [request for request in cloud.requests if "/catalogs/" not in request] == []

    report = " ".join(project.start(rentbench, *run, "--yes").finish().split())
    assert "Rent 1 machine of 1 × RTX 4090 (lambda-1x), for $365.00 a month" in report
    assert "Against the estimate, 1 × RTX 4090 (lambda-1x) served" in report
    assert "no machine of the shortlist that was not tried could win" in report
    renting.assert_none_left(project, cloud, home)

    project.start(rentbench, *export).finish()
    written = {path.name: path.read_text() for path in (project.folder / "deploy").iterdir()}
    assert sorted(written) == ["compose.yml", "kubernetes.yml", "nginx.conf", "serve.sh"]
    assert "acme/one" in written["serve.sh"]
