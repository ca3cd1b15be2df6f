from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def reference_data() -> Path:
    path = Path(__file__).parents[3] / "shared/data"
    if not path.is_dir():
        pytest.skip("../shared/data, which holds other people's real results, is absent")
    return path


@pytest.fixture
def results(tmp_path: Path) -> Path:
    """A results folder with prices and no runs."""
    (tmp_path / "results/runs").mkdir(parents=True)
    (tmp_path / "results/prices.yml").write_text("h100: 2\nb200: 3\npro6000: 1\ncpu: 0.05\n")
    return tmp_path / "results"
