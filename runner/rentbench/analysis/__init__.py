"""Findings, prices, rankings and sizing: the figures of a report, with no file formats."""
