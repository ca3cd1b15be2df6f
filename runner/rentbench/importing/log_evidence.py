"""What a server's own lines in a log show about a run."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..plugins.plugin_utils.records import simulated
from ..plugins.plugin_utils.records.record import Logged
from ..plugins.plugin_utils.records.validity import KV_FULL
from . import logged_settings, servers
from .commands import LINE_PREFIX
from .found import Options, StatedSettings, whole_number

_PERCENT = r"(\d+(?:\.\d+)?)%"
_HIT_RATE = re.compile(rf"Prefix cache hit rate: (?:GPU: )?{_PERCENT}")  # vLLM's, of its latest 1,000 requests
_EXTERNAL_HIT_RATE = re.compile(rf"External prefix cache hit rate: {_PERCENT}")
_PREFILL = re.compile(r"#new-token: (\d+), #cached-token: (\d+)")  # SGLang's, of one batch
_PREEMPTED = re.compile(r"(?:Preemptions|#retracted_reqs): (\d+)")
_PREEMPTED_SO_FAR = re.compile(r"total_num_cumulative_preemption=(\d+)")  # older vLLM
_QUEUE = re.compile(rf"(?:Waiting|Pending): (\d+) reqs,.*? KV cache usage: {_PERCENT}")
_WARMUPS = re.compile(r"(?:num[-_]warmups|warmup[-_]requests)[= ](\d+)")  # each sends the same prompt
_COMMENT = re.compile(r"^[ \t]*#.*", re.MULTILINE)
_VARIABLE = re.compile(
    rf"^{LINE_PREFIX}(?:\$ )?(?:unset (.+)|(?:export )?([A-Z][A-Z\d_]+)[=:] ?(\S*)[ \t]*$)", re.MULTILINE
)


class RunLines(NamedTuple):
    """What one server wrote up to the end of a run."""

    previous: str  # during the run before this one
    above: str  # above the client's command: during a warm-up, or during this run if two logs were joined
    during: str


def by_run(before: str, sections: Sequence[str]) -> Iterator[RunLines]:
    """Yield the lines of each run in a log. `before` is the text above the first table, and a section starts with one.

    A server writes its figures every few seconds, so a run's last lines can follow its table.
    """
    previous = ""
    for number, section in enumerate(sections, start=1):
        if restarts := servers.starts(before):
            previous, before = "", before[restarts[-1] :]
        start = max(logged_settings.starts(before), default=0)
        if number == len(sections):  # a server's whole log may have been joined to the client's
            end = min(logged_settings.starts(section), default=len(section))
        else:  # without a command between two tables, the lines are the later one's
            end = min(servers.starts(section) + logged_settings.starts(section), default=0)
        lines = RunLines(previous, before[:start], before[start:] + section[:end])
        yield lines
        previous, before = lines.during, section[end:]


def logged(lines: RunLines, figures: dict[str, Any]) -> Logged | None:
    """Read the lines that a server wrote during one run."""
    is_joined = not any(kind.search(lines.during) for kind in (_HIT_RATE, _PREFILL, _QUEUE))
    text = lines.above + lines.during if is_joined else lines.during
    queues = [int(waiting) > 0 and float(usage) >= 100 * KV_FULL for waiting, usage in _QUEUE.findall(text)]
    so_far = [int(count) for count in _PREEMPTED_SO_FAR.findall(text)]
    preemptions = sum(map(int, _PREEMPTED.findall(text))) + (max(so_far) - min(so_far) + 1 if so_far else 0)
    cached_share, is_doubtful = _cached_share(text, earlier=lines.previous + lines.above)
    warmups = max(map(int, _WARMUPS.findall(lines.above + lines.during)), default=0)
    if warmups and cached_share <= (warmups + 1) / (warmups + (whole_number(figures.get("completed")) or 0)):
        cached_share = 0
    found = Logged(
        cached_share=cached_share or None,
        hits_are_doubtful=(is_doubtful or is_joined) and bool(cached_share),
        preemptions=preemptions or None,
        queued_share=sum(queues) / len(queues) if any(queues) else None,
    )
    return None if found == Logged() else found


def _cached_share(text: str, earlier: str) -> tuple[float, bool]:
    """Return the share of prompt tokens that were cached, and whether something besides the prompts may explain it.

    A rate that fell may be what is left of an earlier run. External hits are how a separate prefill arrives.
    """
    batches = [(int(new), int(cached)) for new, cached in _PREFILL.findall(text)]
    if tokens := sum(map(sum, batches)):
        return sum(cached for _, cached in batches) / tokens, False
    local, external = _shares(_HIT_RATE, text), _shares(_EXTERNAL_HIT_RATE, text)
    if external and external[-1] > max(local[-1:], default=0):
        return external[-1], True
    if not local:
        return 0, False
    at_start = max([*_shares(_HIT_RATE, earlier)[-1:], local[0]])
    return local[-1], local[-1] < 0.9 * at_start


def _shares(kind: re.Pattern[str], text: str) -> list[float]:
    return [float(percent) / 100 for percent in kind.findall(text)]


def exported(text: str, earlier: Options) -> Options:
    """Return the variables that simulate work, after a log's lines. They last until they are unset."""
    variables = dict(earlier)
    for unset, name, value in _VARIABLE.findall(text):
        for gone in (name, *unset.split()):
            variables.pop(gone, None)
        variables |= simulated.any_stated(f"{name}={value}")
    return variables


def mentioned(text: str) -> Options:
    """Return the settings that simulate work, on any line of a log but its comments."""
    return simulated.any_stated(_COMMENT.sub("", text))


def with_simulation(settings: StatedSettings, variables: Options, mentions: Options) -> StatedSettings:
    """Add the settings that simulate work. Mere mentions count only where the server's own arguments are not known."""
    found = variables if "server" in settings.distinguishing else mentions | variables
    named = {f"env {name}" if name.isupper() else name: value for name, value in found.items()}
    return settings.over(StatedSettings(distinguishing=named))
