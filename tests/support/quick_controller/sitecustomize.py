"""Make `rentbench` and `ansible-playbook` start sooner. The tests put this folder on PYTHONPATH.

They start both some hundreds of times. Each start compiles the methods of several hundred dataclasses, so that
bytecode is kept. Ansible also imports paramiko wherever it finds it, for a kind of connection that no test uses.
"""

# ruff: noqa: PTH105, PTH119, PTH123 - every Python process would have to import pathlib
import os
import sys


def _exec(source, *namespaces):
    path = f"{_KEPT}/{blake2b(source.encode(), digest_size=16).hexdigest()}.{sys.implementation.cache_tag}"
    try:
        with open(path, "rb", buffering=0) as file:
            code = marshal.loads(file.read())
    except OSError:
        code, draft = compile(source, "<string>", "exec"), f"{path}.{os.urandom(8).hex()}"
        with contextlib.suppress(OSError):  # some tests fill the disk, or run as another user
            with open(draft, "wb") as file:
                marshal.dump(code, file)
            os.replace(draft, path)
    exec(code, *namespaces)


_PROGRAM, _KEPT = os.path.basename("".join(sys.orig_argv[1:2])), os.environ.get("RENTBENCH_TEST_PACKED")
if _PROGRAM in ("rentbench", "ansible-playbook") and _KEPT:
    import contextlib
    import dataclasses
    import gc
    import marshal
    from _blake2 import blake2b

    dataclasses.exec = _exec
    if _PROGRAM == "ansible-playbook":
        gc.set_threshold(50_000)  # as the collection does once its playbook has been read
        sys.modules["paramiko"] = None
