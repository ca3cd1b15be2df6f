"""What the driver role has to do on a host. It asks again after each change, and stops when nothing is left."""

import re
from dataclasses import dataclass, field

from . import driver_checks as checks
from . import driver_packages as packages
from .diagnosis import Probe
from .driver_packages import Distribution, Source
from .errors import InputError

_CONNECTX_MODULES = ["mlx5_ib", "ib_umad"]


@dataclass
class Plan:
    refusal: str | None = None  # why the host cannot be made ready; nothing is changed then
    driver_error: str | None = None
    fabric_error: str | None = None

    stop: list[str] = field(default_factory=list)  # services that hold the old modules
    unload: list[str] = field(default_factory=list)
    restart: list[str] = field(default_factory=list)
    nouveau: bool = False
    uninstaller: str | None = None
    purge: list[str] = field(default_factory=list)

    contrib: bool = False
    keyring: str | None = None  # its path in NVIDIA's repository, unless that is set up or not needed
    tools: list[str] = field(default_factory=list)  # the compiler, the kernel's headers and the CUDA toolkit
    pin: str | None = None
    driver: list[str] = field(default_factory=list)

    start_fabric_manager: bool = False
    fabric: list[str] = field(default_factory=list)
    fabric_modules: list[str] = field(default_factory=list)


def _is_version(found: str | None, wanted: str) -> bool:
    return not wanted or f"{found}.".startswith(f"{wanted}.")


def _needs_only_loading(probe: Probe, wanted: str) -> bool:
    """A good driver is installed, as after an unattended upgrade or a reboot that was put off."""
    module = probe["driver_on_disk"]
    whole = all(state["whole"] for name, state in probe["packages"].items() if packages.is_part_of_driver(name))
    return (
        checks.is_suitable(module, probe)
        and module != {"version": probe["driver"]["version"], "open": probe["driver"]["open"]}
        and _is_version(module["version"], wanted)
        and _is_version(module["version"], checks.library_version(probe) or "")
        and probe["smi"]["status"] != "missing"
        and whole
    )


def _plan_reload(plan: Plan, probe: Probe) -> None:
    plan.stop = list(probe["services"])
    plan.restart = [service for service in plan.stop if service != "nvidia-fabricmanager"]
    plan.unload = [module for module in probe["kernel"]["modules"] if module not in _CONNECTX_MODULES]
    plan.nouveau = "nouveau" in plan.unload


def _plan_install(plan: Plan, probe: Probe, distribution: Distribution, wanted: str) -> None:
    source = distribution.signed if probe["kernel"]["secure_boot"] else distribution.nvidia
    if source is None or (source.pin is None and "." in wanted):
        plan.refusal = (
            f"{plan.driver_error} Secure Boot is on, and would reject a module that is built here. "
            "Turn it off in the provider's console, or choose Ubuntu, whose modules are signed, with no exact version."
        )
        return
    version, kernel = wanted or distribution.branch, probe["kernel"]["release"]
    plan.restart = []  # packages start their own services
    plan.uninstaller = probe["uninstaller"]
    plan.purge = sorted(filter(packages.is_part_of_driver, probe["packages"]))
    plan.driver = [name.format(branch=version.partition(".")[0], kernel=kernel) for name in source.driver]
    if source.pin:
        plan.pin = source.pin.format(version=version)
        plan.contrib = distribution.needs_contrib
        plan.tools += [] if probe["kernel"]["headers"] else [f"linux-headers-{kernel}"]


def _source_in_use(probe: Probe, distribution: Distribution) -> Source:
    ubuntus = any(packages.is_ubuntus_driver(name, state["version"]) for name, state in probe["packages"].items())
    return distribution.signed if ubuntus and distribution.signed else distribution.nvidia


def _is_installed(probe: Probe, spec: str) -> bool:
    name, _, version = spec.removesuffix("*").partition("=")
    state = probe["packages"].get(name)
    return bool(state and state["whole"] and state["version"].startswith(version))


def _plan_fabric(plan: Plan, probe: Probe, distribution: Distribution) -> None:
    version, source = probe["driver"]["version"], _source_in_use(probe, distribution)
    branch = checks.numbers(version)[0]
    apart = source.pin and branch >= packages.APART_BRANCH
    names = list(packages.APART_FABRIC_MANAGER if apart else source.fabric_manager)
    # GPUs that wait for a fabric, ConnectX cards and no PCI switch: that is a B200 board, whatever could be read.
    if probe["switches"] in ("connectx", "unknown"):
        names += source.connectx
        plan.fabric_modules = _CONNECTX_MODULES
        if distribution.extra_modules and not probe["kernel"]["has_mlx5_ib"]:
            names.append(distribution.extra_modules)
    specs = [name.format(branch=branch, version=version, kernel=probe["kernel"]["release"]) for name in names]
    wanted = {spec.partition("=")[0] for spec in specs}
    plan.fabric = [spec for spec in specs if not _is_installed(probe, spec)]
    managers = (name for name in probe["packages"] if re.fullmatch(r"nvidia-fabricmanager(-\d+)?", name))
    plan.purge = sorted(set(managers) - wanted)
    plan.start_fabric_manager = True


def _driver_error(probe: Probe, wanted: str) -> str | None:
    if finding := checks.driver_error(probe):
        return f"{finding.message} {finding.remedy}" if probe["container"] else finding.message
    if not _is_version(probe["driver"]["version"], wanted):
        return f"The driver is {probe['driver']['version']}, and driver_version asks for {wanted}."
    return None


def _plan_changes(plan: Plan, probe: Probe, distribution: Distribution, wanted: str) -> None:
    if checks.compiler_error(probe):
        plan.tools += packages.COMPILER
    if plan.driver_error:
        _plan_reload(plan, probe)
        if not _needs_only_loading(probe, wanted):
            _plan_install(plan, probe, distribution, wanted)
    elif plan.fabric_error and probe["fabric_manager"] and not probe["fabric_manager"]["running"]:
        _plan_fabric(plan, probe, distribution)
    # vLLM runs without the toolkit, so that alone is no reason to fail for want of sudo.
    toolkit = checks.toolkit_warning(probe) and (probe["uid"] == 0 or probe["sudo"] or plan.tools or plan.driver)
    if toolkit:
        plan.tools += [name.format(cuda=distribution.cuda) for name in packages.TOOLKIT]
    if (toolkit or plan.pin or plan.fabric) and not probe["apt"]["nvidia_repository"]:
        plan.keyring = f"{probe['distribution']}/{packages.ARCHITECTURES[probe['arch']]}/{packages.KEYRING}"


def plan(probe: Probe, version: str = "") -> Plan:
    """`version` is a branch or an exact version to insist on. Without it, a driver that is good enough stays.

    Fabric Manager is planned only once the driver works, because it must have that driver's exact version.
    """
    if version and not (re.fullmatch(r"\d{3}(\.\d+\.\d+)?", version) and int(version[:3]) >= checks.OLDEST_BRANCH):
        raise InputError(
            f"driver_version is {version!r}. Give a branch from {checks.OLDEST_BRANCH} on, or one like 580.126.20."
        )
    fabric = checks.fabric_error(probe)
    result = Plan(driver_error=_driver_error(probe, version), fabric_error=str(fabric) if fabric else None)
    distribution = packages.DISTRIBUTIONS.get(probe["distribution"])
    if probe["container"] and result.driver_error:
        result.refusal = result.driver_error
    elif not probe["pci_gpus"] and not probe["gpus"]:
        result.refusal = "The host has no NVIDIA GPU. Check its address in the inventory."
    elif distribution and probe["arch"] in packages.ARCHITECTURES:
        _plan_changes(result, probe, distribution, version)
    elif result.driver_error:
        result.refusal = (
            f"{result.driver_error} rentbench cannot install one on {probe['distribution']} ({probe['arch']}). "
            f"Install it yourself, or choose an image with one of: {', '.join(packages.DISTRIBUTIONS)}."
        )
    return result
