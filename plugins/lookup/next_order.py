"""Wait for the runner to hand over a step."""

DOCUMENTATION = r"""
name: next_order
short_description: Wait for a JSON file of the runner, and take it
description:
  - Returns the file's content and deletes the file. Its text is data, and is never read as a template.
options:
  _terms:
    description: The file's path on the controller.
    required: true
"""

import json
import os
import time
from pathlib import Path
from typing import Any

from ansible.plugins.lookup import LookupBase

POLL_S = 0.01


class LookupModule(LookupBase):  # type: ignore[misc]
    def run(self, terms: list[Any], variables: object = None, **kwargs: object) -> list[Any]:
        path, playbook = Path(terms[0]), os.getppid()
        while not path.exists():
            if os.getppid() != playbook or not path.parent.exists():  # a worker outlives a playbook that was killed
                raise SystemExit(1)
            time.sleep(POLL_S)
        order = json.loads(path.read_bytes())
        path.unlink()
        return [order]
