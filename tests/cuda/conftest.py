"""One Debian 13 host that starts without Python, and gets the real CUDA build of vLLM from site.yml."""

import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from rentbench.plugins.plugin_utils.config.settings import Settings
from support import hardware, hosts
from support.project import Project, Rented, rented

STUDY = {"models": ["rentbench/tiny-2-layers"], "gpus": 1, "concurrency": 2, "start_timeout_s": 300, "prefill": {}}
# vLLM's compiled kernels link to the driver's library. In this one, each function answers that there is no GPU.
_DRIVER_LIBRARY = """
mkdir {prefix}/driver
nm --dynamic --undefined-only {venv}/lib/*/site-packages/vllm/*.so | grep -o ' cu[A-Z].*' | sort -u |
    sed 's/.*/int&(void) {{ return 100; }}/' | /usr/bin/gcc -shared -xc - -o {prefix}/driver/libcuda.so.1
"""


@dataclass
class Build:
    machine: Rented
    project: Project
    prefix: Path  # the same path here and on the host
    output: str = ""  # of site.yml

    @property
    def venv(self):
        return self.prefix / "vllm" / Settings().vllm_version

    def python(self, script, *arguments, **env):
        """The output of a script, given as a file or as text, in vLLM's environment on the host."""
        handle, copy = tempfile.mkstemp(".py", dir=self.prefix)
        os.fchmod(handle, 0o644)
        with os.fdopen(handle, "w") as file:
            file.write(script.read_text() if isinstance(script, Path) else script)
        env = {
            "LD_LIBRARY_PATH": self.prefix / "driver",
            "HF_HUB_OFFLINE": 1,
            "VLLM_NO_USAGE_STATS": 1,
            "FLASHINFER_CUBINS_REPOSITORY": f"http://127.0.0.1:{self.machine.host.base_port}",  # and not NVIDIA's
        } | env
        words = ["env", *(f"{name}={value}" for name, value in env.items()), self.venv / "bin/python", copy, *arguments]
        return self.machine.host.run(list(map(str, words)), user=hosts.USER)


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """The prefix is new each time. It is on the disk of uv's cache, which is kept, so its files are only links."""
    shared, project = hosts.shared_folder("cuda"), Project(tmp_path_factory.mktemp("cuda"))
    prefix = Path(tempfile.mkdtemp(prefix="prefix-", dir=shared))
    shutil.chown(prefix, shared.stat().st_uid)
    try:
        with rented(hardware.HGX_B200, system="debian13-bare", binds=[shared]) as machine:
            assert machine.host.run("command -v python3; ls /var/lib/apt/lists") == ""
            machine.host.write("/etc/pip.conf", "[install]\nno-index = true\n")  # so FlashInfer's site is not called
            project.env["UV_CACHE_DIR"] = str(shared / "uv")
            project.write("study.yml", STUDY)
            project.inventory("b200", machine.host, rentbench_prefix=str(prefix))
            built = Build(machine, project, prefix, project.playbook("site.yml", status=2, vllm_kernels=False))
            assert (built.venv / ".finished").exists(), built.output
            machine.host.run(_DRIVER_LIBRARY.format(prefix=prefix, venv=built.venv))
            yield built
    finally:
        project.close()
        shutil.rmtree(prefix)
