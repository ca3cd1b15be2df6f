"""Turning other people's results, from vLLM's or SGLang's benchmark client, into records."""
