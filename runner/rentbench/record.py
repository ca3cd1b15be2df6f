"""The public names for the format of a run's record."""

from .plugins.plugin_utils.records.record import Answer, Evidence, Provenance, Record, ServerEvidence
from .plugins.plugin_utils.records.record import StatedLayout as Layout
from .plugins.plugin_utils.records.samples import GpuSeries, ReplicaSeries, Samples, Series
from .plugins.plugin_utils.records.timings import Timings
from .plugins.plugin_utils.records.workload import Workload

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
