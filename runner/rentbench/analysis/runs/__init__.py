"""Stored runs, with their figures and verdicts."""

from ...plugins.plugin_utils.records.notes import Skipped
from .loading import MAX_RUNS, Loaded, Run, load

__all__ = ["MAX_RUNS", "Loaded", "Run", "Skipped", "load"]
