"""Which requests begin alike. A prompt is a list of blocks, and a block's id stands for all that leads up to it."""

import hashlib
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...errors import InputError

Ids = NDArray[np.uint64]
Ints = NDArray[np.int64]

TEXT_BLOCK_BYTES = 128
USUAL_BLOCKS = (512, 16)  # tokens, in Mooncake's traces and in Qwen's
MAX_FAMILY = 64  # a prefix of more requests is a common one, such as a system prompt
_ODD = np.uint64(0x9E3779B97F4A7C15)


def text_hashes(content: bytes) -> list[int]:
    return [zlib.crc32(content[at : at + TEXT_BLOCK_BYTES]) for at in range(0, len(content), TEXT_BLOCK_BYTES)]


def block_ids(hashes: Sequence[Sequence[object]]) -> Ids:
    """Return the ids of all these prompts' blocks. Equal hashes give equal ids only after equal beginnings."""
    counts = np.fromiter(map(len, hashes), np.int64, len(hashes))
    try:
        flat = np.fromiter(chain.from_iterable(hashes), np.uint64, int(counts.sum()))
    except (OverflowError, TypeError, ValueError):
        flat = np.fromiter(map(_as_number, chain.from_iterable(hashes)), np.uint64)
    starts = np.repeat(np.cumsum(counts) - counts, counts)
    depths = (np.arange(len(flat)) - starts + 1).astype(np.uint64)
    mixed = pd.util.hash_array(flat + depths * _ODD)
    sums = np.cumsum(mixed)
    return sums - (sums - mixed)[starts]


def _as_number(value: object) -> int:
    is_whole = isinstance(value, int) or str(value).isdecimal()
    return int(str(value)) % 2**64 if is_whole else int.from_bytes(hashlib.sha256(str(value).encode()).digest()[:8])


def block_tokens(lengths: Ints, counts: Ints) -> int:
    """Work out how many tokens one hash stands for. A prompt's last, partial block may have a hash or not."""
    lengths, counts = lengths[counts > 0], counts[counts > 0]
    if not len(counts):
        return USUAL_BLOCKS[0]
    several = counts > 1
    most = int(((lengths[several] - 1) // (counts[several] - 1)).min(initial=2**20))
    least_if_partial_is_hashed = int((-(-lengths // counts)).max())
    least_otherwise = int((lengths // (counts + 1)).max()) + 1
    for least in (least_if_partial_is_hashed, least_otherwise):
        for size in (*USUAL_BLOCKS, 2 ** (least - 1).bit_length(), least):
            if least <= size <= most:
                return size
    raise InputError(
        "no one size of block fits its lengths and hash_ids. Give the tokens that a hash stands for, with"
        " block_tokens or --block-tokens."
    )


@dataclass(frozen=True)
class Blocks:
    """The blocks of some of a file's requests."""

    ids: Ids  # of the whole file
    starts: Ints  # where each request's blocks begin in `ids`
    counts: Ints

    def _sorted(self) -> Ids:
        """Return the ids of these requests' blocks, sorted."""
        edges = np.zeros(len(self.ids) + 1, np.int8)
        edges[self.starts[self.counts > 0]] += 1
        edges[(self.starts + self.counts)[self.counts > 0]] -= 1
        own: Ids = self.ids[np.cumsum(edges[:-1], dtype=np.int8).view(bool)]
        own.sort()
        return own

    def shared(self, lengths: Ints, block: int) -> float:
        """Return the share of all prompt text that a cache without a size limit could supply."""
        ordered = self._sorted()
        if not len(ordered):
            return 0
        distinct = 1 + np.count_nonzero(ordered[1:] != ordered[:-1])
        unfilled = self.counts * block - lengths
        last_ids = self.ids[(self.starts + self.counts - 1)[unfilled > 0]]
        once = unfilled[unfilled > 0][np.unique(last_ids, return_index=True)[1]]
        repeated = np.minimum(lengths, self.counts * block).sum() - (distinct * block - once.sum())
        return max(0, float(repeated / lengths.sum()))

    def families(self) -> Ints:
        """Number the requests, with equal numbers for those that share more than a common prefix."""
        ordered, most = self._sorted(), int(np.clip(len(self.counts) // 20, 2, MAX_FAMILY))
        common = np.unique(ordered[most:][ordered[most:] == ordered[:-most]])
        names = np.arange(len(self.counts), dtype=np.uint64)
        active, depth = np.flatnonzero(self.counts), 0
        while len(active):
            ids = self.ids[self.starts[active] + depth]
            is_common = np.searchsorted(common, ids, "right") > np.searchsorted(common, ids)
            names[active[~is_common]] = ids[~is_common]
            depth += 1
            active = active[is_common & (self.counts[active] > depth)]
        return pd.factorize(names)[0]

    def recurring(self) -> list[list[int]]:
        """List each request's blocks that another request has too. Those blocks are numbered from zero."""
        ordered = self._sorted()
        twice = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
        found = []
        for start, count in zip(self.starts, self.counts, strict=True):
            ids = self.ids[start : start + count]
            places = np.searchsorted(twice, ids)
            found.append(places[np.searchsorted(twice, ids, "right") > places].tolist())
        return found
