"""Runs averaged into points, and points grouped into cells: one for each machine, model and workload."""
