"""A traffic file as one table of numbers, with a row for each request, and notes on what was assumed."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from ...errors import InputError
from ...protocol.traffic import Where
from ...records.workload import TimeUnit, TrafficForm
from . import columns, exclusions, lengths, reading, remarks, sharing, sums, times
from .lengths import Counts
from .reading import Reading
from .sharing import Blocks, Ids
from .sums import Sums


@dataclass(frozen=True)
class TrafficTable:
    """A file's requests, and how they were read.

    `requests` is indexed by the row's place in the file, and is in the order of time. Its columns:

    input, output            tokens, estimated where only text is known; an output of 0 is not known
    most_input, most_output  the most that they can be
    size                     of the prompt, in the unit of `block`
    start, blocks            where the prompt's blocks are in `ids`, and how many
    text                     a hash of the prompt and its answer
    answered                 whether the output's length is that of an answer's text
    time                     seconds after the first request, if the file has times
    """

    requests: pd.DataFrame
    ids: Ids
    block: int  # tokens, or bytes of text
    form: TrafficForm
    estimated: bool
    skipped: int  # rows without an input or an output
    names: dict[str, str]  # of the columns that were used, by meaning
    time_unit: TimeUnit | None  # None for dates
    models: dict[str, int]  # the rows that name each
    sums: Sums | None  # where a row is not a request, but adds up several
    notes: list[str]

    @property
    def timed(self) -> bool:
        return "time" in self.requests

    @property
    def blocks(self) -> Blocks:
        return Blocks(self.ids, self.requests["start"].to_numpy(), self.requests["blocks"].to_numpy())

    def shared(self) -> float:
        return self.blocks.shared(self.requests["size"].to_numpy(), self.block)

    def with_outputs(self) -> "TrafficTable":
        """Drop the requests whose output is not known, unless that is all of them."""
        known = self.requests[self.requests["output"] > 0]
        if known.empty:
            return self
        return replace(self, requests=known, skipped=self.skipped + len(self.requests) - len(known))


def read(
    path: Path, time_unit: TimeUnit | None = None, block_tokens: int | None = None, where: Where = ()
) -> TrafficTable:
    try:
        return _table(reading.read(path, where), time_unit, block_tokens, where)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except UnicodeEncodeError:
        raise InputError(f"{path}: a text has half a character, such as a cut-off emoji. Remove it.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror or error}). Check the path.") from None


def _table(file: Reading, time_unit: TimeUnit | None, block_tokens: int | None, where: Where) -> TrafficTable:
    keep, notes = exclusions.apply(file.numbers, file.names, [column for column, _ in where])
    counts, added = lengths.stated(file.numbers, file.names)
    served = keep & ~lengths.unanswered(file.numbers, counts)
    use_text = bool(counts["bytes"][served].any())
    if use_text and (why := lengths.why_not_text(counts, served)):
        notes.append(f"{why}, so only lengths are used.")
        use_text = False

    source = "text_blocks" if use_text else "hashes"
    requests = lengths.of_requests(counts, use_text=use_text)
    requests["blocks"], requests["start"] = counts[source], counts[source].cumsum() - counts[source]
    requests = requests[served & (requests["size"] > 0)]
    if requests.empty:
        raise InputError(" ".join(["no row has both input and output tokens. Check the file.", *notes]))
    skipped = int(keep.sum()) - len(requests)
    sizes, blocks = requests["size"].to_numpy(), requests["blocks"].to_numpy()
    block = sharing.TEXT_BLOCK_BYTES if use_text else block_tokens or sharing.block_tokens(sizes, blocks)
    requests["blocks"] = np.minimum(blocks, -(-sizes // block))

    summed = None
    if (counts["requests"][requests.index] > 1).any():
        summed = sums.of(file, requests, counts["requests"][requests.index], time_unit)
    else:
        sums.refuse_uncounted(file.names)
        lengths.refuse_impossible(requests)
    if "time" in file.numbers and not summed:
        arrivals = times.arrivals(file.numbers["time"][requests.index], file.names, time_unit, dates=file.has_dates)
        notes, time_unit = notes + arrivals.notes, arrivals.unit
        if arrivals.seconds is not None:
            requests = requests.join(arrivals.seconds, how="inner").sort_values("time", kind="stable")

    estimated = use_text and bool((counts["input"][requests.index] == 0).any() or requests["answered"].any())
    return TrafficTable(
        requests=requests,
        ids=np.frombuffer(file.ids[source], np.uint64),
        block=block,
        form="lengths" if not use_text else "chat" if counts["chat"].any() else "text",
        estimated=estimated,
        skipped=skipped,
        names=_used(file.names, counts, use_text=use_text, timed="time" in requests or bool(summed)),
        time_unit=time_unit,
        models=dict(file.models.most_common()),
        sums=summed,
        notes=[*notes, *added, *remarks.of(file, counts, requests.index, estimated=estimated)],
    )


def _used(names: dict[str, str], counts: Counts, *, use_text: bool, timed: bool) -> dict[str, str]:
    """Return the columns that the requests were made of, by meaning."""
    if lengths.uses_cap(counts, use_text=use_text):
        names = names | {"output": names["cap"]}
    elif "total" in names and counts["output"].any():
        names = {"output": names["total"]} | names
    meanings = ["input", "output", "cache_read", "cache_write", "reasoning"]
    meanings += ["time"] if timed else []
    meanings += columns.TEXT if use_text else ["hashes"]
    return {meaning: names[meaning] for meaning in meanings if meaning in names}
