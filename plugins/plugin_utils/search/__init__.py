"""Which load to measure next, and when a search has ended."""
