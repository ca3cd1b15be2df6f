import json
import shutil
from pathlib import Path

import pytest

from rentbench.analysis.runs import load
from rentbench.commands.import_results import import_results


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


@pytest.fixture
def import_files(tmp_path_factory: pytest.TempPathFactory):
    """Imports a folder of files, given by path and text or JSON, into its `out`. Returns all the runs there."""
    root = tmp_path_factory.mktemp("import")  # tmp_path has the test's name, which the import would read

    def run(files, status=0, **flags):
        shutil.rmtree(root / "given", ignore_errors=True)
        for name, content in files.items():
            (path := root / "given" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content if isinstance(content, str) else json.dumps(content))
        assert import_results([root / "given"], run.out, **flags) == status
        return load([run.out]).runs if run.out.exists() else []

    run.out = root / "out"
    return run


@pytest.fixture
def no_charts(monkeypatch):
    """Makes `report` write no pictures, which take half of its time."""
    monkeypatch.setattr("rentbench.report.formats.plots.draw", lambda *_: {})
    monkeypatch.setattr("rentbench.report.formats.plots.draw_days", lambda _: {})
