"""Are the driver, the NVLink fabric and the compiler good enough? The doctor reports, and the driver role fixes."""

import re
from collections.abc import Iterator

from ...config.catalogue import gpu_types
from ...protocol.probe import KernelModule, Probe
from ..diagnosis import HostFinding, driver_log, name_gpus
from .driver_packages import distribution_of

OLDEST_BRANCH = 580  # for CUDA 13, which vLLM's wheels are built with
OLDEST_NVCC = (12, 9)  # below this, vLLM turns DeepGEMM off

_PROVISION = "`rentbench run` and playbooks/provision.yml"


def numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def needs_open_modules(probe: Probe) -> bool:
    listed = {device for gpu in gpu_types().values() if gpu.open_modules for device in gpu.pci_ids}
    said_so = any("requires use of the NVIDIA open kernel modules" in line for line in probe["kernel"]["log"] or [])
    return said_so or any(card["device"] in listed for card in probe["pci_gpus"])


def is_suitable(module: KernelModule, probe: Probe) -> bool:
    """Return whether a kernel module, loaded or on disk, can run vLLM on these GPUs."""
    recent = module["version"] is not None and numbers(module["version"])[0] >= OLDEST_BRANCH
    return recent and (bool(module["open"]) or not needs_open_modules(probe))


def library_version(probe: Probe) -> str | None:
    """Return the start of the libraries' version. nvidia-smi prints it only if it differs from the module's."""
    found = re.search(r"NVML library version: ([\d.]+)", " ".join(probe["smi"]["messages"]))
    return found[1] if found else None


def _api_mismatch(probe: Probe) -> str | None:
    found = re.search(r"API mismatch: .*?version (\d[\d.]*\d).*?version (\d[\d.]*\d)", " ".join(driver_log(probe)))
    return f"A program used libraries of driver {found[1]} with the kernel module of {found[2]}." if found else None


def _diagnose(probe: Probe) -> tuple[str, str, str] | None:
    version, smi = probe["driver"]["version"], probe["smi"]
    said = " ".join(smi["messages"])
    if "nouveau" in probe["kernel"]["modules"] and not probe["gpus"]:
        return "driver-nouveau", "The nouveau driver holds the GPUs.", f"{_PROVISION} blacklist and unload it."
    if "Driver/library version mismatch" in said:
        message = f"The driver's libraries ({library_version(probe) or 'updated'}) differ from its module ({version})."
        return "driver-mismatch", message, f"An update replaced them. {_PROVISION} reload the module; or reboot."
    mismatch = _api_mismatch(probe)
    if smi["status"] == "failed" and mismatch:
        return "driver-api-mismatch", mismatch, f"Parts of two drivers are present. {_PROVISION} leave one."
    if smi["status"] == "missing" or (not version and smi["status"] != "hung"):
        message = f"No NVIDIA driver is working. {said or 'nvidia-smi is not installed.'}"
        return "driver-missing", message, f"{_PROVISION} install one."
    if version and numbers(version)[0] < OLDEST_BRANCH:
        message = f"Driver {version} is too old: vLLM needs {OLDEST_BRANCH} or later."
        return "driver-old", message, f"{_PROVISION} replace it."
    if probe["driver"]["open"] is False and not probe["gpus"] and needs_open_modules(probe):
        message = f"Driver {version} has the closed kernel modules, and these GPUs work only with the open ones."
        return "driver-closed", message, f"{_PROVISION} install the open modules."
    return None


def driver_error(probe: Probe) -> HostFinding | None:
    """Return the first reason why the driver is unsuitable. A faulty GPU or a hung nvidia-smi is not its fault."""
    found = _diagnose(probe)
    if not found:
        return None
    name, message, remedy = found
    if probe["container"]:
        remedy = (
            "In a container the driver is the provider's. Rent one that is given its GPUs, on a host with "
            f"driver {OLDEST_BRANCH} or later (listed as CUDA 13), and open modules for Blackwell."
        )
    return HostFinding(name, "error", message, remedy)


def driver_warnings(probe: Probe) -> Iterator[HostFinding]:
    mismatch = _api_mismatch(probe)
    if probe["smi"]["status"] == "ok" and mismatch:
        remedy = "nvidia-smi works. If vLLM finds no GPUs, remove other copies of libcuda from its library path."
        yield HostFinding("driver-api-mismatch", "warning", mismatch, remedy)


def fabric_error(probe: Probe) -> HostFinding | None:
    """Check the NVLink fabric. Until it is up, CUDA fails with error 802, though nvidia-smi lists every GPU."""
    manager = probe["fabric_manager"]
    members = [gpu for gpu in probe["gpus"] if gpu["fabric_state"] not in (None, "Not Supported")]
    behind = [gpu for gpu in members if (gpu["fabric_state"], gpu["fabric_status"]) != ("Completed", "Success")]
    if behind:
        state = ", ".join(filter(None, (behind[0]["fabric_state"], behind[0]["fabric_status"])))
        message = f"The NVLink fabric is not ready on {name_gpus(behind)} ({state})."
    elif not members and probe["switches"] in ("pci", "connectx") and manager and not manager["running"]:
        message = "The host has NVLink switches, and Fabric Manager is not running."
    else:
        return None
    log = manager["log"] if manager else []
    if versions := re.search(r"version (\S+) don't match with driver version (\d[\d.]*\d)", " ".join(log)):
        message = f"Fabric Manager {versions[1]} refuses to start beside driver {versions[2]}."
        return HostFinding("fabric-mismatch", "error", message, f"{_PROVISION} install the driver's exact version.")
    if manager is None:
        remedy = "Just after a boot, wait a minute. Otherwise the provider must restart Fabric Manager on the node."
    else:
        remedy = f"{_PROVISION} install and start Fabric Manager. If it fails: journalctl -u nvidia-fabricmanager"
    return HostFinding("fabric", "error", message, remedy)


def compiler_error(probe: Probe) -> HostFinding | None:
    lacking = [name for name in ("gcc", "g++") if not probe["programs"][name]]
    if not probe["python_headers"]:
        lacking.append("Python.h")
    message = f"vLLM compiles kernels as it starts, and the host has no {' or '.join(lacking)}."
    if probe["apt"]["present"]:
        remedy = f"{_PROVISION} install g++ and python3-dev."
    else:
        remedy = "The host has no apt, so install g++ and Python's headers yourself."
    return HostFinding("compiler", "error", message, remedy) if lacking else None


def has_recent_nvcc(probe: Probe) -> bool:
    return probe["nvcc_version"] is not None and numbers(probe["nvcc_version"]) >= OLDEST_NVCC


def toolkit_warning(probe: Probe) -> HostFinding | None:
    version = probe["nvcc_version"]
    if not has_recent_nvcc(probe):
        fault = f"nvcc {version} is too old" if version else "There is no nvcc"
        message = f"{fault}, so vLLM would use slower kernels."
    elif missing := probe["nvcc_missing_headers"]:
        message = f"nvcc {version} has no {' or '.join(missing)}, so vLLM would fail to compile some kernels."
    else:
        return None
    if distribution_of(probe):
        remedy = f"{_PROVISION} install the CUDA toolkit, given root or sudo."
    else:
        remedy = f"rentbench cannot install the CUDA toolkit on {probe['distribution']}, so install it yourself."
    return HostFinding("toolkit", "warning", message, remedy)
