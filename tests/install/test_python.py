"""Which Python vLLM gets on each kind of image, and whose headers the probe speaks of."""

import sys

import pytest

from rentbench.plugins.module_utils import python, survey

# This computer's Python, which answers with another's version and folder of headers.
POSING = """#!{real}
import sys, sysconfig
sys.version_info = {version}
sysconfig.get_path = lambda name: {include!r}
exec(sys.argv[-1])
"""


@pytest.fixture
def image(tmp_path, monkeypatch):
    """Each Python is `NAME VERSION`, with ` dev` if it has headers. Ansible runs on the last."""

    def make(default, pythons):
        real = sys.executable
        for name, number, *dev in map(str.split, pythons):
            include = tmp_path / "include" / name
            include.mkdir(parents=True)
            if dev:
                (include / "Python.h").touch()
            version = (3, int(number.split(".")[1]), 0, "candidate" if "rc" in number else "final", 0)
            (tmp_path / name).write_text(POSING.format(real=real, version=version, include=str(include)))
            (tmp_path / name).chmod(0o755)
            monkeypatch.setattr(sys, "executable", str(tmp_path / name))
        (tmp_path / "defaults").write_text(f"[DEFAULT]\ndefault-version = python{default}\n")
        monkeypatch.setattr(python, "SYSTEM", str(tmp_path / "python3"))
        monkeypatch.setattr(python, "_DEBIAN_DEFAULTS", tmp_path / "defaults")
        monkeypatch.setenv("PATH", str(tmp_path))

    return make


@pytest.mark.parametrize(
    ("default", "pythons", "name", "version", "headers"),
    [
        ("3.10", ["python3 3.10"], None, "3.12", True),
        ("3.10", ["python3 3.10 dev", "python3.11 3.11.0rc1 dev"], None, "3.12", True),
        ("3.10", ["python3 3.11.0rc1 dev"], None, "3.12", True),
        ("3.10", ["python3.13 3.13 dev", "python3 3.10"], "python3.13", "3.13", True),
        ("3.10", ["python3 3.10", "conda 3.12 dev"], "conda", "3.12", True),
        ("3.10", ["python3 3.10 dev", "python3.12 3.12"], None, "3.12", True),  # python3-dev would not help
        ("3.10", ["python3 3.11"], None, "3.12", True),  # nor here, where the link was moved
        ("3.12", ["python3 3.12", "python3.13 3.13 dev"], "python3", "3.12", False),
        ("3.12", ["python3 3.12 dev", "python3.13 3.13"], "python3", "3.12", True),
        ("3.14", ["python3 3.14"], "python3", "3.14", False),
        ("3.15", ["python3 3.15 dev"], None, "3.12", True),
    ],
)
def test_the_probe_speaks_of_the_python_that_is_chosen(image, tmp_path, default, pythons, name, version, headers):
    image(default, pythons)
    assert python.choose() == python.Python(name and str(tmp_path / name), version, headers)
    assert survey.probe(tmp_path, None, 5)["python_headers"] is headers
