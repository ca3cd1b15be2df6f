"""Measuring a server that rentbench did not start, from this computer."""
