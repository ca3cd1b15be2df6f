"""What the real apt makes of an order, on a system that exists only in a folder."""

import pytest

from rentbench.plugins.module_utils import apt_changes
from rentbench.plugins.module_utils.apt_install import Installation, Order
from rentbench.plugins.module_utils.apt_tools import Apt, AptError
from support.repository import Package


@pytest.fixture
def resolve(tmp_path, monkeypatch):
    def changes(installed, offered, names, if_offered=(), replaces=()):
        """Every installed package is held, as in a provider's image."""
        files = {
            "dpkg/status": "\n".join(f"{package.control}Status: hold ok installed\n" for package in installed),
            "source/Packages": "\n".join(f"{p.control}Filename: ./{p.filename}\nSize: 1\n" for p in offered),
            "etc/apt/sources.list": f"deb [trusted=yes] file:{tmp_path}/source ./\n",
            "apt.conf": f'Dir "{tmp_path}/"; Dir::State::status "{tmp_path}/dpkg/status";',
            "var/lib/apt/lists/partial/.keep": "",
            "var/cache/apt/archives/partial/.keep": "",
        }
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))
        monkeypatch.setenv("DPKG_ADMINDIR", str(tmp_path / "dpkg"))
        apt = Apt(lock_timeout=1, recommends=True)
        apt.update()
        order = Order(names, if_offered, replaces, [], "", None, False, None, None)
        present = apt.installed()
        return Installation(apt, None, order).resolve(present, apt_changes.with_architectures(replaces, present))[1]

    return changes


def test_fabric_manager_is_replaced_beside_a_driver_that_no_source_offers(resolve):
    installed = [Package("nvidia-kernel-common", "580.105.08-1"), Package("nvidia-fabricmanager-570", "570.1.1-1")]
    new = Package("nvidia-fabricmanager", "580.105.08-1", relations="Depends: nvidia-kernel-common\n")
    changes = resolve(installed, [new], ["nvidia-fabricmanager=580.105.08-*"], replaces=["nvidia-fabricmanager-570"])
    assert (changes.installs, changes.removals) == ({new.name: new.version}, ["nvidia-fabricmanager-570"])


@pytest.mark.parametrize("relations", ["Depends: library (>= 2) | other\n", "Recommends: library (>= 2)\n"])
def test_apt_goes_around_a_held_package_where_it_can(resolve, relations):
    offered = [Package("library", "2"), Package("other", "1"), Package("tool", "1", relations=relations)]
    assert resolve([Package("library", "1")], offered, ["tool"]).touched - {"other"} == {"tool"}


def test_a_held_package_in_the_way_is_named(resolve):
    offered = [Package("library", "2"), Package("tool", "1", relations="Depends: library (>= 2)\n")]
    with pytest.raises(AptError, match="held: library"):
        resolve([Package("library", "1")], offered, ["tool"])


@pytest.mark.parametrize(("version", "installs"), [("580.105.08-1", True), ("580.65.06-1", False)])
def test_an_optional_library_is_installed_only_at_the_drivers_version(resolve, version, installs):
    offered = [Package("nvidia-open", "580.105.08-1"), Package("libnvsdm", version)]
    old = Package("nvidia-driver-570", "570.1.1-1")
    changes = resolve([old], offered, ["nvidia-open"], ["libnvsdm={version}-*", "gcc-99"], [old.name])
    assert list(changes.installs) == ["libnvsdm"] * installs + ["nvidia-open"]
