"""Users' traffic files. Only `workloads` may be imported at start-up, since the other modules load pandas."""
