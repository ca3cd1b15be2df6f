"""rentbench as it is installed, outside the checkout."""

import json
import subprocess
import sys

import pytest

from support import hardware, hosts
from support.project import BIN, LOCAL_HOME, LOCAL_PREFIX, ROOT, left_running, rented, standins


def test_the_wheel_does_the_main_job_on_real_vllm_from_an_empty_folder(project, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("installed")
    uv, venv = BIN / "uv", elsewhere / "venv"
    subprocess.run([uv, "build", "--quiet", "--out-dir", elsewhere, ROOT], check=True)
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, venv], check=True)
    (wheel,) = elsewhere.glob("*.whl")
    pinned = ["--constraints", ROOT / "requirements/runner.txt", "--compile-bytecode"]
    subprocess.run([uv, "pip", "install", "--quiet", "--python", venv, *pinned, wheel], check=True)

    LOCAL_HOME.mkdir(parents=True, exist_ok=True)
    project.env |= {"HOME": str(LOCAL_HOME), "PATH": "/usr/bin:/bin"}
    project.start(venv / "bin/rentbench", "init").finish()
    with hosts.free_ports() as port:
        with (project.folder / "inventory/local/hosts.yml").open("a") as inventory:
            inventory.write(f"    rentbench_port: {port}\n")
        try:
            output = project.start(venv / "bin/rentbench", "run", "-i", "inventory/local", "--out", "results").finish()
            assert left_running(LOCAL_PREFIX) == []
        finally:
            project.close()
            project.start(venv / "bin/rentbench", "stop", "-i", "inventory/local").finish()

    assert output.splitlines()[-1] == f"Report: {project.results}/report.html"
    rows = project.rows()
    assert sorted((row["model"], int(row["concurrency"])) for row in rows) == [
        (f"rentbench/tiny-{layers}-layers", concurrency) for layers in (2, 4) for concurrency in (4, 32)
    ]
    for row in rows:
        assert (row["gpu"], row["replicas"], row["failed"], row["vllm"]) == ("cpu", "2", "0", "0.32.0+cpu")
        assert row["verdict"] != "invalid"
        assert float(row["usd_per_mtok_output"]) == pytest.approx(0.1 / 3600 / float(row["output_tok_s"]) * 1e6)
    for name, samples in project.records("samples.json").items():
        made = [replica["generation_tokens"][-1] for replica in samples["replicas"]]
        assert min(made) > 0
        assert sum(made) == project.records("client.json")[name]["total_output_tokens"]

    planned = project.start(venv / "bin/rentbench", "plan", "--json", "-i", "inventory/local").finish()
    reported = {record["model"]: record["provenance"]["kv_cache_tokens"] for record in project.records().values()}
    assert {cell["model"]: cell["kv_cache_tokens"] for cell in json.loads(planned)["cells"]} == reported


@pytest.mark.slow
@pytest.mark.together
def test_the_built_collection_works_from_a_users_own_playbook(project):
    project.start("ansible-galaxy", "collection", "build", ROOT).finish()
    (archive,) = project.folder.glob("rentbench-gpu-*.tar.gz")
    project.start("ansible-galaxy", "collection", "install", "--offline", archive, "-p", "installed").finish()
    project.env |= {"ANSIBLE_CONFIG": str(project.write("ansible.cfg", "")), "ANSIBLE_COLLECTIONS_PATH": "installed"}
    project.write("study.yml", {"models": ["acme/one"], "concurrency": 8, "min_duration_s": 0, "gpus": 2})
    example = (ROOT / "docs/architecture.md").read_text().split("```yaml\n")[1].split("```")[0]

    with rented(hardware.RTX_4090) as machine, standins(project):
        project.inventory("rtx4090", machine.host)
        project.playbook(project.write("sweep.yml", [{"import_playbook": "rentbench.gpu.site"}]))
        assert [record["layout"]["replicas"] for record in project.records().values()] == [2]

        project.playbook(project.write("serve.yml", example))
        ask = f"import urllib.request as r; print(r.urlopen('http://127.0.0.1:{machine.host.base_port}/v1/models').read())"
        assert "Qwen/Qwen2.5-7B-Instruct" in machine.host.run(["python3", "-c", ask])
