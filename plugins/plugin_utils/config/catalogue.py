"""The built-in facts about GPU types and models, which are in the files under `group_vars/`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import yaml

from ..errors import InputError
from ..files import read_text
from .money import PriceSource
from .yaml_text import QuickLoader

if TYPE_CHECKING:
    from .model_shape import ModelShape

_TOP = Path(__file__).resolve().parents[3]  # the collection, or in a wheel the runner's package, which carries it
COLLECTION = _TOP if (_TOP / "group_vars").is_dir() else _TOP / "collections/ansible_collections/rentbench/gpu"
# AMD's, Intel's, Google's, Amazon's and Huawei's accelerators, as `gpu_id` spells them.
_OTHER_MAKES = re.compile(
    r"(amd)?(instinct|radeon|mi\d{2,3})|(intel)?gaudi|tpuv?\d|(aws)?(trainium|inferentia)|(huawei)?ascend\d"
)


@dataclass(frozen=True)
class GpuType:
    """One inventory group. A type that the catalogue does not list has only the defaults."""

    title: str
    device: Literal["cuda", "cpu", "other"] = "cuda"  # results from another device can only be imported
    family: str = ""  # a type whose group also accepts this product
    takes_family_settings: bool = False  # its family's per_gpu settings and --price apply to it too
    names: Sequence[str] = ()  # as nvidia-smi prints them
    pci_ids: Sequence[str] = ()
    aliases: Sequence[str] = ()
    count: int | None = None  # GPUs in the usual machine
    memory_mib: int | None = None
    bandwidth_gb_s: float | None = None
    tflops: float | None = None  # dense, 16-bit
    nvlink: bool = False
    open_modules: bool = False  # works only with the open kernel modules
    price: float | None = None
    price_is_example: bool = False
    price_source: Sequence[str] = ()  # the seller and the date
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def stands_for(self) -> str | None:
        """The family whose settings and price it takes, if any."""
        return self.family if self.takes_family_settings else None

    def source_of(self, price: float | None) -> PriceSource | None:
        """Return where a price is from, if it is the built-in one."""
        is_built_in = price == self.price and (self.price_source or self.price_is_example)
        return PriceSource(*self.price_source) if is_built_in else None


class _VariablesLoader(QuickLoader):
    """Skips values with Ansible's tags, such as !vault. Users may keep their own variables in the catalogue's files."""


_VariablesLoader.add_multi_constructor("!", lambda *_: None)


def _read(path: Path, variable: str) -> dict[str, Any]:
    """Return one variable of a file, or nothing if the file does not set it."""
    try:
        variables = yaml.load(read_text(path), _VariablesLoader)
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path}: not valid YAML ({' '.join(str(error).split())}). Fix it.") from None
    return dict(variables.get(variable) or {}) if isinstance(variables, dict) else {}


@cache
def gpu_types() -> dict[str, GpuType]:
    paths = sorted((COLLECTION / "group_vars").glob("*.yml"))
    entries = {path.stem: _read(path, "catalogue_gpu") for path in paths}
    return {gpu: GpuType(**entry) for gpu, entry in entries.items() if entry}


@cache
def models() -> dict[str, "ModelShape"]:
    from .model_shape import ModelShape  # it needs pydantic, and `make test-gpu` reads the GPU types without that

    listed = _read(COLLECTION / "group_vars/all.yml", "catalogue_models")
    return {name: ModelShape(**_with_whole_pattern(**entry)) for name, entry in listed.items()}


def _with_whole_pattern(pattern: Sequence[int] = (), pattern_repeats: int = 1, **others: Any) -> dict[str, Any]:
    return others | {"pattern": tuple(pattern) * pattern_repeats}


def gpu_type(name: str) -> GpuType:
    gpu = gpu_id(name)
    return gpu_types().get(gpu) or GpuType(title=name, device="other" if _OTHER_MAKES.match(gpu) else "cuda")


def lineage(gpu: str) -> list[str]:
    """Return a type and then the families that it belongs to, such as h100pcie and h100."""
    family = gpu_type(gpu).family
    return [gpu_id(gpu), *(lineage(family) if family else ())]


def model_shape(model: str) -> "ModelShape | None":
    return next((shape for name, shape in models().items() if model in (name, *shape.aliases)), None)


def _squash(name: str) -> str:
    return re.sub(r"nvidia|geforce|[^a-z0-9]", "", name.lower())


@cache
def gpu_id(name: str) -> str:
    """Return the group name for any spelling of a GPU type, such as `RTX 5090` or the name in nvidia-smi.

    A product with a similar name, such as `RTX 5090 D` or `H100 PCIe`, is a separate type.
    """
    for group, gpu in gpu_types().items():
        if _squash(name) in map(_squash, (group, gpu.title, *gpu.names, *gpu.aliases)):
            return group
    return _squash(name) or name
