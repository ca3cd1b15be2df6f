"""Turning other people's `vllm bench serve` results into records."""
