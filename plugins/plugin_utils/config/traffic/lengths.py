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
MOST_TOKENS = {"input": 2**24, "output": 2**21}  # which no model reads or writes in one request
PARTS = {"cache_read": "input", "cache_write": "input", "reasoning": "output"}
UNEXPLAINED_SHARE = 0.02  # of a stated total, above which a note says that tokens are missing

Counts = dict[Any, "pd.Series[int]"]  # a column that the file lacks is zero


def usually_apart(
    part: "pd.Series[float]", whole: "pd.Series[float]", part_names: "pd.Series[Any]", whole_names: "pd.Series[Any]"
) -> "pd.Series[float]":
    """Mark the rows whose two columns count apart, going by their names or by a row in which the part is larger."""
    apart = pd.Series(0.0, index=part.index)
    for (part_name, whole_name), exceeds in (part > whole).groupby([part_names, whole_names]):
        apart[exceeds.index] = float(exceeds.any() or columns.is_counted_apart(str(part_name), str(whole_name)))
    return apart.where(whole.notna(), 0)


def stated(numbers: pd.DataFrame, names: Mapping[str, str]) -> tuple[Counts, list[str]]:
    """Return the columns of whole numbers, with all that the model read in `input` and all it wrote in `output`."""
    zero, notes = pd.Series(0, index=numbers.index), []
    kept = numbers.drop(columns=["time", "end", "id", "parent"], errors="ignore")
    counts: Counts = defaultdict(lambda: zero, {name: kept[name].fillna(0).astype(np.int64) for name in kept})
    has_total = (counts["total"] > 0) & (counts["input"] > 0)
    if "output" not in numbers:
        counts["output"] = (counts["total"] - counts["input"]).clip(lower=0) * has_total
    for part, whole in PARTS.items():
        rest = counts["total"] - counts["input"] - counts["output"]
        added = counts[part] * ((counts[f"{part}_apart"] > 0) | (has_total & (rest >= counts[part])))
        if added.any():
            counts[whole] = counts[whole] + added
            notes.append(f"Its {names[part]} is added to the {whole}. If {names[whole]} includes it, remove it.")
    missing = ((counts["total"] - counts["input"] - counts["output"]) * has_total).sum()
    if missing > UNEXPLAINED_SHARE * counts["total"].sum():
        notes.append(f"Its {names['total']} has {missing:,} tokens that are in neither the input nor the output.")
    return counts, notes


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
    numbers_rows = len(asked) > 2 and asked.is_monotonic_increasing and asked.is_unique
    return asked.clip(1, 1 if numbers_rows else None)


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
    output, size = counts["output"], counts["bytes"]
    if uses_cap(counts, use_text=use_text):
        output = counts["cap"] * several_answers(counts)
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
