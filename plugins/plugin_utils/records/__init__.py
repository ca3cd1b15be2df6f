"""A run's record, its keys and its validity, and the results folder. Old data is upgraded here as it is read."""
