"""Real SGLang on this computer's CPU, in an environment that is built once. None of SGLang's own files is changed.

SGLang has no wheel for a CPU. Its plain PyTorch code serves a Llama all the same, once its imports are satisfied.
The environment links to the packages of the tests' vLLM, which has most of them, and PyTorch's CPU build.
"""

import functools
import os
import shutil
import subprocess
from pathlib import Path

from . import image, real_vllm

VERSION = "1.0.1"
# Beside those of vLLM, these are all that a server imports.
_PACKAGES = (
    *(f"sglang=={VERSION}", "gguf==0.19.0", "meteorjson==3.13.0", "nvidia-ml-py==13.620.70", "scipy==1.17.1"),
    *("soundfile==0.14.0", "torchvision==0.29.2", "triton==3.9.0", "zstandard==0.26.0"),
)
_QUICK_START = [Path(__file__).with_name(name) for name in ("quick_sglang.py", "quick_imports.py")]
_IMPORTS = "import sglang.launch_server, sglang.srt.entrypoints.http_server, sglang.srt.models.registry"
_KERNELS = '''"""Stands in for SGLang's compiled kernels. It imports them, and a Llama on a CPU calls none."""

def __getattr__(name):
    if name.startswith("__"):
        raise AttributeError(name)

    def missing(*args, **kwargs):
        raise NotImplementedError(f"sgl_kernel.{name} needs a GPU")

    return missing
'''


@functools.cache
def python():
    """Return the environment's Python, as `engine_python` takes it."""
    vllm = real_vllm.installation()
    name = f"real-sglang-{image.digest([Path(__file__), *_QUICK_START], vllm.name)}"
    return image.cached(name, functools.partial(_build, vllm)) / "bin/python"


def _build(vllm, folder):
    (uv,), (shared,) = vllm.glob("bin/uv-*"), vllm.glob("vllm/*/lib/*/site-packages")
    subprocess.run(
        [uv, "venv", "-q", "--relocatable", "--python", shared.parents[2] / "bin/python", folder], check=True
    )
    subprocess.run([uv, "pip", "install", "-q", "--no-deps", "--python", folder, *_PACKAGES], check=True)
    (packages,) = folder.glob("lib/*/site-packages")
    for path in shared.iterdir():
        if not path.name.startswith(("vllm", "quick_")) and not (packages / path.name).exists():
            (packages / path.name).symlink_to(path)
    # These register operators of torchvision's compiled part, which was built for another PyTorch.
    for name in ("_meta_registrations.py", "_autograd_registrations.py"):
        (packages / "torchvision" / name).unlink()  # a link to uv's cache
        (packages / "torchvision" / name).touch()
    (packages / "sgl_kernel").mkdir()
    (packages / "sgl_kernel/__init__.py").write_text(_KERNELS)
    for path in _QUICK_START:
        shutil.copy(path, packages)
    (packages / "quick_sglang.pth").write_text("import quick_sglang\n")
    # This compiles the modules that a server imports, which are a small part of all.
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "SGLANG_USE_CPU_ENGINE": "1", "SGLANG_CACHE_DIR": str(folder)}
    subprocess.run([folder / "bin/python", "-W", "ignore", "-c", _IMPORTS], env=env, check=True)
