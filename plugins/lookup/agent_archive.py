"""Pack the hosts' agent."""

DOCUMENTATION = r"""
name: agent_archive
short_description: The hosts' agent, packed as a Python zip application, in Base64
description:
  - The same source gives the same bytes, so copying the archive to a host is idempotent.
"""

import base64
import io
import zipfile
from pathlib import Path
from typing import Any

from ansible.plugins.lookup import LookupBase

_PLUGINS = Path(__file__).resolve().parents[1]
_SOURCES = (
    "agent/**/*.py",
    "module_utils/*.py",
    "plugin_utils/*.py",
    "plugin_utils/records/*.py",
    "plugin_utils/search/*.py",
    "plugin_utils/protocol/*.py",
)


class LookupModule(LookupBase):  # type: ignore[misc]
    def run(self, terms: list[Any], variables: object = None, **kwargs: object) -> list[str]:
        sources = {f"plugins/{package}__init__.py": "" for package in ("", "module_utils/")}
        for pattern in _SOURCES:
            for path in sorted(_PLUGINS.glob(pattern)):
                sources[f"plugins/{path.relative_to(_PLUGINS)}"] = path.read_text(encoding="utf-8")
        sources["__main__.py"] = sources.pop("plugins/agent/__main__.py")
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w") as packed:
            for name, source in sources.items():
                packed.writestr(zipfile.ZipInfo(name), source, zipfile.ZIP_DEFLATED)
        return [base64.b64encode(archive.getvalue()).decode()]
