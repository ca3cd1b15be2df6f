"""What the checks of a host have in common."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from ..protocol.probe import Gpu, Probe


@dataclass(frozen=True)
class HostFinding:
    name: str
    severity: Literal["error", "warning"]  # an error makes the host unfit to measure on
    message: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.name}: {self.message} {self.remedy}"


def name_gpus(gpus: Iterable[Gpu]) -> str:
    indices = [str(gpu["index"]) for gpu in gpus]
    return f"{'GPUs' if len(indices) > 1 else 'GPU'} {', '.join(indices)}"


def driver_log(probe: Probe) -> list[str]:
    """Return the kernel's log since the driver was last loaded. What an earlier driver said does not apply."""
    lines = probe["kernel"]["log"] or []
    return lines[max((at for at, line in enumerate(lines) if "NVRM: loading" in line), default=0) :]
