"""Turning other people's results, from vLLM's client and other benchmark tools, into records."""
