"""The shape of the source, as docs/architecture.md describes it."""

import ast
import base64
import io
import re
import subprocess
import sys
import zipfile
from importlib.util import resolve_name

from rentbench.plugins.lookup.agent_archive import LookupModule
from support.project import ROOT

AGENT, SHARED = ROOT / "plugins/agent", ROOT / "plugins/plugin_utils/shared"
NAMED_BY_ANSIBLE = {"ActionModule", "CallbackModule", "FilterModule", "LookupModule"}


def nodes(path):
    return ast.walk(ast.parse(path.read_text()))


def imports(path):
    package = ".".join(path.relative_to(ROOT).parent.parts)
    for node in nodes(path):
        if isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_of_the_rules_the_agent_imports_only_the_shared_folder():
    used = {name for folder in (AGENT, SHARED) for path in folder.rglob("*.py") for name in imports(path)}
    of_the_rules = {name for name in used if "plugin_utils" in name or name.startswith("rentbench")}
    assert of_the_rules
    assert [name for name in of_the_rules if not name.startswith("plugins.plugin_utils.shared.")] == []


def test_the_agents_archive_has_all_that_it_imports(tmp_path):
    archive = tmp_path / "agent.pyz"
    archive.write_bytes(base64.b64decode(LookupModule().run([])[0]))
    names = zipfile.ZipFile(io.BytesIO(archive.read_bytes())).namelist()
    modules = [name.removesuffix(".py").replace("/", ".") for name in names if name.startswith("plugins/agent/")]
    assert not [name for name in names if "/planning/" in name]
    script = f"import sys; sys.path.insert(0, {str(archive)!r}); import {', '.join(modules)}; print(plugins.__file__)"
    assert "agent.pyz" in subprocess.check_output([sys.executable, "-I", "-c", script], cwd=tmp_path, text=True)


def test_the_agent_and_the_planner_name_no_flag_or_metric_of_the_engine():
    paths = [*AGENT.rglob("*.py"), *(ROOT / "plugins/plugin_utils/planning").glob("*.py")]
    texts = {node.value for path in paths for node in nodes(path) if isinstance(node, ast.Constant)}
    assert [text for text in texts if re.fullmatch(r"--[a-z-]+|vllm:\w+|VLLM_\w*", str(text))] == []
