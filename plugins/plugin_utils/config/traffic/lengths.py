"""The lengths of a file's requests: as it states them, or else estimated from their text."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError
from . import columns, prompts

CUT_SHARE = 0.01  # of prompts that are too short for their stated length, above which the text is not used
BYTES_PER_TOKEN = (2.5, 7)  # beyond which a file's text is not what its counts were made of
TEMPLATE_TOKENS = 64  # that a chat template may add to a mean prompt
MOST_ANSWERS = 128  # that OpenAI gives to one request
MOST_TOKENS = {"input": 2**24, "output": 2**21}  # which no model reads or writes in one request

Counts = dict[Any, "pd.Series[int]"]  # a column that the file lacks is zero
_PARTS = {"cache_read": "input", "cache_write": "input", "reasoning": "output"}


def stated(numbers: pd.DataFrame, names: Mapping[str, str]) -> Counts:
    """Return the columns of whole numbers, with all that the model read in `input` and all it wrote in `output`."""
    zero = pd.Series(0, index=numbers.index)
    unused = ("time", "id", "parent")
    counts = defaultdict(lambda: zero, {n: numbers[n].fillna(0).astype(np.int64) for n in numbers if n not in unused})
    if {"input", "total"} <= counts.keys() and "output" not in counts:
        counts["output"] = (counts["total"] - counts["input"]).clip(lower=0).where(counts["input"] > 0, 0)
        return counts
    rest, added = counts["total"] - counts["input"] - counts["output"], {"input": zero, "output": zero}
    for part, whole in _PARTS.items():
        if part in names and whole in names:
            # A total shows whether the part is counted apart. Without one, the names or an impossible row do.
            exceeds = counts[part] > counts[whole]
            is_usual = columns.is_counted_apart(names[part], names[whole]) or (whole == "input" and bool(exceeds.any()))
            is_apart = exceeds | (rest >= counts[part]).where(counts["total"] > 0, is_usual)
            added[whole] = added[whole] + counts[part] * (is_apart & numbers[whole].notna())
    return counts | {whole: counts[whole] + more for whole, more in added.items()}


def unanswered(numbers: pd.DataFrame, counts: Counts) -> "pd.Series[bool]":
    """Mark the rows that state an output of zero, as failed requests and embeddings do."""
    is_stated = numbers["output"].notna() if "output" in numbers else False
    return (counts["output"] == 0) & is_stated


def refuse_impossible(requests: pd.DataFrame) -> None:
    for side, most in MOST_TOKENS.items():
        if requests[side].max() > most:
            raise InputError(
                f"{requests.index.name} {requests[side].idxmax()} has {requests[side].max():,} {side} tokens, which no"
                " single request has. If rows are sums, add a column named requests that counts them."
            )


def several_answers(counts: Counts) -> "pd.Series[int]":
    """Return the answers that each request asked for. A column `n` that only numbers the rows asks for none."""
    asked = counts["answers"]
    numbers_rows = len(asked) > 2 and bool((asked.diff().iloc[1:] == 1).all())
    return asked.clip(1, 1 if numbers_rows or asked.max() > MOST_ANSWERS else None)


def why_not_text(counts: Counts, served: "pd.Series[bool]") -> str | None:
    """Return why the file's text is not what was sent. A log may hold only a prompt's start, or a mark in its place."""
    is_stated, has_text = (counts["input"] > 0) & served, (counts["bytes"] > 0) & served
    cut = is_stated & (counts["input"] > counts["most_input"] * has_text)
    if cut.sum() > CUT_SHARE * has_text.sum():
        return f"{cut.sum():,} of its prompts are missing, not text, or too short for their length"
    both = is_stated & has_text
    tokens, size = counts["input"][both].sum(), counts["bytes"][both].sum()
    least, most = size / BYTES_PER_TOKEN[1], size / BYTES_PER_TOKEN[0] + TEMPLATE_TOKENS * both.sum()
    if not least <= tokens <= most:
        return f"Its prompts have {size:,} bytes, which does not suit the {tokens:,} tokens that it states"
    return None


def uses_cap(counts: Counts, *, use_text: bool) -> bool:
    """Return whether only the limits say how long the answers are. The requests without one may be the longest."""
    has_answers = counts["output"].any() or (use_text and counts["answer_bytes"].any())
    return not has_answers and (counts["cap"] == 0).mean() <= CUT_SHARE


def of_requests(counts: Counts, *, use_text: bool) -> pd.DataFrame:
    is_capped = uses_cap(counts, use_text=use_text)
    output, size = counts["cap"] * several_answers(counts) if is_capped else counts["output"], counts["bytes"]
    answer = counts["answer_bytes"] * use_text
    answered, per_token = (output == 0) & (answer > 0), prompts.BYTES_PER_TOKEN
    return pd.DataFrame(
        {
            "input": counts["input"].where(counts["input"] > 0, -(-size // per_token)),
            "output": output.where(~answered, -(-answer // per_token)),
            "most_input": counts["most_input" if use_text else "input"],
            "most_output": output.where(~answered, answer + 1),
            "size": size if use_text else counts["input"],
            "text": counts["text"] if use_text else 0,
            "answered": answered,
        }
    )
