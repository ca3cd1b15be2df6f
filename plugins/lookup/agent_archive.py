"""Pack the hosts' agent."""

DOCUMENTATION = r"""
name: agent_archive
short_description: The path of the hosts' agent, packed as a Python zip application
description:
  - The same source gives the same bytes, so copying the archive to a host is idempotent.
"""

import tempfile
import zipfile
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.plugins.lookup import LookupBase

_PLUGINS = Path(__file__).resolve().parents[1]


class LookupModule(LookupBase):  # type: ignore[misc]
    def run(self, terms: list[Any], variables: object = None, **kwargs: object) -> list[str]:
        sources = {"__main__.py": "from plugins.agent.main import main\n\nmain()\n"}
        sources |= dict.fromkeys(("plugins/__init__.py", "plugins/module_utils/__init__.py"), "")
        for package in ("agent", "module_utils", "plugin_utils"):
            for path in sorted((_PLUGINS / package).rglob("*.py")):
                sources[f"plugins/{path.relative_to(_PLUGINS)}"] = path.read_text(encoding="utf-8")
        archive = Path(tempfile.mkdtemp(dir=constants.DEFAULT_LOCAL_TMP), "agent.pyz")
        with zipfile.ZipFile(archive, "w") as packed:
            for name, source in sources.items():
                packed.writestr(zipfile.ZipInfo(name), source)
        return [str(archive)]
