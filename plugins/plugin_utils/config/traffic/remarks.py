"""Notes on what a traffic file holds that its requests do not show."""

import shlex
from collections.abc import Iterator

import pandas as pd

from ...text import counted, listed, one_line
from . import columns, lengths, times
from .lengths import Counts
from .reading import Reading


def of(file: Reading, counts: Counts, kept: "pd.Index[int]", *, estimated: bool) -> Iterator[str]:
    if len(file.models) > 1:
        column, models = file.names["model"], file.models.most_common()
        each = listed([f"{model} ({counted(rows, 'row')})" for model, rows in models], most=8)
        yield (
            f"It names {len(models):,} models, which are read as one workload: {each}. To choose one, add"
            f" --where {shlex.quote(f'{column}={one_line(models[0][0])}')}, or the same as where in the workload."
        )
    if several := (lengths.several_answers(counts)[kept] > 1).sum():
        yield (
            f"With several answers ({file.names['answers']}): {counted(several, 'request')}. Each is sent for one"
            f" answer, as long as all of them together. {times.IF_SUMS}"
        )
    if steps := ((counts["type"] > 0) & (counts["input"] > 0))[kept].sum():
        yield (
            f"With counts, but by its {file.names['type']} no call to a model: {counted(steps, 'row')}. If those sum up"
            " other rows, choose the calls with where."
        )
    if "total" in columns.words(file.names.get("input", "")) and "requests" not in file.names:
        yield f"Each row's {file.names['input']} is taken for one request. {times.IF_SUMS}"
    if not estimated and counts["input"].any() and (cached := counts["cache_read"][kept].sum()):
        share = cached / counts["input"][kept].sum()
        yield f"{share:.0%} of its input came from a cache. Only what prompts or hash_ids share is shared in a run."
    unread = [name for name in file.found if "tokens" in columns.words(name) and not columns.match(name)]
    if estimated and unread:
        yield f"Not read: {listed(unread, most=8)}. If those are its lengths, name them input_tokens and output_tokens."
