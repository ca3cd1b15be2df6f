"""Make SGLang start sooner. Python imports this first in the environment that the tests share, and nowhere else.

Most of a tiny model's start is spent on imports: SGLang's in each of its processes, and those of all its models.
So imports are made cheaper, the processes are forked, and only the models that the tests serve are imported.
"""

import multiprocessing
import os
from pathlib import Path

import quick_imports

_set_start_method = multiprocessing.set_start_method
_models = {path.stem for path in Path(__file__).parent.glob("sglang/srt/models/*.py")}

quick_imports.apply()
multiprocessing.set_start_method = lambda _, force=False: _set_start_method("fork", force)
os.environ.setdefault("SGLANG_DISABLED_MODEL_ARCHS", ",".join(_models - {"llama", "qwen3_moe"}))
os.environ.setdefault("TORCHDYNAMO_DISABLE", "1")
