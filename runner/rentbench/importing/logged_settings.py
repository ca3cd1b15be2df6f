"""The settings near a printed table: the commands of client and server, their dumps of arguments, and a task."""

import re
import shlex
from dataclasses import replace
from typing import Any

from ..plugins.plugin_utils.engines.sglang import recorded as sglang
from ..plugins.plugin_utils.engines.vllm import recorded as vllm
from . import client_options, metadata
from .commands import LINE_PREFIX, command_at, dumped_options, options_of
from .found import Options, StatedSettings, is_hub_id
from .servers import composed_server, server_of

_CLIENT = re.compile(
    rf"(?:(?P<sglang>{sglang.CLIENT})|{vllm.CLIENT})(?=[ \t]+-|[ \t]*[\\`^]?[ \t]*\n\s*#?{LINE_PREFIX}--?[a-z])"
)
_DUMP = re.compile(r"(?:Namespace|TrafficArgs)\((?=.*num_prompts=).*")
_SGLANG_ARGUMENT = "disable-ignore-eos"  # only SGLang's dump has this
_SECTION = r"(?ms)= {} =+[ \t]*\n(.*?)(?:^\s*====|\Z)"
_COMPOSE, _COMMAND, _TASK = (
    re.compile(_SECTION.format(title))
    for title in ("Docker Compose Configuration", "Benchmark Command", "Benchmark Task")
)
_TRAILING_SECTION = re.compile(r"\s*=+ (?:Docker Compose Configuration|Benchmark Command) =")


def has_trailing_settings(after: str) -> bool:
    """Return whether a table's commands follow it under headings, as in CloudRift's files."""
    return bool(_TRAILING_SECTION.match(after))


def commands_follow_tables(before: str, sections: list[str]) -> bool:
    """Return whether notes were written as table, command, table, command."""
    return not (_CLIENT.search(before) or _DUMP.search(before)) and all(map(_CLIENT.search, sections))


def starts(text: str) -> list[int]:
    """Return each place in a log where a client starts."""
    return sorted(match.start() for kind in (_CLIENT, _DUMP) for match in kind.finditer(text))


def task_settings(before: str) -> StatedSettings:
    """Read the GPUs in the section that CloudRift's newer files start with."""
    lines = re.findall(r"(?m)^(gpu\w*): *(.+)", "".join(_TASK.findall(before)[-1:]))
    return metadata.described_by(metadata.scalars({name: value.strip() for name, value in lines}))


def settings_after(after: str, figures: dict[str, Any]) -> StatedSettings:
    command, compose = _COMMAND.search(after), _COMPOSE.search(after)
    return deployed_settings(command[1] if command else "", compose[1] if compose else "", figures)


def deployed_settings(command: str, compose: str, figures: dict[str, Any]) -> StatedSettings:
    """Read the settings in a client's command and a Compose file, either of which can be empty."""
    client, _ = _client(command, figures)
    return _together(client, composed_server(compose)) if compose else client


def settings_before(before: str, figures: dict[str, Any], servers: dict[str, StatedSettings]) -> StatedSettings:
    client, options = _client(before, figures)
    server = server_of(servers, options)
    is_another = is_hub_id(server.model) and is_hub_id(client.model) and server.model != client.model
    is_another |= server.engine == vllm.NAME and metadata.engine_in(figures.get("backend", "")) == sglang.NAME
    return client if is_another else _together(client, server)


def _together(client: StatedSettings, server: StatedSettings) -> StatedSettings:
    """Merge both, the server's first. A server often knows its model only by a path, and then the client names it."""
    model = server.model if is_hub_id(server.model) else client.model or server.model
    return replace(server.over(client), model=model)


def _client(text: str, figures: dict[str, Any]) -> tuple[StatedSettings, Options]:
    """Read the client's last command and last dump of arguments, unless the figures contradict them.

    The dump wins, because it has the values that a shell expanded.
    """
    sources: list[tuple[Options, bool, list[str] | None]] = []
    for match in list(_CLIENT.finditer(text))[-1:]:
        words = command_at(text, match.start())
        sources.append((client_options.in_full(options_of(words)), bool(match["sglang"]), words))
    for dump in map(dumped_options, _DUMP.findall(text)[-1:]):
        sources.append((dump, _SGLANG_ARGUMENT in dump, None))
    found, used = StatedSettings(), Options()
    for options, by_sglang, command in sources:
        stated = _stated(options, by_sglang)
        if reason := client_options.contradiction(options, figures, by_sglang=by_sglang):
            found = replace(found, notes=(f"The command beside it was not used, as it has {reason}.",))
        else:
            found, used = replace(stated, client_command=command or found.client_command, notes=found.notes), options
    return found, used


def _stated(options: Options, by_sglang: bool) -> StatedSettings:
    if by_sglang:
        options = {"backend": "sglang", "num-prompts": sglang.DEFAULT_PROMPTS} | options
    try:
        pairs = dict(pair.partition("=")[::2] for pair in shlex.split(options.get("metadata", "")))
    except ValueError:
        pairs = {}
    facts = metadata.scalars(pairs) | {name: options[name] for name in ("backend", "label", "tag") if name in options}
    own = StatedSettings(
        model=None if "$" in options.get("model", "$") else options["model"],
        distinguishing=client_options.shaping(options)
        | {name: value for name, value in facts.items() if metadata.is_setting(name, value)},
    )
    return own.over(client_options.requests_of(options, by_sglang=by_sglang)).over(metadata.described_by(facts))
