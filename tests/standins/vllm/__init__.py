"""A stand-in for vLLM's GPU server: its command line, HTTP interface and metrics, with timers in place of a model."""

__version__ = "0.35.0+standin"
