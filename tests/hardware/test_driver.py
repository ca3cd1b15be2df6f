import pytest

from plugins.plugin_utils.driver import Plan, plan
from plugins.plugin_utils.errors import InputError
from support.hardware import HGX_B200, HGX_H100, RTX_4090, RTX_5090
from support.probes import bare, changed, sound, with_gpus

ON_DEBIAN = ["nvidia-driver-cuda", "nvidia-kernel-open-dkms"]


def installed(**versions):
    return {name.replace("_", "-"): {"version": version, "whole": True} for name, version in versions.items()}


def waiting(machine, **changes):
    """With a good driver, and no Fabric Manager."""
    probe = sound(machine, fabric_manager={"running": False}, **changes)
    return with_gpus(probe, fabric_state="In Progress", fabric_status=None)


@pytest.mark.parametrize(
    ("distribution", "pin", "driver", "toolkit"),
    [
        ("ubuntu2204", "nvidia-driver-pinning-580", ["nvidia-open"], "cuda-minimal-build-13-0"),
        ("ubuntu2404", "nvidia-driver-pinning-580", ["nvidia-open"], "cuda-minimal-build-13-0"),
        ("debian12", "nvidia-driver-pinning-580", ON_DEBIAN, "cuda-minimal-build-13-0"),
        ("debian13", "nvidia-driver-pinning-595", ON_DEBIAN, "cuda-minimal-build-13-1"),
    ],
)
def test_each_distribution_gets_its_packages(distribution, pin, driver, toolkit):
    steps = plan(bare(RTX_5090, distribution=distribution, nvcc_version=None, python_headers=False))
    assert (steps.pin, steps.driver, steps.refusal) == (pin, driver, None)
    assert steps.keyring == f"{distribution}/x86_64/cuda-keyring_1.1-1_all.deb"
    assert {"g++", "python3-dev", "linux-headers-6.8.0-90-generic", toolkit} <= set(steps.tools)
    assert plan(waiting(HGX_H100, distribution=distribution)).fabric == ["nvidia-fabricmanager=580.126.20-*"]


@pytest.mark.parametrize(
    "probe",
    [
        sound(HGX_B200),
        sound(RTX_4090, driver={"open": False}),  # closed modules do for Ada
        sound(RTX_4090, kernel={"secure_boot": True}),
        sound(RTX_4090, distribution="rocky9"),
        sound(RTX_4090, nvcc_version=None, sudo=False),
        sound(HGX_H100, switches=None, fabric_manager=None),  # a one-GPU slice says Completed by itself
        sound(RTX_5090, gpus=[], smi={"status": "hung"}),  # no driver mends that
    ],
)
def test_a_driver_that_is_good_enough_is_left_alone(probe):
    assert plan(probe) == Plan()


def test_an_old_driver_goes_and_its_neighbours_stay():
    old = installed(nvidia_driver_550="550.1", libnvidia_compute_550="550.1", cuda_drivers="550.1", libcuda1="550.1")
    others = installed(nvidia_container_toolkit="1", libnvidia_container1="1", cuda_toolkit_12_4="1", linux_nvidia="1")
    module = {"version": "550.54.15", "open": False}
    steps = plan(sound(RTX_4090, driver=module, driver_on_disk=module, packages=old | others))
    assert (steps.purge, steps.unload) == (sorted(old), ["nvidia_uvm", "nvidia"])


def test_a_good_driver_that_is_not_loaded_is_only_loaded():
    probe = bare(RTX_5090, driver_on_disk={"version": "580.95.05", "open": True}, smi={"status": "failed"})
    steps = plan(changed(probe, kernel={"modules": ["nouveau"]}))
    assert (steps.nouveau, steps.unload, steps.driver, steps.purge) == (True, ["nouveau"], [], [])
    assert plan(changed(probe, driver_on_disk={"open": False})).driver == ["nvidia-open"]
    assert plan(changed(probe, packages={"nvidia-open": {"version": "580", "whole": False}})).purge == ["nvidia-open"]


def test_under_secure_boot_ubuntu_takes_signed_modules_and_debian_refuses():
    probe = bare(RTX_5090, kernel={"secure_boot": True})
    steps = plan(probe)
    assert (steps.pin, steps.keyring, steps.tools) == (None, None, [])
    assert "linux-modules-nvidia-580-server-open-6.8.0-90-generic" in steps.driver
    assert "Secure Boot" in plan(changed(probe, distribution="debian12")).refusal


@pytest.mark.parametrize(
    ("packages", "expected"),
    [
        (installed(libnvidia_compute_580_server="580.126.20-0ubuntu0.24.04.1"), "nvidia-fabricmanager-580"),
        (installed(libnvidia_compute_580="580.126.20-1ubuntu1"), "nvidia-fabricmanager"),
    ],
)
def test_fabric_manager_comes_from_the_drivers_source(packages, expected):
    assert plan(waiting(HGX_H100, packages=packages)).fabric == [f"{expected}=580.126.20-*"]


@pytest.mark.parametrize("switches", ["connectx", "unknown"])
def test_a_b200_board_gets_its_extras(switches):
    steps = plan(waiting(HGX_B200, switches=switches, kernel={"has_mlx5_ib": False}))
    extras = {"nvlsm", "infiniband-diags", "libnvidia-nscq", "libnvsdm", "linux-modules-extra-6.8.0-90-generic"}
    assert {spec.partition("=")[0] for spec in steps.fabric} == {"nvidia-fabricmanager", *extras}
    assert steps.fabric_modules == ["mlx5_ib", "ib_umad"]


def test_a_stopped_fabric_manager_is_only_started():
    steps = plan(waiting(HGX_H100, packages=installed(nvidia_fabricmanager="580.126.20-1")))
    assert (steps.start_fabric_manager, steps.fabric, steps.purge, steps.keyring) == (True, [], [], None)


def test_a_version_that_is_asked_for_replaces_a_good_driver():
    assert plan(sound(RTX_4090), "580") == Plan()
    assert plan(sound(RTX_4090), "595.71.05").pin == "nvidia-driver-pinning-595.71.05"


@pytest.mark.parametrize("version", ["latest", "570", "580.1"])
def test_a_version_that_cannot_work_is_bad_input(version):
    with pytest.raises(InputError, match="driver_version"):
        plan(sound(RTX_4090), version)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [({"container": True}, "provider's"), ({"pci_gpus": []}, "no NVIDIA GPU"), ({"distribution": "rocky9"}, "rocky9")],
)
def test_what_cannot_be_mended_is_refused(changes, reason):
    steps = plan(bare(RTX_4090, **changes))
    assert reason in steps.refusal
    assert steps.driver == steps.purge == steps.tools == []
