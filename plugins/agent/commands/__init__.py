"""What the roles ask of a host. Each module has `begin` and `poll`."""
