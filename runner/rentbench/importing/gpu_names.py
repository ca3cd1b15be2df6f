"""The GPU products and counts that a text names, as in `b200_x_8`, `1xH100-80GB-SXM` or `NVIDIA GeForce RTX 5090`."""

import re
from functools import cache
from typing import NamedTuple

from ..plugins.plugin_utils.config.catalogue import gpu_id, gpu_type, gpu_types, lineage

# Besides the catalogue's. A product that it does not list is imported under its own name, and has no price.
_CHIPS = (
    r"(?:rtx ?)?pro ?\d{4}|(?:rtx ?)?\d000 ?pro|rtx ?a?\d{4}|a[245][05]00|[345]0[6-9]0|6000(?= ?ada)"
    r"|(?:rx ?)?7900 ?xtx?|gb[23]00|gb10|[ah]800|v100|h20 ?3e|[hl]20|l40|a10g|a[34]0|t4|mi ?\d{3}[xa]?|gaudi ?\d"
)
_MEMORY = r"\d{2,3} ?g(?:i?b)?"
_ONE_GPUS_MEMORY = r"(?:40|80|94) ?gb?"  # after a count, other sizes can be the sum of all the GPUs
_FORM = r"sxm[2-6]?|pci ?e|nvl\d*|hbm[23]?e?"
_MODEL = r"ti|super|ada|d|laptop|mobile|mig(?: ?\dg ?\d\d?gb)?"
_EDITION = r"max ?q|server|workstation"
_FILLER = r"blackwell|edition|generation|nvlink|node|with|oam|ac|tensor ?core"
_MAKER = r"nvidia|geforce|tesla|amd|radeon|instinct|intel|hgx|dgx"
_COUNT_WORDS = {"single": 1, "dual": 2, "quad": 4}
_MOST_NODES = 16
_N = r"[1-9]\d{0,2}"
_MEMORY_TOLERANCE = 0.1  # a B200 is sold as 180 GB and as 192 GB
_COUNT = re.compile(
    rf"(?<![a-z\d])(?:({_N}) ?x? ?(?:gpu|card)s?(?! ?(?:mem|util|[a-z]$))"
    rf"|(?:(?:num|n) ?gpus?|gpus|gpu ?count|gpu ?x) ?({_N}))(?![a-z\d])|^({_N}) ?x$|^x ?({_N})$"
)
# InferenceX's name for a run on several machines, where the number before `gpus` is a load or a runner's.
_WORKERS_COUNT = re.compile(rf"prefill tp\d.* gpus ({_N})\b|\bgpus ({_N}) ctx \d+ gen \d")
_SEVERAL_NODES = re.compile(r"(?<![a-z\d])(?:(?!1\D)\d+ ?x? ?nodes?|multi ?node|n?nodes ?(?!1\b)\d+)")


class Mention(NamedTuple):
    gpu: str
    counts: frozenset[int]  # 0, or more than one, where the text is unclear
    product: str | None  # as nvidia-smi prints it, where a type has several editions
    is_exact: bool  # its form is stated, so another text cannot make it a different product of its family
    is_doubtful: bool  # a short name without a count, such as `l4` or `cpu`, can mean something else
    is_whole: bool  # the text says nothing else


@cache
def _pattern() -> re.Pattern[str]:
    roots = sorted((name for name, kind in gpu_types().items() if not kind.family), key=len, reverse=True)
    listed = "|".join(" ?".join(re.findall(r"[a-z]+|\d+", name)) if len(name) > 5 else name for name in roots)
    return re.compile(
        rf"(?<![a-z\d])(?:(?P<before>(?:{_N} ?x ?)+(?:{_N} (?=[a-z]))?|{_N}(?=[a-z])|{'|'.join(_COUNT_WORDS)}) ?)?"
        rf"(?:(?:{_MAKER}) ?)*(?P<chip>{_CHIPS}|{listed}|a6000)"
        rf"(?P<kind>(?: ?(?:{_FORM}|{_MEMORY}|{_MODEL}|{_EDITION}|{_FILLER}))*)"
        rf"(?P<after>(?: ?[x:] ?{_N})+(?! ?x ?\d)| {_N} ?x(?! ?\d)|(?<=x){_N})?"
        rf"(?P<late>(?: ?(?:{_FORM}|{_ONE_GPUS_MEMORY}|max ?q))*)"
        r"(?: ?gpus?(?! ?\d))?(?![a-z\d])"
    )


def _spaced(text: str) -> str:
    return " ".join(re.findall(r"[a-z\d]+|:", re.sub(r"[×*]", " x ", text.lower())))


def mentions(text: str, *, alone: bool = False) -> list[Mention]:
    """Find the GPUs that a text names. With `alone`, it is known to be about a GPU, so a bare 4090 is no length."""
    spaced, found = _spaced(text), []
    for match in _pattern().finditer(spaced):
        counts = frozenset(_count(written) for written in (match["before"], match["after"]) if written)
        is_whole = match[0] == spaced
        if match[0].isdigit() and not (alone or is_whole):
            continue
        kind = match["kind"] + match["late"]
        gpu = _type(match["chip"], kind)
        is_doubtful = len(match[0]) <= 3 and not alone
        exact = bool(re.search(_FORM, kind))
        found.append(Mention(gpu, counts, _edition(gpu, kind), exact, is_doubtful, is_whole))
    return found


def _count(written: str) -> int:
    """Read a count. `2x8` is two machines of eight. Other pairs, such as `128x128`, may be lengths, and give 0."""
    match [int(factor) for factor in re.findall(r"\d+", written)] or [_COUNT_WORDS[written]]:
        case [count]:
            return count
        case [nodes, 4 | 8 as each] if nodes <= _MOST_NODES:
            return nodes * each
    return 0


def _type(chip: str, kind: str) -> str:
    chip = re.sub(r"^(?:rtx ?)?(?:pro ?(\d{4})|(\d{4}) ?pro)$", r"pro\1\2", chip)
    chip = re.sub(r"^(?:rtx ?)?a(?=\d{4}$)", "" if "ada" in kind else "rtxa", chip)
    chip = re.sub(r"^(?=\d{4}$)", "rtx", re.sub(r"^(?=7900)", "rx", chip))
    written = gpu_id(chip + kind)
    if written in gpu_types():
        return written
    words = re.findall(f"{_FILLER}|{_FORM}|{_MEMORY}|{_EDITION}|{_MODEL}", kind)
    base = gpu_id(chip + "".join(word for word in words if re.fullmatch(_MODEL, word)))
    gigabytes = next((int(re.sub(r"\D", "", word)) for word in words if re.fullmatch(_MEMORY, word)), None)
    form = next((word.replace(" ", "").rstrip("23456") for word in words if re.match(r"sxm|pci|nvl$", word)), "")
    sized = gpu_id(f"{base}{gigabytes}gb") if gigabytes else base
    formed = gpu_id(base + form)
    candidates = [formed, base] if _is_usual_form(base, form) else [formed]
    for known in candidates:
        if known in gpu_types() and _has_memory(known, gigabytes):
            return known
    if gigabytes and _has_memory(base, gigabytes):
        sized = base
    return sized if _is_usual_form(sized, form) else gpu_id(sized + form)


def _has_memory(gpu: str, gigabytes: int | None) -> bool:
    mib = gpu_type(gpu).memory_mib
    return not gigabytes or bool(mib and abs(gigabytes * 1024 / mib - 1) <= _MEMORY_TOLERANCE)


def _is_usual_form(gpu: str, form: str) -> bool:
    """Return whether a form is a type's usual one: an SXM module if the type has NVLink, or else a PCIe card."""
    kind = gpu_type(gpu)
    return not form or bool(kind.memory_mib and form == ("sxm" if kind.nvlink else "pcie"))


def _edition(gpu: str, kind: str) -> str | None:
    """Return the shortest product name with the edition's word, since a Max-Q card's name has `Workstation` too."""
    word = re.search(_EDITION, kind)
    named = [
        name for name in gpu_type(gpu).names if word and word[0].replace(" ", "") in _spaced(name).replace(" ", "")
    ]
    return min(named, key=len, default=None)


def counts_in(text: str) -> set[int]:
    """Find the counts that stand apart from a product, as in `8gpu` or `num_gpus=8`."""
    matches = _WORKERS_COUNT.findall(_spaced(text)) or _COUNT.findall(_spaced(text))
    return {int(count) for match in matches for count in match if count}


def spans_nodes(text: str) -> bool:
    return bool(_SEVERAL_NODES.search(_spaced(text)))


def named_gpu(text: str) -> Mention:
    """Read the GPU in a flag. A text with words that are not understood is a type of its own."""
    found = mentions(text, alone=True)
    if len(found) == 1 and found[0].is_whole:
        return found[0]
    return Mention(gpu_id(text), frozenset(), None, is_exact=True, is_doubtful=False, is_whole=True)


def described_gpu(text: str) -> Mention:
    """Read the GPU in metadata, which can add a count or a remark, or repeat the name for each GPU of a machine."""
    first = re.split(r"\n|, *(?=[A-Za-z])| (?:on|at|from|@) | \((?=[A-Za-z][A-Za-z .]*\))", text)[0]
    plain = _COUNT.sub(" ", _spaced(first))
    found, one = mentions(text, alone=True), named_gpu(plain)
    if not found or any(other.gpu != found[0].gpu for other in found):
        return named_gpu(text)
    counts = found[0].counts | counts_in(text) if len(found) == 1 else frozenset()
    return (found[0] if mentions(plain, alone=True)[:1] == [one] else named_gpu(text))._replace(counts=counts)


def is_akin(one: str, other: str) -> bool:
    """Return whether they are one type, or a family and its product, even one not in the catalogue, as `a100sxm` is."""
    return is_product_of(one, other) or is_product_of(other, one)


def is_product_of(gpu: str, family: str) -> bool:
    is_unlisted_form = gpu not in gpu_types() and re.fullmatch(rf"{re.escape(family)}(?:{_MEMORY})?(?:{_FORM})?", gpu)
    return family in lineage(gpu) or bool(is_unlisted_form)
