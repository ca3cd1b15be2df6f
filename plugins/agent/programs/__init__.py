"""What runs detached on a host. Each module has `run`."""
