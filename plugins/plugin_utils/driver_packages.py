"""What the driver's packages are called in each distribution, and where they come from."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Source:
    """One of the sources of a driver. They are never mixed: their patch versions differ, which stops Fabric Manager.

    Names may hold {branch}, {version} and {kernel}.
    """

    pin: str | None  # installed first, alone; None where the names hold the branch
    driver: tuple[str, ...]
    fabric_manager: tuple[str, ...]
    connectx: tuple[str, ...]  # what switches that are managed through ConnectX need besides


def _nvidia(*driver: str) -> Source:
    return Source(
        pin="nvidia-driver-pinning-{version}",
        driver=driver,
        fabric_manager=("nvidia-fabricmanager={version}-*",),
        connectx=("libnvidia-nscq={version}-*", "libnvsdm={version}-*", "nvlsm", "infiniband-diags"),
    )


_UBUNTU_SIGNED = Source(
    pin=None,
    driver=(
        "linux-modules-nvidia-{branch}-server-open-{kernel}",
        "nvidia-headless-no-dkms-{branch}-server-open",
        "nvidia-utils-{branch}-server",
    ),
    fabric_manager=("nvidia-fabricmanager-{branch}={version}-*",),
    connectx=("libnvidia-nscq-{branch}={version}-*", "libnvsdm-{branch}={version}-*", "nvlsm", "infiniband-diags"),
)


@dataclass(frozen=True)
class Distribution:
    branch: str  # the oldest supported one that NVIDIA's repository has for it
    cuda: str
    nvidia: Source
    signed: Source | None = None  # its own modules, which load under Secure Boot
    extra_modules: str | None = None  # has mlx5_ib, where the kernel's package lacks it
    needs_contrib: bool = False


_UBUNTU = Distribution("580", "13-0", _nvidia("nvidia-open"), _UBUNTU_SIGNED, "linux-modules-extra-{kernel}")
_ON_DEBIAN = _nvidia("nvidia-driver-cuda", "nvidia-kernel-open-dkms")
DISTRIBUTIONS = {
    "ubuntu2204": _UBUNTU,
    "ubuntu2404": _UBUNTU,
    "debian12": Distribution("580", "13-0", _ON_DEBIAN, needs_contrib=True),
    "debian13": Distribution("595", "13-1", _ON_DEBIAN, needs_contrib=True),
}
ARCHITECTURES = {"x86_64": "x86_64", "aarch64": "sbsa"}
KEYRING = "cuda-keyring_1.1-1_all.deb"

COMPILER = ("gcc", "g++", "python3-dev")
# What FlashInfer and DeepGEMM compile against. The whole toolkit is gigabytes more, mostly profilers.
TOOLKIT = ("cuda-minimal-build-{cuda}", "cuda-nvrtc-dev-{cuda}", "libcublas-dev-{cuda}", "libcurand-dev-{cuda}")

# From this branch on, NVIDIA numbers Fabric Manager apart from the driver.
APART_BRANCH = 620
APART_FABRIC_MANAGER = ("nvidia-fabricmanager-direct", "libnvidia-fmdrv1")

_DRIVER = re.compile(
    r"(lib)?nvidia-(?!container|docker|ctk|cuda-(toolkit|dev|gdb)|profiler|visual-profiler).+"
    r"|linux-(modules|objects|signatures)-nvidia-.+|cuda-drivers.*|nvlink5.*|firmware-nvidia-gsp.*"
    r"|libcuda(debugger)?1|libnvcuvid1|libnvsdm.*|lib(egl|gles|glx)-nvidia.*|xserver-xorg-video-nvidia.*"
)


def is_part_of_driver(package: str) -> bool:
    """Not so a CUDA toolkit, the container runtime, or a kernel of the flavour `nvidia`."""
    return bool(_DRIVER.fullmatch(package))


def is_ubuntus_driver(package: str, version: str) -> bool:
    """Ubuntu's revisions read 0ubuntu0.24.04.1, and those in NVIDIA's repository 0ubuntu1 or 1ubuntu1."""
    return package.startswith("libnvidia-compute-") and ("-server" in package or "ubuntu0." in version)
