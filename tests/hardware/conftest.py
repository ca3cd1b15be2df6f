from pathlib import Path

import pytest

REAL = Path(__file__).parents[3] / "shared/data/gpu-hosts"


@pytest.fixture
def real():
    """Reads a real host's output."""
    if not REAL.is_dir():
        pytest.skip("the real outputs in ../shared/data/gpu-hosts are absent")
    return lambda name: (REAL / name).read_text(encoding="utf-8")
