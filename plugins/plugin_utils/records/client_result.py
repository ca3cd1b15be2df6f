"""The figures in the JSON that `vllm bench serve` writes, from either client and in either mode."""

from typing import Annotated, Any

from pydantic import BaseModel, Field, NonNegativeInt, model_validator

Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class SteadyState(BaseModel):
    output_throughput: Amount | None = None


class Turn(BaseModel):
    turn_index: int
    completed: NonNegativeInt
    total_input_tokens: NonNegativeInt
    mean_ttft_ms: Amount | None = None
    p99_ttft_ms: Amount | None = None
    median_tpot_ms: Amount | None = None


class ClientResult(BaseModel):
    duration: Annotated[Amount, Field(gt=0)]
    completed: NonNegativeInt
    failed: NonNegativeInt | None = None  # older clients do not count failures
    total_input_tokens: NonNegativeInt
    total_output_tokens: NonNegativeInt
    output_throughput: Amount
    total_token_throughput: Amount | None = None
    request_rate: float | None = None  # infinite, unless the client paced its requests
    is_nominal: bool = False  # an imported result had only rates, so its counts and duration are just in proportion
    steady_state: SteadyState | None = None
    per_turn_metrics: list[Turn] = []
    latency_ms: dict[str, Amount]  # by the client's names, such as p99_ttft_ms

    @model_validator(mode="before")
    @classmethod
    def _gather_latencies(cls, given: Any) -> Any:
        """Collect the latencies into one mapping. The client prints 0.0 for a latency that it could not measure."""
        if not isinstance(given, dict):
            return given
        return given | {"latency_ms": {name: ms for name, ms in given.items() if name.endswith("_ms") and ms}}

    @property
    def total_throughput(self) -> float:
        return self.total_token_throughput or (self.total_input_tokens + self.total_output_tokens) / self.duration

    @property
    def counted(self) -> int | None:
        """The requests that succeeded, if that is known."""
        return None if self.is_nominal else self.completed

    def failures(self, sent: int | None) -> int | None:
        if self.failed is not None or sent is None:
            return self.failed
        return max(0, sent - self.completed)
