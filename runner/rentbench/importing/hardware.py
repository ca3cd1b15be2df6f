"""The GPUs of a run, from its metadata, its names and the user's flags. Nothing is guessed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..plugins.plugin_utils.errors import InputError
from .gpu_names import Mention, counts_in, described_gpu, is_akin, is_product_of, mentions, named_gpu, spans_nodes


@dataclass(frozen=True)
class StatedGpus:
    gpu: str | None = None
    gpus: int | None = None
    product: str | None = None
    is_exact: bool = False


def stated_gpus(gpu: str | None, gpus: int | None, names: Sequence[str]) -> StatedGpus:
    """Read the GPUs from metadata (`gpu` and `gpus`), then from each name, nearest first. A name can only add."""
    known = _with(StatedGpus(gpus=gpus), [described_gpu(gpu)], set()) if gpu else StatedGpus(gpus=gpus)
    mentioned = [mentions(name) for name in names]
    any_certain = gpu or any(not one.is_doubtful for found in mentioned for one in found)
    for index, (name, found) in enumerate(zip(names, mentioned, strict=True)):
        # A doubtful name counts only in the file's own name, or as the whole name of a folder.
        found = [one for one in found if not one.is_doubtful or not (any_certain or (index and not one.is_whole))]
        if len({one.gpu for one in found}) > 1:
            break
        if not (found and known.gpu) or is_akin(known.gpu, found[0].gpu):
            known = _with(known, found, counts_in(name))
    is_per_node = not gpus and any(map(spans_nodes, names))
    return replace(known, gpus=None) if is_per_node else known


def _with(known: StatedGpus, found: Sequence[Mention], apart: set[int]) -> StatedGpus:
    """Add what one name says. A count of 0 means that it gave two, and no farther name can settle that."""
    counts = apart.union(*(one.counts for one in found))
    if known.gpus is None and counts:
        known = replace(known, gpus=counts.pop() if len(counts) == 1 else 0)
    for one in found:
        if not known.gpu or (not known.is_exact and is_product_of(one.gpu, known.gpu)):
            known = replace(known, gpu=one.gpu, is_exact=one.is_exact)
        known = replace(known, product=known.product or one.product)
    return known


def with_flags(stated: StatedGpus, gpu: str | None, gpus: int | None) -> StatedGpus:
    """Apply --gpu and --gpus. A flag may name a product of the file's family, or the family of its product."""
    if gpu:
        flagged = named_gpu(gpu)
        if stated.gpu and not is_akin(flagged.gpu, stated.gpu):
            raise contradicted("--gpu", flagged.gpu, stated.gpu)
        gpus = gpus or next(iter(flagged.counts), None)
        stated = replace(stated, gpu=flagged.gpu, product=flagged.product or stated.product, is_exact=True)
    if gpus and stated.gpus and gpus != stated.gpus:
        raise contradicted("--gpus", gpus, stated.gpus)
    return replace(stated, gpus=gpus or stated.gpus)


def contradicted(flag: str, flagged: object, stated: object) -> InputError:
    """Return the error for a flag that contradicts a file. A flag applies to every file, so it must relabel none."""
    return InputError(
        f"{flag} is {flagged}, but the file or its name says {stated}. Drop the flag, or fix the file or its path."
    )
