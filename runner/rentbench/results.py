"""The public names for stored runs, with their figures and verdicts."""

from .analysis.runs import MAX_RUNS, Loaded, Run, Skipped, load

__all__ = ["MAX_RUNS", "Loaded", "Run", "Skipped", "load"]
