"""What the names of a file and its folders say about a run, besides its GPUs."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..plugins.plugin_utils.records.record import StatedLayout
from .client_options import WORKLOAD_OPTIONS
from .found import Options, StatedSettings
from .layouts import is_in_layout, layout_part, partial_layout, ranked_layout
from .metadata import engine_in, is_setting, key_name

_START, _END = r"(?<![a-z\d])", r"(?![a-z\d])"
_SIZE = re.compile(
    r"(?:(?<![a-z])|(?<=\dx))(tp|pp|dp|ep|pcp|(?:tensor|pipeline|data)[-_]parallel|replicas)(?:[-_]size)?[-_= ]?"
    r"([1-9]\d?)(?![\dbk])"
)
_REPLICAS = re.compile(rf"{_START}([1-9]\d?)(?: ?[x×] ?tp|[-_ ]?replicas?{_END}(?![-_= ]?\d))")
_EXPERTS = re.compile(rf"{_START}(no[-_]?)?(?:ep|expert[-_]parallel){_END}|(?<=\d)ep{_END}")
_DATASET = re.compile(r"sharegpt|burstgpt")
_PRECISION = re.compile(
    rf"{_START}(?:kv[-_]?)?(?:(?:nv|mx)?fp\d+|bf16|int[48]|w\d+a\d+|awq|gptq|gguf)(?:[-_]?kv)?{_END}"
)
_SWITCH = re.compile(
    rf"{_START}(?:(?:no|with|without|enable|disable)[-_]?)?(?:eager|mtp\d?|eagle\d?|ngram|spec(?:ulative)?|flashinfer"
    rf"|prefix[-_]?cach(?:e|ing)|chunked(?:[-_]prefill)?|cuda[-_]?graphs?|radix(?:[-_]cache)?"
    rf"|torch[-_]?compile|async[-_]?sched(?:uling)?|dp[-_]?a(?:ttn|ttention)?|fa[234]|triton)"
    rf"(?:[-_]?(?:on|off|true|false|none))?{_END}"
)
_LIMIT = re.compile(
    rf"{_START}((?:max[-_]?)?(?:num[-_]?)?(?:seqs|batched[-_]?tokens)|max[-_]?model[-_]?len|mns|mnbt"
    r"|gpu[-_]?mem(?:ory)?[-_]?util(?:ization)?|gmu|mml|mem[-_]?frac(?:tion)?(?:[-_]static)?|(?:block|page)[-_]?size"
    r"|chunk(?:ed[-_]prefill)?(?:[-_]?size)?|max[-_]?running(?:[-_]requests)?|(?:num[-_])?spec(?:ulative)?[-_]tokens"
    r"|power(?:[-_]?limit)?)[-_=]?(\d+(?:\.\d+)?k?)"
)
_VERSION = re.compile(rf"{_START}(?:(?:vllm|sglang)[-_ ]?v?|v)(\d+\.\d+\.\d+(?:\.post\d+|rc\d+)?)")
# As `vllm bench sweep` names its folders: SERVE--max_num_seqs=64-BENCH--max_concurrency=8
_ASSIGNED = re.compile(r"([a-z][a-z_]*)=([^-=,_ ]+)")
# InferenceX names every size of its one server, or those of the workers on each side of a separate prefill.
_INFERENCEX = re.compile(
    r"tp(\d+)(?:-pp(\d+))?(?:-dcp\d+)?(?:-pcp(\d+))?[-_]ep(\d+)[-_]dpa[-_]?(true|false)(?![-_]disagg-true)"
)
_WORKERS = re.compile(r"prefill-tp\d+.*decode-tp\d+[a-z\d-]*")


class PathNames(NamedTuple):
    """The names of a file and its folders, from the nearest to the farthest."""

    own: tuple[str, ...]  # the file, and its folders up to the one that the user named
    outer: tuple[str, ...] = ()  # the folders above those, which are less likely to be about the run

    @classmethod
    def of(cls, file: Path, argument: Path, working_folder: Path) -> "PathNames":
        """Split a file's path into names, leaving out those above the working folder. All three paths are absolute."""
        top = file.parent if file == argument and file.parent != working_folder else argument
        own = [folder.name for folder in file.parents if folder.is_relative_to(top)]
        outer = [folder.name for folder in top.parents if folder not in working_folder.parents]
        return cls((file.stem, *own), tuple(outer))


def named_settings(names: Sequence[str]) -> StatedSettings:
    """Read the engine, layout, dataset and settings in names. The nearest name that states one of them wins."""
    found = StatedSettings()
    for name in (name.lower() for name in names):
        dataset = _DATASET.search(name)
        found = found.over(
            StatedSettings(
                engine=engine_in(name),
                layout=_layout(name),
                dataset=dataset[0] if dataset else None,
                distinguishing=_settings(name),
            )
        )
    words = [word for name in names for kind in (_PRECISION, _SWITCH) for word in kind.findall(name.lower())]
    return found.over(StatedSettings(distinguishing={"named": " ".join(sorted(set(words)))} if words else {}))


def _layout(name: str) -> StatedLayout:
    whole = _INFERENCEX.search(name)
    if not whole:
        return partial_layout(_sizes(name))
    tp, pp, pcp, ep = (int(size or 1) for size in whole.groups()[:4])
    return ranked_layout(tp=tp, pp=pp, pcp=pcp, has_ranks=whole[5] == "true", expert_parallel=ep > 1)


def _sizes(name: str) -> Options:
    """Read the sizes of a layout in a name. One that it gives twice, as in `tp4_vs_tp8`, is not known."""
    name = _WORKERS.sub("", name)
    sizes = {(key_name(part), size) for part, size in _SIZE.findall(name)}
    sizes |= {("replicas", count) for count in _REPLICAS.findall(name)}
    parts = [part for part, _ in sizes]
    experts = _EXPERTS.search(name)
    switch = {"ep": "off" if experts[1] else "on"} if experts else {}
    return switch | {part: size for part, size in sizes if parts.count(part) == 1}


def _settings(name: str) -> Options:
    pairs = {key_name(key): value for kind in (_LIMIT, _ASSIGNED) for key, value in kind.findall(name)}
    if version := _VERSION.search(name):
        pairs["version"] = version[1]
    if workers := _WORKERS.search(name):
        pairs["workers"] = workers[0]
    return {
        key: value
        for key, value in pairs.items()
        if is_setting(key, value) and not (layout_part(key) or WORKLOAD_OPTIONS.fullmatch(key))
    } | {part: size for part, size in _sizes(name).items() if not is_in_layout(part, size)}
