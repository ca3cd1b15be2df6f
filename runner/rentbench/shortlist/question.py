"""What is to be served: the command's flags, as a study."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ..analysis.needs import Needs
from ..control.inventory import NO_LIMITS, read_settings
from ..plugins.plugin_utils.config import documents
from ..plugins.plugin_utils.config.study import Study
from ..plugins.plugin_utils.errors import InputError
from ..plugins.plugin_utils.grouping import group
from ..report.flags import read_needs

# The shortlist chooses these for each machine.
_CHOSEN = ("gpus", "layout", "tp", "pp", "dp", "nodes", "prefill", "concurrency", "rate")


@dataclass(frozen=True)
class Question:
    model: str
    traffic: Path | None = None
    where: Sequence[tuple[str, str]] = ()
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
        if self.where and not self.traffic:
            raise InputError("--where chooses the rows of a log. Add --traffic FILE, or leave it out.")
        given = read_settings(self.sets, {})
        if chosen := [name for name in _CHOSEN if name in given]:
            raise InputError(f"--set {chosen[0]}: the shortlist chooses the layout and the load. Leave it out.")
        workload: dict[str, Any] = {"kind": "file", "path": str(self.traffic)} if self.traffic else {}
        if self.where:
            columns = group(self.where, lambda condition: condition[0])
            workload["where"] = {column: [value for _, value in alike] for column, alike in columns.items()}
        workload |= {name: getattr(self, name) for name in ("input_len", "output_len") if getattr(self, name)}
        asked = {
            "workload": workload | given.pop("workload", {}),
            "objective": given.pop("objective", {}) | self.needs.objective,
        }
        stated = {name: value for name, value in asked.items() if value}
        return {"models": [self._model], **stated, "layout": "auto", **given}

    @property
    def _model(self) -> str:
        is_path = self.model.startswith((".", "~")) or Path(self.model, "config.json").is_file()
        return str(Path(self.model).expanduser().resolve()) if is_path else self.model

    @cached_property
    def study(self) -> Study:
        study = documents.check(self.settings, Study, "shortlist")
        if limits := sorted(study.server_args.keys() & NO_LIMITS.keys()):
            raise InputError(f"--set: --tune removes {limits[0]} from a study. Give it to `rentbench run` instead.")
        return study
