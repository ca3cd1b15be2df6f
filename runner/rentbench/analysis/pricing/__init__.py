"""Which price each run is charged at."""
