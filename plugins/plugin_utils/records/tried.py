"""The settings that --tune tries on a cell's best layout, and what a record says of them."""

from typing import Literal, get_args

from pydantic import BaseModel

# In the order in which they are tried. The one that can change answers is last, so that no other rests on it.
Setting = Literal["api-servers", "stream-interval", "draft-layers", "n-gram", "fp8-kv-cache"]
SETTINGS: tuple[Setting, ...] = get_args(Setting)
CHANGES_ANSWERS: Setting = "fp8-kv-cache"
TITLES: dict[Setting, str] = {
    "api-servers": "more API servers",
    "stream-interval": "stream interval",
    "draft-layers": "MTP",
    "n-gram": "n-gram speculation",
    "fp8-kv-cache": "fp8 KV cache",
}


class Tried(BaseModel, frozen=True):
    """What --tune has added to a setup that the study asks for."""

    root: str  # the key of that setup
    base: str  # the key of the setup that the last setting was added to
    settings: tuple[Setting, ...]
    flags: tuple[str, ...]  # the names of all their flags

    @property
    def label(self) -> str:
        return " + ".join(TITLES[setting] for setting in self.settings)
