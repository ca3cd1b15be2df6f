"""What a server's own lines in a log show about a run."""

import re

from ..plugins.plugin_utils.records import simulated
from ..plugins.plugin_utils.records.record import Logged
from .commands import LINE_PREFIX
from .found import Options, StatedSettings

KV_FULL = 0.9
_PERCENT = r"(\d+(?:\.\d+)?)%"
_HIT_RATE = re.compile(rf"Prefix cache hit rate: (?:GPU: )?{_PERCENT}")  # vLLM's, of its latest 1,000 requests
_EXTERNAL_HIT_RATE = re.compile(rf"External prefix cache hit rate: {_PERCENT}")
_PREFILL = re.compile(r"#new-token: (\d+), #cached-token: (\d+)")  # SGLang's, of one batch
_PREEMPTED = re.compile(r"(?:Preemptions|#retracted_reqs): (\d+)")
_PREEMPTED_SO_FAR = re.compile(r"total_num_cumulative_preemption=(\d+)")  # older vLLM
_QUEUE = re.compile(rf"(?:Waiting|Pending): (\d+) reqs,.*? KV cache usage: {_PERCENT}")
_COMMENT = re.compile(r"^[ \t]*#.*", re.MULTILINE)
_VARIABLE = re.compile(
    rf"^{LINE_PREFIX}(?:\$ )?(?:unset (.+)|(?:export )?([A-Z][A-Z\d_]+)[=:] ?(\S*)[ \t]*$)", re.MULTILINE
)


def logged(text: str) -> Logged | None:
    """Read the lines that a server wrote during one run."""
    queues = [int(waiting) > 0 and float(usage) >= 100 * KV_FULL for waiting, usage in _QUEUE.findall(text)]
    so_far = [int(count) for count in _PREEMPTED_SO_FAR.findall(text)]
    preemptions = sum(map(int, _PREEMPTED.findall(text))) + (max(so_far) - min(so_far) + 1 if so_far else 0)
    cached_share, is_doubtful = _cached_share(text)
    found = Logged(
        cached_share=cached_share or None,
        hits_are_doubtful=is_doubtful and bool(cached_share),
        preemptions=preemptions or None,
        queued_share=sum(queues) / len(queues) if any(queues) else None,
    )
    return None if found == Logged() else found


def _cached_share(text: str) -> tuple[float | None, bool]:
    """Return the share of prompt tokens that were cached, and whether something besides the prompts may explain it.

    A rate that fell may be what is left of an earlier run. External hits are how a separate prefill arrives.
    """
    batches = [(int(new), int(cached)) for new, cached in _PREFILL.findall(text)]
    if tokens := sum(map(sum, batches)):
        return sum(cached for _, cached in batches) / tokens, False
    local, external = ([float(one) / 100 for one in kind.findall(text)] for kind in (_HIT_RATE, _EXTERNAL_HIT_RATE))
    if external and external[-1] > max(local[-1:], default=0):
        return external[-1], True
    return (local[-1], local[-1] < 0.9 * local[0]) if local else (None, False)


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
