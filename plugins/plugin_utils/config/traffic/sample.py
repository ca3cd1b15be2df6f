"""Choose which of a file's requests runs send, in such an order that the first N are always like the whole file."""

import hashlib
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...errors import InputError
from ...files import MIB
from ...protocol.traffic import PooledRequest, Prompt, TrafficSource, evenly
from ...records.window import PERCENTILES, share_above
from . import reading
from .sharing import Ints
from .spread import Spread
from .table import TrafficTable

SEED, CANDIDATES = 0, 200
SMALLEST_RUN = 24  # requests; fewer cannot be like a whole file
POOL_REQUESTS, POOL_TEXT_BYTES = 20_000, 32 * MIB
UNFILLED_SHARE = 0.03  # of the KV cache, that may still be missing when a window opens
RAREST = 0.999  # the percentile of the answers above which a run is unlikely to have one
_RANK_BITS = 8


def sendable(table: TrafficTable, source: TrafficSource) -> tuple[TrafficTable, int]:
    """Return the requests that fit the context, with the study's output lengths, and the number that do not fit.

    Prompts of text are all kept, and their number is an estimate. The host drops them, since it has the tokenizer.
    """
    if source.output_len:
        outputs = np.array(evenly(*source.output_len, len(table.requests), output=True))
        requests = table.requests.assign(output=outputs, most_output=outputs, answered=False)
        table = replace(table, requests=requests, names=table.names | {"output": "output_len"})
    table = table.with_outputs()
    requests = table.requests
    if not requests["output"].any():
        raise InputError(f"{source.path} does not say how long the answers are. Set output_len in the workload.")
    fits = _fits(table, source.context)
    if not fits.any():
        raise InputError(
            f"Every request of {source.path} exceeds the context of {source.context:,} tokens. Choose a model or a"
            " --max-model-len that holds them."
        )
    if table.form == "lengths":
        table = replace(table, requests=requests[fits])
    return table, int((~fits).sum())


def _fits(table: TrafficTable, context: int | None) -> "pd.Series[bool]":
    return table.requests["input"] + table.requests["output"] <= (context or np.inf)


def longest(table: TrafficTable, context: int | None) -> int:
    most = int((table.requests["most_input"] + table.requests["most_output"]).max())
    return min(most, context or most)


def spread(table: TrafficTable, context: int | None) -> Spread:
    sent = table.requests[_fits(table, context)]
    inputs, outputs = (np.maximum(1, sent[side].to_numpy(float)) for side in ("input", "output"))

    def figures(tokens: NDArray[np.float64]) -> dict[str, float]:
        percentiles = {name: float(np.quantile(tokens, 1 - share_above(name))) for name in PERCENTILES}
        return {"mean": float(tokens.mean()), **percentiles}

    return Spread(
        inputs=figures(inputs),
        outputs=figures(outputs),
        context=float(np.average(inputs + outputs / 2, weights=outputs)),
        weighted_input=float(np.average(inputs, weights=inputs)),
    )


def tail_waves(table: TrafficTable, context: int | None) -> float:
    """Return the time that requests which all begin unanswered take to reach their lasting contexts, in mean answers.

    An answer of n tokens is in flight for n steps, with n / 2 written on average. So a few long ones hold much of the
    cache, and after t steps they still lack (n - t)² / 2 of these token-steps.
    """
    sent = table.requests[_fits(table, context)]
    outputs = np.minimum(sent["output"].to_numpy(float), sent["output"].quantile(RAREST, interpolation="nearest"))
    lasting = (outputs * (2 * sent["input"].to_numpy() + outputs)).sum()

    def is_filled(steps: int) -> bool:
        return bool((np.maximum(0, outputs - steps) ** 2).sum() <= UNFILLED_SHARE * lasting)

    return round(bisect_left(range(int(outputs.max())), True, key=is_filled) / max(1, float(outputs.mean())), 1)


def content(table: TrafficTable) -> str:
    """Return a hash of the requests, which does not depend on the file's name, format or other columns."""
    requests, blocks = table.requests, table.blocks
    last_ids = np.zeros(len(requests), np.uint64)
    last_ids[blocks.counts > 0] = blocks.ids[(blocks.starts + blocks.counts - 1)[blocks.counts > 0]]
    times = (requests["time"] - requests["time"].min()).to_numpy() if table.timed else np.empty(0)
    numbers = requests["input"], requests["output"], requests["text"], last_ids, (1000 * times + 0.5) // 1
    digest = hashlib.sha256(f"{table.form} {table.block}".encode())
    for column in numbers:
        digest.update(np.asarray(column).astype("<u8").tobytes())
    return digest.hexdigest()[:16]


def order(table: TrafficTable) -> Ints:
    """Return the positions of a pool's requests, in the order in which they are sent.

    A family is the requests that begin alike. They stay together, so that a sample keeps what they share.
    Families are sorted along a curve through their input and output lengths, and taken from it at ever finer even
    steps. Of several such orders, the one whose beginnings are nearest to the file's means is used.
    """
    families, random = table.blocks.families(), np.random.RandomState(SEED)  # whose numbers NumPy never changes
    members = np.bincount(families)
    totals = [np.bincount(families, table.requests[name]) for name in ("input", "output")]
    along = _along_curve(totals, random)
    totals.append(table.requests["input"].groupby(families).max().to_numpy())  # about what a family does not share

    def error(taken: Ints) -> float:
        """Score how far this order's beginnings are from the file's means. Each doubling of a run counts alike."""
        sizes = np.cumsum(members[taken])
        misses = sum(abs(np.cumsum(total[taken]) / sizes / (total.sum() / members.sum()) - 1) for total in totals)
        return float((misses * members[taken] / sizes)[sizes >= SMALLEST_RUN].sum())

    best = min((along[_even_steps(len(along), random)] for _ in range(CANDIDATES)), key=error)
    turns = np.full(len(along), len(best))
    turns[best] = np.arange(len(best))
    return np.argsort(turns[families], kind="stable")[:POOL_REQUESTS]


def _along_curve(totals: Sequence[NDArray[Any]], random: np.random.RandomState) -> Ints:
    """Sort the families along a Morton curve through their ranks, so that neighbours are alike in both totals."""
    count = len(totals[0])
    curve = np.zeros(count, np.int64)
    for shift, total in enumerate(totals):
        ranks = (np.argsort(np.argsort(total + random.random_sample(count), kind="stable")) << _RANK_BITS) // count
        curve |= sum(((ranks >> bit) & 1) << (2 * bit + shift) for bit in range(_RANK_BITS))
    return np.lexsort((random.random_sample(count), curve))


def _even_steps(count: int, random: np.random.RandomState) -> Ints:
    """Return enough positions below `count` for a pool, of which the first N are always evenly spread.

    Each round splits every interval in two. Its position moves to a random half, and a new one takes the other.
    """
    steps = np.zeros(1)
    while len(steps) < min(count, POOL_REQUESTS) * 2:
        halves = random.randint(2, size=len(steps))
        steps = np.concatenate([steps + halves / (2 * len(steps)), steps + (1 - halves) / (2 * len(steps))])
    return pd.unique(((steps + random.random_sample() / len(steps)) * count).astype(np.int64))


def pool(table: TrafficTable, source: TrafficSource) -> list[PooledRequest]:
    """Return the requests that a host is given: the start of the file for a replay, and otherwise a sample."""
    if source.replayed:
        chosen = table.requests.head(source.replayed)
    else:
        chosen = table.requests.iloc[order(table)]
        if table.form != "lengths":
            sizes = chosen["size"] + chosen["most_output"] * chosen["answered"]
            chosen = chosen[sizes.cumsum() - sizes < POOL_TEXT_BYTES]
    times = (chosen["time"] - chosen["time"].min()).round(6).tolist() if source.replayed else [0] * len(chosen)
    outputs = chosen["output"].where(~chosen["answered"], 0).tolist()
    if table.form == "lengths":
        blocks = replace(table, requests=chosen).blocks.recurring()
        return [PooledRequest(*row) for row in zip(chosen["input"].tolist(), outputs, times, blocks, strict=True)]
    texts = reading.prompts_at(Path(source.path), source.where, chosen.index.tolist())
    return [
        PooledRequest(0, output, at_s, prompt=_as_sent(texts[line], table, answered))
        for line, answered, output, at_s in zip(chosen.index, chosen["answered"], outputs, times, strict=True)
    ]


def _as_sent(prompt: Prompt, table: TrafficTable, needs_answer: bool) -> Prompt:
    prompt = replace(prompt, text="", messages=prompt.as_chat) if table.form == "chat" else prompt
    return prompt if needs_answer else replace(prompt, answer="")
