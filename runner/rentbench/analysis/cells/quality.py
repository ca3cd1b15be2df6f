"""The builds of one family against the one that predicts a fixed text best, or a setting against its absence."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from ...plugins.plugin_utils.records.record import TextScore
from ..noise import margin

NEGLIGIBLE = 1.01  # a ratio of perplexities. Kernels and GPUs alone move it by less.


@dataclass(frozen=True)
class Quality:
    score: TextScore
    reference: TextScore | None  # the best of the other builds that were scored on the same tokens

    @classmethod
    def of(cls, score: TextScore, others: Iterable[TextScore]) -> "Quality":
        alike = (other for other in others if other.basis == score.basis)
        return cls(score, min(alike, key=lambda other: other.perplexity, default=None))

    @property
    def ratio(self) -> float | None:
        return self.score.perplexity / self.reference.perplexity if self.reference else None

    @cached_property
    def is_worse(self) -> bool:
        """Whether it predicts the text worse than the reference, at 95% confidence.

        Each passage is compared with itself, since passages differ far more than builds do.
        """
        if self.reference is None or (self.ratio or 0) <= NEGLIGIBLE:
            return False
        paired = zip(self.score.losses, self.reference.losses, self.score.tokens, strict=True)
        ratios = [math.exp((own - best) / tokens) for own, best, tokens in paired]
        return fmean(ratios) * (1 - (margin(ratios) or 0)) > 1
