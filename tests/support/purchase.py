"""A purchase worked out with exact fractions and none of the product's code. No figure is a measurement."""

import itertools
import math
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path

from support.records import in_team, made_run, with_prefill

INPUT, OUTPUT = 300, 100  # tokens in a request
# Each machine's GPU type, count, and runs as (requests a second, P99 milliseconds to the first token)
MEASURED = {
    "2 × H100": ("h100", 2, [(10, 200), (16, 900)]),
    "8 × B200": ("b200", 8, [(60, 300), (125, 2000)]),
    "1 × RTX PRO 6000": ("pro6000", 1, [(3, 700)]),
}
PRICES_YML = """\
h100: 2
h100@spot: 1.5
b200: 2.6
pro6000: {purchase_usd: 8766, years: 2, utilization: 50%, watts: 500, usd_per_kwh: 0.2}
"""
PRICES = {"h100": "2", "h100@spot": "1.5", "b200": "2.6", "pro6000": "0.6"}
ROWS = {  # by the label in the report: whose runs it has, and its offer
    "2 × H100": ("2 × H100", "h100"),
    "2 × H100 (spot, borrowed runs), interruptible": ("2 × H100", "h100@spot"),
    "8 × B200": ("8 × B200", "b200"),
    "1 × RTX PRO 6000 (owned)": ("1 × RTX PRO 6000", "pro6000"),
}
OWNED = "1 × RTX PRO 6000 (owned)"


def write_results(folder: Path) -> Path:
    for gpu, gpus, runs in MEASURED.values():
        for concurrency, (requests_s, ttft_ms) in enumerate(runs, start=1):
            run = made_run(gpu, requests_s * OUTPUT, gpus=gpus, concurrency=16 * concurrency)
            run.client["p99_ttft_ms"] = ttft_ms
            run.write(folder)
    (folder / "prices.yml").write_text(PRICES_YML)
    return folder


PAIR = "2 × RTX PRO 6000 + 1 × H100 for prefill"


def split(tok_s=1000, **options):
    """A run of the PAIR: two RTX PRO 6000s decode, and an H100 reads their prompts."""
    return with_prefill(made_run("pro6000", tok_s, prefill={"gpu": "h100", "gpus": 1, "own_machine": True}), **options)


def write_team_results(folder: Path) -> Path:
    """The PAIR at $4 an hour, its two RTX cards alone at $2, and a team of two H100 machines at $8."""
    team = made_run("h100", 2000, gpus=4, layout={"tp": 2, "pp": 2, "replicas": 1, "nodes": 2})
    team.samples["replicas"] = made_run("h100", 2000, gpus=1).samples["replicas"]
    for run in (split(3000), made_run("pro6000", 1000), in_team(team)):
        run.write(folder)
    (folder / "prices.yml").write_text("h100: 2\npro6000: 1\n")
    return folder


@dataclass(frozen=True)
class Purchase:
    """Its numbers are text, as a user gives them."""

    demand: str = "40"
    average: str = ""
    headroom: str = "20"
    limit_ms: str = ""
    hours: tuple[str, ...] = ()  # in place of the demand and the average
    api: tuple[str, str] = ("0.2", "0.8")
    prices: dict[str, str] = field(default_factory=PRICES.copy)

    def at(self, **prices: str) -> "Purchase":
        return replace(self, prices=self.prices | prices)

    @property
    def flags(self) -> dict:
        limits = [f"p99_ttft_ms={self.limit_ms}"] if self.limit_ms else []
        changed = [f"{offer}={usd}" for offer, usd in self.prices.items() if usd != PRICES[offer]]
        sized = {"demand": self.demand, "average_demand": self.average or None, "headroom": self.headroom}
        if self.hours:
            sized |= {"demand": None, "average_demand": None, "hourly_demand": ",".join(self.hours)}
        return sized | {"objective": limits, "apis": [f"acme={'/'.join(self.api)}"], "prices": changed}

    @property
    def peak(self) -> Fraction:
        return max(map(Fraction, self.hours or [self.demand]))

    @property
    def machines(self) -> dict[str, tuple[Fraction, Fraction]]:
        """The requests a second that one machine may be given, and its dollars an hour."""
        found = {}
        for label, (machine, offer) in ROWS.items():
            _, gpus, runs = MEASURED[machine]
            if rates := [rate for rate, ms in runs if not self.limit_ms or ms <= Fraction(self.limit_ms)]:
                found[label] = max(rates) * (1 - Fraction(self.headroom) / 100), gpus * Fraction(self.prices[offer])
        return found

    def fleets(self, demand: Fraction | None = None) -> dict[str, tuple[int, Fraction]]:
        """Machines and dollars a month, of each fixed fleet."""
        counts = {label: math.ceil((demand or self.peak) / usable) for label, (usable, _) in self.machines.items()}
        return {label: (count, count * self.machines[label][1] * 730) for label, count in counts.items()}

    def _by_the_hour(self, label, served=0, least=1):
        """Return the machines in each hour, and their bill, by the quarter hours that the nth machine is paid for."""
        usable, usd = self.machines[label]
        counts = [max(least, math.ceil((Fraction(rate) - served) / usable)) for rate in self.hours]
        quarters = set()
        for hour, count in enumerate(counts):
            paid = range(4 * hour - 1, 4 * hour + 4)
            quarters.update(itertools.product((quarter % (4 * len(counts)) for quarter in paid), range(count)))
        return counts, Fraction(len(quarters), 4 * len(counts)) * 730 * usd

    @property
    def scaled(self) -> dict[str, tuple[list[int], Fraction]]:
        return {label: self._by_the_hour(label) for label in self.machines if self.hours and label != OWNED}

    @property
    def mixed(self):
        """The dollars a month, the owned machines, the machine on demand and its counts, of the cheapest mix."""
        usable, usd = self.machines[OWNED]
        mixes = []
        for label, base in itertools.product(("8 × B200", "2 × H100"), range(1, math.ceil(self.peak / usable))):
            counts, rent = self._by_the_hour(label, base * usable, least=0)
            mixes.append((base * usd * 730 + rent, base, label, counts))
        return min(mixes)

    @property
    def api_usd(self) -> Fraction:
        rates = list(map(Fraction, self.hours or [self.average or self.demand]))
        millions = sum(rates) / len(rates) * 730 * 3600 / 10**6
        return millions * (INPUT * Fraction(self.api[0]) + OUTPUT * Fraction(self.api[1]))

    @property
    def bills(self) -> dict[str, tuple[int | None, Fraction]]:
        return self.fleets() | {"API acme": (None, self.api_usd)}

    @property
    def shown(self) -> list[tuple[str, str, str]]:
        """The first three columns of the table, cheapest first. At one cost, spot comes last."""
        rows = [(label, f"{machines:,}" if machines else "–", usd) for label, (machines, usd) in self.bills.items()]
        for label, (counts, usd) in self.scaled.items():
            if min(counts) < max(counts):
                rows.append((f"{label}, scaled", f"{min(counts)}–{max(counts)}", usd))
        if self.hours:
            usd, base, label, counts = self.mixed
            rows.append((f"{OWNED} + {label} by the hour", f"{base} + {min(counts)}–{max(counts)}", usd))
        return [
            (*row, f"${float(usd):,.{0 if usd >= 1000 else 2}f}")
            for *row, usd in sorted(rows, key=lambda row: (row[2], "spot" in row[0]))
        ]


FIRST = Purchase()
# Each differs from the one before in one input. At a peak of 96 and no headroom, six H100 machines are exactly full.
CHANGES = {"demand": "96", "average": "12.5", "headroom": "0", "api": ("0.05", "1.1"), "limit_ms": "500"}
EXAMPLES = [FIRST]
for name, value in CHANGES.items():
    EXAMPLES.append(replace(EXAMPLES[-1], **{name: value}))
EXAMPLES.append(EXAMPLES[-1].at(b200="0.7"))
# A day that is busiest around midnight and has an hour with no request, and a week with a quiet weekend.
DAY = Purchase(hours=("90", "55.5", *["12"] * 9, "0", *["20"] * 10, "64", "96"))
BY_THE_HOUR = [
    DAY,
    replace(DAY, headroom="0").at(b200="0.9"),
    replace(DAY, hours=(*["7"] * 8, *["41"] * 10, *["15"] * 6) * 5 + ("3",) * 48),
]
