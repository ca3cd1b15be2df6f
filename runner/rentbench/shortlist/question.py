"""What is to be served: the command's flags, as a study."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ..analysis.needs import Needs
from ..control.inventory import read_settings
from ..plugins.plugin_utils.config import documents
from ..plugins.plugin_utils.config.study import Study
from ..plugins.plugin_utils.errors import InputError
from ..report.flags import read_needs

# The shortlist chooses these for each machine.
_CHOSEN = ("gpus", "layout", "tp", "pp", "dp", "nodes", "prefill", "concurrency", "rate")


@dataclass(frozen=True)
class Question:
    model: str
    traffic: Path | None = None
    input_len: int | None = None
    output_len: int | None = None
    objective: Sequence[str] = ()
    demand: str | None = None
    sets: Sequence[str] = ()

    @cached_property
    def needs(self) -> Needs:
        return read_needs(self.objective, self.demand)

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The study, as it is written. With `layout: auto` it also runs without --tune."""
        if self.traffic and self.input_len:
            raise InputError("--traffic gives the lengths of the prompts. Leave out --input-len, or the file.")
        given = read_settings(self.sets, {})
        if chosen := [name for name in _CHOSEN if name in given]:
            raise InputError(f"--set {chosen[0]}: the shortlist chooses the layout and the load. Leave it out.")
        workload = {"kind": "file", "path": str(self.traffic)} if self.traffic else {}
        workload |= {name: getattr(self, name) for name in ("input_len", "output_len") if getattr(self, name)}
        asked = {
            "workload": workload | given.pop("workload", {}),
            "objective": given.pop("objective", {}) | self.needs.objective,
        }
        stated = {name: value for name, value in asked.items() if value}
        return {"models": [self._model], **stated, "layout": "auto", **given}

    @property
    def _model(self) -> str:
        is_path = self.model.startswith((".", "~"))
        return str(Path(self.model).expanduser().resolve()) if is_path else self.model

    @cached_property
    def study(self) -> Study:
        return documents.check(self.settings, Study, "shortlist")
