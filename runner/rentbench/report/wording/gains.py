"""What the report says of a setting that --tune tried."""

from ...analysis.cells.gains import Gain
from ...plugins.plugin_utils.records.tried import TITLES
from ...plugins.plugin_utils.search.gain import MACHINE_GAP
from ...plugins.plugin_utils.text import one_line
from .amounts import styled

RESULTS = {
    "gain": "ranked",
    "noise": "no gain",
    "loss": "slower",
    "missed": "misses the objective",
    "unmeasured": "no usable run",
    "worse": "lower quality",
    "unscored": "quality unknown",
    "cut-short": "not comparable",
    "unsought": "not comparable",
}
_UNEQUAL = {
    "cut-short": "It is not recommended, since the budget cut short the search without it.",
    "unsought": "It is not recommended, since it is slower and no run without it was made for this objective.",
}


def sentence(gain: Gain) -> str:
    """Say what a setting gained over the same setup without it, and why it is not ranked if it is not."""
    parts = _speed(gain), _machines(gain), _UNEQUAL.get(gain.result), _acceptance(gain), _quality(gain)
    return one_line(f"On {(gain.base or gain.cell).label}, {TITLES[gain.setting]} {' '.join(filter(None, parts))}")


def _speed(gain: Gain) -> str:
    if gain.result == "unmeasured":
        faults = [name for name, found in gain.cell.assessment.findings.items() if found.severity == "invalid"]
        return f"has no usable run ({', '.join(faults)})." if faults else "has no usable run to be compared with."
    if not gain.point:
        return "did not meet the objective." if gain.cell.objective else "did not keep up with its requests."
    if not gain.ratio:
        return "met the objective, which was missed without it."
    served = f"served {styled(gain.ratio, 'ratio')} the requests"
    if gain.result == "noise":
        return f"gained nothing: it {served}, which is within the noise."
    return f"gained nothing: it {served}." if gain.result == "loss" else f"{served}."


def _machines(gain: Gain) -> str:
    if not gain.machines_differ:
        return ""
    return f"The two ran on different machines, which alone are assumed to differ by up to {MACHINE_GAP - 1:.0%}."


def _acceptance(gain: Gain) -> str:
    point = gain.point or gain.cell.best
    if not point or gain.setting not in ("draft-layers", "n-gram"):
        return ""
    share = point.metrics.draft_acceptance
    if share is None:
        return "No draft token was counted."
    doubt = " Yours may be fewer, since these answers had temperature 0 and a set length."
    return f"{share:.0%} of its draft tokens were accepted.{doubt if gain.result == 'gain' else ''}"


def _quality(gain: Gain) -> str:
    quality = gain.quality
    if gain.result == "unscored":
        return "It is not recommended, since its perplexity could not be compared. Measure in a new results folder."
    if not (quality and quality.reference):
        return ""
    figures = f"Its perplexity is {quality.score.perplexity:,.2f}, against {quality.reference.perplexity:,.2f}"
    return f"{figures}. That is measurably worse, so it is not recommended." if quality.is_worse else f"{figures}."
