"""Where rentbench keeps files on this computer, outside any results folder.

The paths are those of Linux on macOS too. The leases of machines that may still be billing are among these files, so
their place must never change.
"""

from pathlib import Path

from platformdirs.unix import Unix


def state_folder() -> Path:
    return Unix("rentbench").user_state_path


def cache_folder() -> Path:
    return Unix("rentbench").user_cache_path
