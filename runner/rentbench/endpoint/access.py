"""The key and the headers that a server gets."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from ..plugins.plugin_utils.config import flags
from ..plugins.plugin_utils.errors import InputError
from .address import Address

OPENAI, OPENAI_VARIABLE = "https://api.openai.com", "OPENAI_API_KEY"
HOW_TO_GIVE_A_KEY = "Put the key in an environment variable, and add --key-env with that variable's name."
_PLAIN_NAME = r"[A-Z]{1,12}\d?(_[A-Z]{1,12}\d?|_\d{1,3})*"  # words in capitals, which no key is


@dataclass(frozen=True)
class Key:
    variable: str = ""  # empty where no variable is meant for this server
    value: str = field(default="", repr=False)

    @property
    def remedy(self) -> str:
        """What to do when the server denies access."""
        if self.value:
            return f"Check the key in {self.variable}."
        if self.variable:
            return f"Set {self.variable} to your key."
        return f"{HOW_TO_GIVE_A_KEY} Without --key-env, {OPENAI_VARIABLE} is sent only to {OPENAI}."


def key_for(address: Address, named: str | None, environment: Mapping[str, str]) -> Key:
    """Return the key for a server. `named` is the value of --key-env, which may be a key by mistake."""
    if named is None and address.origin != OPENAI:
        return Key()
    variable = OPENAI_VARIABLE if named is None else named
    value = environment.get(variable, "").strip()
    if named is not None and not value:
        is_a_name = re.fullmatch(_PLAIN_NAME, named) and named not in environment.values()
        problem = f"{named} is empty or not set" if is_a_name else "no variable of that name has a value"
        raise InputError(
            f"--key-env takes the name of an environment variable, and {problem}. Run `export MY_KEY=...`, and give"
            " --key-env MY_KEY, without a $."
        )
    if not re.fullmatch(r"[!-~]*", value):
        raise InputError(f"{variable} has a space or a character that no key has. Set it to the key alone.")
    return Key(variable, value)


def stated_headers(client_args: flags.Flags) -> dict[str, str]:
    """Return the study's headers, by their names in lower case."""
    written = client_args.get("--header") or ()
    if not all(re.fullmatch(r"[\w!#$%&'*+.^`|~-]+=[ -~]*", header, re.ASCII) for header in written):
        raise InputError("--header in client_args takes NAME=VALUE in ASCII. Put quotes around one that has a space.")
    return {name.lower(): value.strip() for name, _, value in (header.partition("=") for header in written)}
