"""Stored runs, with their figures and verdicts."""

from ...plugins.plugin_utils.records.notes import Skipped
from ...plugins.plugin_utils.records.run_folder import MAX_RUNS
from .loading import Loaded, load
from .run import Run

__all__ = ["MAX_RUNS", "Loaded", "Run", "Skipped", "load"]
