"""The estimates that `rentbench shortlist` leaves in a study. They change no run."""

from pydantic import BaseModel, PositiveFloat, PositiveInt

from .offers import gpu_of


class EstimatedMachine(BaseModel, extra="forbid", frozen=True):
    offer: str  # with its GPU type
    gpus: PositiveInt
    replica_gpus: PositiveInt  # in its best layout
    requests_s: PositiveFloat
    at_best: PositiveFloat  # the top of that figure's range
    price: PositiveFloat  # of a GPU-hour
    source: str = ""  # of a price that the user did not give
    provider: str = ""  # at which --rent pays it

    @property
    def gpu(self) -> str:
        return gpu_of(self.offer)


class Estimates(BaseModel, extra="forbid", frozen=True):
    """They hold for one model, workload and objective, whatever the study has become since."""

    model: str
    workload: str  # its label
    objective: dict[str, float] = {}
    demand: PositiveFloat | None = None  # from --demand. The report sizes for it too, unless it is given another.
    machines: list[EstimatedMachine]
