"""What the columns of a traffic file are called, in traces, gateways' logs and sets of prompts.

A name is a set of words, so their order, case and punctuation do not matter. A nested key is named by its path, as in
`response.usage.prompt_tokens`.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from ...text import listed

# The names for each meaning, the preferred one first.
NAMES = {
    "input": "prompt tokens, input tokens, input length, input len, prompt len, context tokens, request tokens,"
    " prefill tokens, tokens in, isl, prompt length, usage details input, usage input, prompt eval count",
    "output": "completion tokens, output tokens, output length, output len, generated tokens, response tokens,"
    " decode tokens, tokens out, osl, completion length, completion len, usage details output, usage output,"
    " candidates tokens, generation tokens, eval count",
    # Some APIs count these three apart from the input and the output, and others within them.
    "cache_read": "prompt cache read tokens, cache read input tokens, cache read tokens, input cache read,"
    " cached tokens, cached input tokens, cached content tokens",
    "cache_write": "prompt cache write tokens, cache creation input tokens, cache write input tokens,"
    " cache creation tokens, cache write tokens, input cache creation",
    "reasoning": "reasoning tokens, output reasoning tokens, output reasoning, thoughts tokens, thinking tokens",
    "total": "total tokens, usage details total, usage total",
    "cap": "max completion tokens, max output tokens, max tokens",
    "time": "time stamp, start time, started at, arrival time, arrived at, ts, request created at, created at, created,"
    " date time, time, time ms, time s, requested at, received at, starting at, request time, event time, date",
    "end": "end time, ending at",
    "hashes": "hash ids",
    "prompt": "messages, conversations, conversation, prompt, prompt text, input text, text, input",
    "answer": "choices, completion, output, completion text, output text, response text",
    "system": "system, instructions, instruction",
    "tools": "tools",
    # The rest tell whether a row is one request to the model.
    "model": "model, model name, provided model name, request model, model id",
    "requests": "num model requests, num requests, n requests, request count, total requests, api requests, requests,"
    " successful requests, num reqs, reqs, num calls, call count, api calls, calls, invocations, count",
    "answers": "n, request n, choice count, num choices, candidate count",
    "cache_hit": "cache hit, from cache, is cached, was cached, cached, metadata cached, cached response,"
    " cache reference id",
    "cache_result": "cache status, cache result, cache, x cache, helicone cache",
    "status": "status code, response status, http status, error code, status",
    "type": "type, run type, span kind",
    "unit": "usage unit",
    "id": "span id, request id, id",
    "parent": "parent span id, parent observation id, parent run id, parent id",
}
TEXT = ("prompt", "answer", "system", "tools")
LISTS = ("messages", "conversations", "conversation")
COUNTS_OR_TEXT = {"input": "input", "prompt": "input", "output": "output", "completion": "output"}
# A day is a coarse time, and a length may be in characters.
LAST_RESORTS = ("date", "prompt length", "completion length")
VAGUE_TIMES = ("time", "time_ms", "time_s")  # which logs also use for a latency


def _set_of(text: str) -> set[str]:
    return set(text.split())


# A name of several words may have any number of these besides.
_FILLER = _set_of("count num number n of request response usage llm gen ai unix nano epoch utc")
# For these meanings it may also have a prefix or suffix, unless that makes it something else.
_AFFIXED, _MOST_AFFIXES = ("input", "output", "time", "cache_hit"), 2
_OTHER_FIGURES = _set_of(  # a key around it does so too
    "max min mean avg average median std stddev p50 p90 p95 p99 cumulative limit limits budget quota remaining"
    " ratelimit cost costs price pricing usd user account key org conversation thread"
)
_OTHER_THINGS = _OTHER_FIGURES | _set_of(
    "input output prompt completion tokens system tool text image audio video reasoning thinking prediction cache"
    " cached prefix kv apc radix per rate ratio s ms sec second throughput latency duration time ids chars"
    " characters bytes words end ended finish first last updated observed session trace k m thousands millions"
)
_TIME_UNITS = {"s", "ms", "us", "ns"}
# The keys around a request's own fields. Text, and a name of one word, count only inside these.
_WRAPPERS = _set_of(
    "body request response usage input output json payload data proxy server model params parameters attributes"
    " message event log record source fields properties result sampling"
)
_KNOWN = [
    (meaning, preference, frozenset(name.split()))
    for meaning, names in NAMES.items()
    for preference, name in enumerate(names.split(","))
]
_VOCABULARY = {"token", *_FILLER, *(word for _, _, name in _KNOWN for word in name)} - {"n", "s", "x"}
_ONE_WORD = "|".join(sorted(_VOCABULARY, key=len, reverse=True))


class Match(NamedTuple):
    """What a column's name says. Of two columns with one meaning, the one with the lower match is preferred."""

    is_loose: bool  # it has a prefix or suffix, or is a last resort
    depth: int  # the keys around it that are not known wrappers
    preference: int
    length: int
    meaning: str


def last_key(name: str) -> str:
    """Return a column's name without the keys around it."""
    return name.rpartition(".")[2]


def words(name: str) -> list[str]:
    """Split `promptTokens`, `Prompt Tokens`, `PROMPT_TOKEN` and `prompttokens` into the same words."""
    found = []
    for word in re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()):
        parts = re.findall(_ONE_WORD, word)
        found += parts if "".join(parts) == word else [word]
    return ["tokens" if word == "token" else word for word in found]


@lru_cache(maxsize=10_000)
def match(name: str) -> Match | None:
    """Return what a name means. Its last two keys may form one name, as in `tokens.prompt`."""
    keys = [set(words(key)) for key in name.split(".")]
    for own, around in ((keys[-2:], keys[:-2]), (keys[-1:], keys[:-1])):
        depth = sum(not key <= _WRAPPERS for key in around)
        found = [
            Match(is_loose, depth, preference, len(words(name)), meaning)
            for meaning, preference, is_loose in _meanings(set().union(*own), allow_affix=len(own) == 1)
            if _belongs(meaning, own, set().union(*around))
        ]
        if found:
            return min(found)
    return None


def _meanings(given: set[str], *, allow_affix: bool) -> Iterable[tuple[str, int, bool]]:
    for meaning, preference, known in _KNOWN:
        if given == known:
            yield meaning, preference, any(known == _set_of(name) for name in LAST_RESORTS)
        elif known < given and len(known) > 1:
            affixes = given - known - _FILLER - (_TIME_UNITS if meaning == "time" else set())
            may_have_them = allow_affix and meaning in _AFFIXED and len(affixes) <= _MOST_AFFIXES
            if not affixes or (may_have_them and not affixes & _OTHER_THINGS):
                yield meaning, preference, bool(affixes)


def _belongs(meaning: str, own: list[set[str]], around: set[str]) -> bool:
    """Return whether a name keeps its meaning inside keys with these words."""
    if meaning in (*TEXT, "cap"):
        return around <= _WRAPPERS and not (meaning == "prompt" and around & {"response", "output"})
    if around & _OTHER_FIGURES:
        return False
    if "context" in own[-1]:  # elsewhere it is a model's limit
        return around <= _WRAPPERS and own[-1] <= {"context", "tokens", "total", *_FILLER}
    is_one_word = len(own) == len(own[0]) == 1
    return not is_one_word or around <= _WRAPPERS - {"input", "output"}  # which can hold an application's own data


def meaning_of(name: str) -> str | None:
    found = match(name)
    return found.meaning if found else None


def is_called(name: str, wanted: str) -> bool:
    """Return whether a user means this column by `wanted`, which may leave out the keys around it."""
    keys = name.split(".")
    return any(words(".".join(keys[start:])) == words(wanted) for start in range(len(keys)))


def named(names: Iterable[str]) -> str:
    """Return a sentence that lists a file's columns. A long one is left out, since it may be a prompt."""
    short = [name for name in names if len(name.split()) <= 4]
    return f"Its columns are {listed(short)}." if short else "It has no named columns."


def may_be_a_duration(name: str) -> bool:
    """Return whether only its values can show that a column holds times, as with `request_time`."""
    found, own = match(name), set(words(last_key(name)))
    is_plain = own - _TIME_UNITS in ({"time"}, {"date", "time"})
    says_when = own & {"stamp", "start", "arrival", "ts", "at", "created"}
    return not found or found.is_loose or "response" in own or not (is_plain or says_when)


def is_counted_apart(part: str, whole: str) -> bool:
    """Return whether, by their names alone, the column `whole` leaves out the tokens in `part`.

    That is so in Langfuse's usageDetails, for Gemini's thoughts, and for the cache as Anthropic, Bedrock and Helicone
    name it. OpenAI, LiteLLM and OpenTelemetry's gen_ai count them within.
    """
    of_part, of_whole = set(words(last_key(part))), set(words(whole))
    if of_whole & {"details", "uncached"} or "thoughts" in of_part:
        return True
    is_anthropic = of_part >= {"cache", "input"} and of_whole >= {"input", "tokens"} and "gen" not in of_whole
    return is_anthropic or of_part >= {"prompt", "cache"}
