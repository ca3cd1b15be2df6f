"""rentbench as it is installed, outside the checkout."""

import json
from types import SimpleNamespace

import pytest

from support import hardware, real_vllm
from support.project import ROOT, Project, install_wheel, rented, standins

CONCURRENCIES = (4, 32)
SHORTER = ("gpus=1", "min_duration_s=0", "workload={input_len: 32, output_len: 16}")
SHORT_DEMO = ("--only=2-layers", *(f"--set={setting}" for setting in SHORTER))


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The demo's first model on one real replica, measured by the installed wheel from an empty folder."""
    rentbench, project = install_wheel(tmp_path_factory.mktemp("installed")), Project(tmp_path_factory.mktemp("demo"))
    with real_vllm.host(project) as host:
        project.env |= {"HOME": str(host.prefix.parent), "PATH": "/usr/bin:/bin"}
        project.start(rentbench, "init").finish()
        with (project.folder / "inventory/local/hosts.yml").open("a") as inventory:
            inventory.write(f"    rentbench_port: {host.port}\n")
        output = project.start(rentbench, "run", "-i", "inventory/local", *SHORT_DEMO, "--out", "results").finish()
        left = host.programs()
        plan = json.loads(project.start(rentbench, "plan", "--json", "-i", "inventory/local", *SHORT_DEMO).finish())
        project.start(rentbench, "export", "results", "--out", "deploy").finish()
    return SimpleNamespace(project=project, output=output, left=left, plan=plan)


@pytest.mark.xdist_group("demo")
class TestTheWheelOnRealVllm:
    def test_it_ends_with_a_report_and_leaves_nothing_running(self, demo):
        assert demo.output.splitlines()[-1] == f"Report: {demo.project.results}/report.html"
        assert demo.left == []

    def test_each_load_has_a_usable_run_and_its_price(self, demo):
        rows = demo.project.rows()
        assert sorted((row["model"], int(row["concurrency"])) for row in rows) == [
            (real_vllm.TINY, concurrency) for concurrency in CONCURRENCIES
        ]
        for row in rows:
            assert (row["gpu"], row["replicas"], row["failed"], row["vllm"]) == ("cpu", "1", "0", "0.32.0+cpu")
            assert row["verdict"] != "invalid"
            assert float(row["usd_per_mtok_output"]) == pytest.approx(0.05 / 3600 / float(row["output_tok_s"]) * 1e6)

    def test_the_engine_counts_the_tokens_that_the_client_counts(self, demo):
        for name, client in demo.project.records("client.json").items():
            (replica,) = demo.project.records("samples.json")[name]["replicas"]
            assert replica["generation_tokens"][-1] == client["total_output_tokens"] > 0

    def test_the_winner_is_exported_without_a_path_of_the_host(self, demo):
        texts = [path.read_text() for path in (demo.project.folder / "deploy").iterdir()]
        assert [(real_vllm.TINY in text, ".rentbench" in text) for text in texts] == [(True, False)] * 4

    def test_the_kv_cache_is_as_large_as_planned(self, demo):
        (cell,) = demo.plan["cells"]
        reported = {record["provenance"]["kv_cache_tokens"] for record in demo.project.records().values()}
        assert reported == {cell["kv_cache_tokens"]}


@pytest.mark.slow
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
