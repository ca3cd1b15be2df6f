"""What site.yml made of a Debian 13 host that had no Python."""

import shutil
import zipfile
from pathlib import Path

import pytest

from rentbench.plugins.plugin_utils.config.settings import Settings
from support import hosts
from support.project import ROOT, standins

pytestmark = pytest.mark.cuda

IMPORT = """
import sys, sysconfig, pathlib, torch, vllm, vllm._C_stable_libtorch
headers = pathlib.Path(sysconfig.get_path("include"), "Python.h").exists()
print("%d.%d" % sys.version_info[:2], headers, vllm.__version__, torch.version.cuda.split(".")[0])
"""
# No vllm command starts without a GPU.
WITH_A_GPU = """
import sys
if sys.orig_argv[-1] == "download-kernels" and "-m" not in sys.orig_argv:
    from start_servers import fake_the_driver
    fake_the_driver({"name": "NVIDIA B200", "count": 8, "memory_mib": 183359, "capability": [10, 0]})
"""
KERNELS = """
from vllm.utils import flashinfer
print(flashinfer.has_flashinfer_cubin(), flashinfer.has_nvidia_artifactory())
"""


def test_the_cuda_build_imports(build):
    assert build.python(IMPORT).splitlines()[-1].split() == ["3.13", "True", Settings().vllm_version, "13"]


def test_the_server_stops_only_because_there_is_no_gpu(build):
    assert "replica-0 could not start" in build.output
    assert "Failed to infer device type" in build.output
    assert str(build.prefix) not in build.machine.host.run("ps -eo args")


def empty_wheel(folder, name, version):
    info = f"{name}-{version}.dist-info"
    files = {
        f"{name}/__init__.py": "",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/RECORD": "",
    }
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)


def test_the_server_finds_the_kernels_that_the_real_command_fetches(build, project):
    """Empty wheels in the user's own folder stand in for FlashInfer's site."""
    host, links = build.machine.host, build.prefix / "links"
    (installed,) = build.venv.glob("lib/*/site-packages/flashinfer_python-*.dist-info")
    version = installed.stem.split("-")[1]
    links.mkdir()
    project.env["PIP_FIND_LINKS"] = str(links)
    project.inventory("b200", host, rentbench_prefix=str(build.prefix))
    roles = ["rentbench.gpu.runtime", "rentbench.gpu.vllm"]
    faked = {"PYTHONPATH": "/opt/fake", "LD_LIBRARY_PATH": str(build.prefix / "driver")}
    play = project.write("play.yml", [{"hosts": "all", "gather_facts": False, "roles": roles, "environment": faked}])
    host.write("/opt/fake/start_servers.py", Path(__file__).with_name("start_servers.py").read_text())
    host.write("/opt/fake/sitecustomize.py", WITH_A_GPU)
    (build.venv / ".kernels-failed").touch()  # so that one attempt is made, and not three
    shutil.chown(build.venv / ".kernels-failed", build.prefix.stat().st_uid)
    try:
        output = project.playbook(play)
        assert "`vllm download-kernels` failed" in output
        assert f"No matching distribution found for flashinfer-jit-cache=={version}" in output
        assert build.python(KERNELS).splitlines()[-1] == "False False"

        empty_wheel(links, "flashinfer_cubin", version)
        empty_wheel(links, "flashinfer_jit_cache", f"{version}+cu130")
        assert "`vllm download-kernels` failed" not in project.playbook(play)
        assert build.python(KERNELS).splitlines()[-1] == "True True"
        assert (build.prefix / "cache/flashinfer").is_dir()
        assert not host.path(hosts.HOME / ".cache/flashinfer").exists()
    finally:
        host.run(f"{build.venv}/bin/python -m pip uninstall --yes flashinfer-cubin flashinfer-jit-cache")


def test_the_same_host_completes_the_datacenter_study_with_the_stand_in_engine(build, project):
    with standins(project):
        project.inventory("b200", build.machine.host, rentbench_study=str(ROOT / "studies/datacenter.yml"))
        project.playbook("site.yml", rentbench_min_duration_s=0)
    project.rentbench("report", project.results)
    measured = [(row["replicas"], row["concurrency"]) for row in project.rows() if row["verdict"] != "invalid"]
    assert sorted(measured) == sorted((replicas, load) for replicas in "821" for load in ("64", "128", "256"))
