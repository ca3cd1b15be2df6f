"""The module `venv`, with real uv and the real package index."""

import json
import os
import pwd
import subprocess

import pytest

from rentbench.plugins.agent.host.engine_user import EngineUser
from rentbench.plugins.agent.host.home import Home
from rentbench.plugins.module_utils import cgroups, environment, index, python
from rentbench.plugins.modules import venv
from support import hosts, image
from support.project import BIN


@pytest.fixture
def prefix(tmp_path):
    folder = tmp_path / "a prefix"
    (folder / "bin").mkdir(parents=True)
    (folder / f"bin/uv-{index.UV.version}").symlink_to(BIN / "uv")
    return folder


@pytest.fixture
def nowhere():
    with hosts.free_ports() as port:
        yield f"http://127.0.0.1:{port}"


def settings(prefix, **values):
    (prefix / environment.FILE).parent.mkdir(exist_ok=True)
    (prefix / environment.FILE).write_text(json.dumps(values | {"UV_HTTP_RETRIES": "0"}))


def install(prefix, *requirements, **more):
    defaults = {"constraints": [], "excludes": [], "fallback_args": [], "python": "3.11"}
    venv.install(prefix, prefix / "env", defaults | more | {"requirements": requirements})


def supervisord_version(prefix):
    return subprocess.check_output([prefix / "env/bin/supervisord", "--version"], text=True).strip()


def test_an_environment_is_replaced_only_by_one_that_installs(prefix, nowhere):
    install(prefix, "supervisor==4.3.0", "idna")

    with pytest.raises(venv.InstallError, match="No set of versions fits Python 3") as conflict:
        install(prefix, "supervisor==4.3.0", "idna==3.10", constraints=["idna==3.9"])
    assert "idna==3.9" in str(conflict.value)
    assert not {"network", "disk."} & set(str(conflict.value).split())
    assert supervisord_version(prefix) == "4.3.0"

    settings(prefix, PIP_INDEX_URL=nowhere)
    with pytest.raises(venv.InstallError, match="Check the host's network") as unreachable:
        install(prefix, "six")
    assert "No set of versions" not in str(unreachable.value)
    assert supervisord_version(prefix) == "4.3.0"

    settings(prefix)
    install(prefix, "supervisor==4.3.0", "six")
    assert {path.name for path in prefix.glob("env/lib/*/site-packages/*")} & {"idna", "six.py"} == {"six.py"}
    assert supervisord_version(prefix) == "4.3.0"
    assert not list(prefix.glob(".env*"))


def test_an_environment_from_a_containers_image_is_replaced(prefix):
    install(prefix, "six")
    with image.scratch() as folder, image.overlay([prefix], folder / "changes", folder / "prefix"):
        install(folder / "prefix", "supervisor==4.3.0")
        assert supervisord_version(folder / "prefix") == "4.3.0"
        assert not list(folder.glob("prefix/env/lib/*/site-packages/six.py"))


def test_a_conflict_is_still_named_when_the_second_attempt_cannot_connect(prefix, nowhere):
    settings(prefix)
    with pytest.raises(venv.InstallError, match=r"(?s)No set of versions.*A second attempt.*Check the host's network"):
        install(prefix, "idna==0.0.99", fallback_args=[f"--default-index={nowhere}"])
    assert not (prefix / "env").exists()


def test_a_folder_that_is_no_environment_is_kept(prefix):
    (prefix / "env").mkdir()
    (prefix / "env/theirs").touch()
    with pytest.raises(venv.InstallError, match="something other than a Python environment"):
        install(prefix, "six")
    assert (prefix / "env/theirs").exists()


def test_without_a_python_or_a_download_the_advice_avoids_the_release_candidate(prefix, nowhere, monkeypatch):
    """This computer's own Python must not be taken instead: `choose` has refused whatever the host has."""
    monkeypatch.setattr(python, "choose", lambda oldest: python.Python(None, "3.11", headers=True))
    settings(prefix, UV_PYTHON_INSTALL_MIRROR=nowhere)
    with pytest.raises(venv.InstallError, match=r"install Python 3\.12 with its headers.*python3\.11 is unsuitable"):
        install(prefix, "six")


@pytest.mark.slow
def test_the_module_installs_once_for_the_same_requirements(module, prefix):
    wanted = (["idna"], ["six"], ["six"])
    first, other, second = (module("venv", prefix=prefix, path=prefix / "env", requirements=one) for one in wanted)
    assert (first["changed"], other["changed"], second["changed"]) == (True, True, False)
    assert subprocess.check_output([prefix / "env/bin/python", "-c", "import six; print(six.__file__)"], text=True) == (
        f"{second['site_packages']}/six.py\n"
    )


@pytest.mark.parametrize(
    ("cores", "quota", "forbidden", "compiled"),
    [(64, None, "", True), (2, None, "", False), (64, 0.5, "", False), (2, None, "1", True)],
)
def test_packages_are_compiled_on_many_cores_or_where_python_would_keep_no_bytecode(
    prefix, monkeypatch, cores, quota, forbidden, compiled
):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(cores))
    monkeypatch.setattr(cgroups, "cpu_quota", lambda: quota and cgroups.CpuQuota(quota, prefix))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", forbidden)
    install(prefix, "six")
    assert any(prefix.glob("env/lib/*/site-packages/__pycache__/six.*.pyc")) == compiled
    user = EngineUser(Home(prefix), pwd.getpwuid(os.getuid()))
    assert ("PYTHONPYCACHEPREFIX" in user.bytecode_env(str(prefix / "env"))) != compiled
