"""The public names for the format of a run's record. `rentbench.core.shared.record` defines it."""

from .core.shared.record import Answer, Evidence, Provenance, Record, ServerEvidence
from .core.shared.record import StatedLayout as Layout
from .core.shared.samples import GpuSeries, ReplicaSeries, Samples, Series
from .core.shared.timings import Timings
from .core.shared.workload import Workload

__all__ = [
    "Answer",
    "Evidence",
    "GpuSeries",
    "Layout",
    "Provenance",
    "Record",
    "ReplicaSeries",
    "Samples",
    "Series",
    "ServerEvidence",
    "Timings",
    "Workload",
]
