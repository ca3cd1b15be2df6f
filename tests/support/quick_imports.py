"""Make the imports of a real engine cheaper, in the environments that the tests share.

A quarter of a tiny model's start is spent on looking for garbage, and no test's engine lives long enough to need that.
Transformers also reads the sources of all its models and the file lists of all packages, whose results never change.
"""

import atexit
import contextlib
import gc
import os
import pickle
import sys
from importlib.machinery import PathFinder
from pathlib import Path


def _remembered(name, find):
    path = Path(__file__).with_suffix(f".{name}.pickle")
    if path.exists():
        return pickle.loads(path.read_bytes())
    found, draft = find(), path.with_suffix(f".{os.urandom(8).hex()}")
    with contextlib.suppress(OSError):  # the engines' user may not write here
        draft.write_bytes(pickle.dumps(found))
        draft.replace(path)
    return found


def _remember_packages(module):
    find = module.packages_distributions
    module.packages_distributions = lambda: _remembered("packages", find)


def _remember_models(module):
    define, models = module.define_import_structure, Path(module.__file__).parents[1] / "models"

    def define_once(path, prefix=None):
        if Path(path) not in (models, models / "__init__.py"):
            return define(path, prefix)
        return _remembered(f"models-{prefix}", lambda: define(path, prefix))

    module.define_import_structure = define_once


_CHANGES = {"importlib.metadata": _remember_packages, "transformers.utils.import_utils": _remember_models}


class _Finder:
    """Changes each of those modules as soon as it has been imported."""

    def find_spec(self, name, path, target=None):
        if name not in _CHANGES:
            return None
        spec = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (execute(module), _CHANGES[name](module))
        return spec


def apply():
    gc.disable()
    gc.collect = lambda generation=2: 0
    atexit.register(gc.freeze)  # or the exit would still visit every object
    sys.meta_path.insert(0, _Finder())
