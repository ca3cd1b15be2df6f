"""A study: which models, on how many GPUs, under which workload."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, PlainValidator, field_validator, model_validator

from ..counts import Count
from ..errors import InputError, suggest
from . import catalogue, documents, pasted
from .estimates import Estimates
from .money import parse_price
from .offers import flattened, gpu_of, name_of, parse_offer
from .settings import GpuCount, Prefill, Settings, WrittenNumber

Item = TypeVar("Item")


def _text_keys(value: object) -> object:
    return {str(key): {} if item is None else item for key, item in value.items()} if isinstance(value, dict) else value


def _gpu_keys(by_name: dict[str, Item], id_of: Callable[[str], str] = catalogue.gpu_id) -> dict[str, Item]:
    by_id = {id_of(name): value for name, value in by_name.items()}
    if len(by_id) < len(by_name):
        raise ValueError(f"two of {', '.join(by_name)} name the same GPU type. Keep one.")
    return by_id


ByName = Annotated[dict[str, Item], BeforeValidator(_text_keys)]
ByGpu = Annotated[ByName[Item], AfterValidator(_gpu_keys)]
Price = Annotated[float, PlainValidator(parse_price)]
ByOffer = Annotated[
    ByName[Price], BeforeValidator(flattened), AfterValidator(lambda prices: _gpu_keys(prices, parse_offer))
]


def _mebibytes(size: int) -> int:
    if not 1024 <= size < 2**22:
        raise ValueError(f"{size} is not a GPU's memory in MiB. Give the total that nvidia-smi shows, such as 46068.")
    return size


def _gigabytes_a_second(speed: float) -> float:
    if not 20 <= speed < 1e6:
        raise ValueError(f"{speed:g} is not a GPU's bandwidth in GB/s. For 3.35 TB/s, write 3350.")
    return speed


class OwnGpuType(BaseModel, extra="forbid", frozen=True):
    """A study's own entry in the catalogue, or its changes to one. docs/planning.md describes each key."""

    title: Annotated[str, Field(coerce_numbers_to_str=True)] = ""
    names: list[str] = []
    device: Literal["cuda", "other"] = "cuda"
    count: GpuCount | None = None
    memory_mib: Annotated[Count, AfterValidator(_mebibytes)] | None = None
    bandwidth_gb_s: Annotated[WrittenNumber, AfterValidator(_gigabytes_a_second)] | None = None
    tflops: Annotated[WrittenNumber, Field(gt=0, lt=1e6)] | None = None
    nvlink: bool = False
    price: Price | None = None


class Model(Settings):
    id: str
    revision: Annotated[str, Field(coerce_numbers_to_str=True)] = ""
    trust_remote_code: bool = False
    family: Annotated[str, Field(coerce_numbers_to_str=True, max_length=200), AfterValidator(str.strip)] = ""
    per_gpu: ByGpu[Settings] = {}

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"id": value} if isinstance(value, str) else value

    @field_validator("id")
    @classmethod
    def _hub_id_or_folder(cls, value: str) -> str:
        pasted.refuse_command(value)
        name = value.strip().removeprefix("https://huggingface.co/").rstrip("/")
        if not re.fullmatch(r"/[^\0\n]+|(\w[\w.-]*/)?\w[\w.-]*", name):
            raise ValueError(
                f"{value!r:.200} is neither a Hub id (owner/name) nor the absolute path of a folder on the host."
            )
        return name

    @property
    def is_folder(self) -> bool:
        return self.id.startswith("/")


class Study(Settings):
    models: Annotated[list[Model], Field(min_length=1, max_length=200)]
    per_gpu: ByGpu[Settings] = {}
    variants: Annotated[ByName[Settings], Field(max_length=20)] = {}
    prices: ByOffer = {}
    gpu_types: ByGpu[OwnGpuType] = {}
    on_finish: str = ""
    perplexity_text: str = ""
    estimates: Estimates | None = None

    def layers(self, gpu: str, model: Model, variant: str) -> Iterator[Settings]:
        """Yield this study's settings for one cell, from the most general to the most specific."""
        listed = catalogue.gpu_type(gpu)
        names = [listed.stands_for, gpu] if listed.stands_for else [gpu]
        for_study, for_model = ([owner.per_gpu.get(name) for name in names] for owner in (self, model))
        yield from filter(None, (self, *for_study, model, *for_model, self.variants.get(variant)))

    def price_of(self, gpu: str) -> float | None:
        """Return a type's dollars per GPU-hour: the study's own price, or else the catalogue's."""
        described = self.gpu_types.get(gpu)
        return self.prices.get(gpu) or (described and described.price) or catalogue.gpu_type(gpu).price

    def other_offers(self, gpu: str, offer: str = "") -> dict[str, float]:
        """Return the prices of a type's named offers, apart from one."""
        of_type = {name: usd for name, usd in self.prices.items() if gpu_of(name) == gpu}
        return {name: usd for name, usd in of_type.items() if name_of(name) not in ("", offer)}

    @property
    def prefills(self) -> list[Prefill]:
        of_models = (layer for model in self.models for layer in (model, *model.per_gpu.values()))
        layers = (self, *self.per_gpu.values(), *self.variants.values(), *of_models)
        return [layer.prefill for layer in layers if layer.prefill]

    def gpus_named(self) -> set[str]:
        of_models = (gpu for model in self.models for gpu in model.per_gpu)
        of_prefills = (catalogue.gpu_id(prefill.gpu) for prefill in self.prefills if prefill.gpu)
        return {*self.per_gpu, *map(gpu_of, self.prices), *of_models, *of_prefills}


def find(name: str) -> Path:
    """Find a study by its path, or by the name of one in ./studies or in the collection."""
    shipped = catalogue.COLLECTION / "studies"
    for path in (Path(name).expanduser(), Path("studies", f"{name}.yml"), shipped / f"{name}.yml"):
        if path.is_file():
            return path.absolute()
    names = [path.stem for path in shipped.glob("*.yml")]
    raise InputError(
        f"There is no study {name}. Give a file's path or a shipped study. {suggest(Path(name).stem, names)}"
    )


def load(path: Path) -> Study:
    return documents.load(path, Study)
