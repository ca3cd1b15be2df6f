from pathlib import Path

from rentbench.plugins.module_utils import apt_changes
from rentbench.plugins.module_utils.apt_changes import Changes, Installed
from rentbench.plugins.module_utils.repack import parse_listing

SIMULATION = """The following packages will be REMOVED:
  libnvidia-compute-570:i386 nvidia-dkms-570
Remv nvidia-dkms-570 [570.148.08-0ubuntu1] [nvidia-driver-570:amd64 ]
Purg libnvidia-compute-570:i386 [570.148.08-0ubuntu1]
Inst libc6 [2.35-0ubuntu3.8] (2.35-0ubuntu3.9 Ubuntu:22.04/jammy-updates [amd64]) []
Inst nvidia-open (580.126.20-1ubuntu1 NVIDIA CUDA:developer.download.nvidia.com [amd64])
Conf nvidia-open (580.126.20-1ubuntu1 NVIDIA CUDA:developer.download.nvidia.com [amd64])
"""
CHANGES = apt_changes.parse_simulation(SIMULATION)


def test_a_simulation_gives_new_versions_and_removals():
    installs = {"libc6": "2.35-0ubuntu3.9", "nvidia-open": "580.126.20-1ubuntu1"}
    assert Changes(installs, ["libnvidia-compute-570:i386", "nvidia-dkms-570"]) == CHANGES


def test_fabric_manager_gets_the_version_that_apt_chose_for_the_driver():
    specs = ["libc6", "nvidia-open", "nvidia-fabricmanager={version}-*"]
    assert apt_changes.fill_version(specs, CHANGES)[-1] == "nvidia-fabricmanager=580.126.20-*"


def test_old_packages_are_upgraded_where_the_new_driver_uses_them_and_otherwise_removed():
    versions = {"nvidia-modprobe": "570.1-1", "nvidia-utils-570": "570.1-1", "nvidia-prime": "0.8.17"}
    installed = {name: Installed(name, version) for name, version in versions.items()}
    afresh = Changes({"nvidia-open": "580.1-1", "nvidia-modprobe": "580.1-1"}, [])
    assert apt_changes.requests(["nvidia-open"], installed, installed, afresh) == [
        ["nvidia-open", "nvidia-modprobe=580.1-1", "nvidia-utils-570-"],
        ["--ignore-hold", "nvidia-open", "nvidia-modprobe=580.1-1", "nvidia-utils-570-"],
        ["nvidia-open", "nvidia-modprobe=580.1-1"],
        ["--ignore-hold", "nvidia-open", "nvidia-modprobe=580.1-1"],
    ]


def test_removals_and_changes_to_held_packages_are_named():
    installed = {name: Installed(name, "1", held=True) for name in [*CHANGES.removals, "libc6"]}
    old = apt_changes.with_architectures(["libnvidia-compute-570"], installed)
    assert apt_changes.objection(CHANGES, installed, old) == "apt would also remove: nvidia-dkms-570."
    assert apt_changes.objection(CHANGES, installed, CHANGES.removals).endswith("are held: libc6.")
    assert apt_changes.objection(CHANGES, installed, installed) is None


def test_contrib_is_added_once_and_only_to_debians_sources():
    before = "deb http://mirror/debian bookworm main\ndeb http://other/apt stable main\nComponents: main non-free\n"
    after = before.replace("bookworm main", "bookworm main contrib").replace(": main", ": main contrib")
    assert apt_changes.with_contrib(before) == apt_changes.with_contrib(after) == after


def test_a_diverted_file_is_copied_from_where_it_is():
    listing = "/.\n/a\ndiverted by glx-diversions to: /b\n/c\npackage diverts others to: /d\n"
    assert parse_listing(listing) == {Path("/a"): Path("/b"), Path("/c"): Path("/c")}
