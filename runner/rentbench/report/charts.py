"""What each chart shows. plots.py and templates/charts.js only draw it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, product
from typing import Literal

from ..analysis.runs.metrics import mean_of_known
from ..plugins.plugin_utils.config.catalogue import gpu_id, gpu_types
from ..plugins.plugin_utils.grouping import group
from ..plugins.plugin_utils.records.record import Record
from ..plugins.plugin_utils.text import counted, one_line
from .contests import Contest, Entry, marks
from .figures import Figure, cost, sustained_throughput, throughput
from .points import Point, fastest
from .words import USUAL_LATENCY, wait

ChartName = Literal["cost", "throughput", "concurrency", "rate", "speed", "scaling", "interconnect"]

# Okabe and Ito's colours for the shipped inventories' types, then Paul Tol's. Both sets suit the colour-blind.
USUAL_COLOURS = {
    "b200": "#0072B2",
    "cpu": "#7F7F7F",
    "h100": "#E69F00",
    "h200": "#009E73",
    "pro6000": "#D55E00",
    "rtx4090": "#56B4E9",
    "rtx5090": "#CC79A7",
}
SPARE_COLOURS = ("#332288", "#999933", "#882255", "#000000", "#44AA99", "#AA4499")
MARKERS = ((24, 0), (4, 45), (3, 0), (4, 0), (3, 180), (5, 0), (3, 90), (3, 270))  # polygons: sides and rotation


@dataclass(frozen=True)
class ChartSeries:
    label: str
    colour: str
    points: list[tuple[float, Figure]]  # a bar has one point
    marker: tuple[int, int] = MARKERS[0]
    invalid: bool = False
    probed: bool = False  # its points are load probes, and not runs
    note: str = ""  # for the legend


@dataclass(frozen=True)
class Panel:
    title: str
    subtitle: str
    series: list[ChartSeries]


@dataclass(frozen=True)
class Chart:
    name: ChartName  # also the name of its files
    title: str
    caption: str
    unit: str  # {basis} stands for the name of the token basis
    panels: list[Panel]
    x_label: str | None = None  # None for a bar chart
    x_doubles: bool = False
    order: Literal[-1, 0, 1] = 0  # how bars are sorted: descending, as given, or ascending


def colours(gpus: Sequence[str]) -> dict[str, str]:
    """Give each GPU type a colour. A type of the shipped inventories has the same one in every report."""
    taken = {gpu: colour for gpu, colour in USUAL_COLOURS.items() if gpu in gpus}
    spare = [colour for colour in (*SPARE_COLOURS, *USUAL_COLOURS.values()) if colour not in taken.values()]
    return taken | dict(zip(sorted(set(gpus) - USUAL_COLOURS.keys()), cycle(spare)))


def build_charts(contests: Sequence[Contest], offered: Sequence[Contest], colour: dict[str, str]) -> list[Chart]:
    """Only the charts that have something to show. Only that of cost has the cells which borrow their runs."""
    machines = {(cell.record.gpu, cell.record.gpus, cell.label) for contest in offered for cell in contest.cells}
    labels = [label for *_, label in sorted(machines)]

    def series(entry: Entry, points: list[tuple[float, Figure]], drawn: Sequence[Point]) -> ChartSeries:
        invalid = any(point.assessment.verdict == "invalid" for point in drawn)
        label = entry.cell.label + marks(entry.cell, invalid=invalid)
        marker = MARKERS[labels.index(entry.cell.label) % len(MARKERS)]
        return ChartSeries(label, colour[entry.best.record.gpu], points, marker, invalid)

    def bars(among: Sequence[Contest], figure: Callable[[Point], Figure]) -> list[Panel]:
        """The variants of a study share a panel, since they are there to be compared."""
        found = []
        for alike in group(among, lambda c: (c.model, c.workload, c.pacing, tuple(c.objective.items()))).values():
            drawn = []
            for entry in (entry for contest in alike for entry in contest.entries):
                bar, variant = series(entry, [(0, figure(entry.best))], [entry.best]), entry.cell.record.variant
                drawn.append(replace(bar, label=one_line(f"{bar.label}, {variant}")) if alike[1:] and variant else bar)
            subtitle = replace(alike[0], variant="").subtitle if alike[1:] else alike[0].subtitle
            found.append(Panel(alike[0].title, subtitle, drawn))
        return [panel for panel in found if panel.series]

    def curves(
        place: Callable[[Point], tuple[float | None, Figure]], note: Callable[[Entry, Sequence[Point]], str]
    ) -> Callable[[Contest], list[ChartSeries]]:
        def line(entry: Entry) -> ChartSeries:
            points = list(entry.cell.curve.values()) or [entry.best]
            return replace(
                series(entry, [(x, y) for x, y in map(place, points) if x], points), note=note(entry, points)
            )

        return lambda contest: list(map(line, contest.entries))

    def by_concurrency(contest: Contest) -> list[ChartSeries]:
        lines = curves(lambda point: (point.record.concurrency, throughput(point)), _failure)(contest)
        return [*lines, *(_probed(line, entry) for line, entry in zip(lines, contest.entries, strict=True))]

    def scaling(contest: Contest) -> list[ChartSeries]:
        lines = []
        for name, entries in group(contest.entries, lambda entry: entry.cell.kind).items():
            points = [(float(entry.best.record.gpus), throughput(entry.best)) for entry in entries]
            line = series(entries[0], points, [entry.best for entry in entries])
            lines.append(replace(line, label=name + marks(entries[0].cell, invalid=line.invalid)))
        return lines

    def panels(draw: Callable[[Contest], list[ChartSeries]], worth: Callable[[list[int]], bool]) -> list[Panel]:
        """The panels worth showing. `worth` decides that from the number of points in each series."""
        drawn = [Panel(c.title, c.subtitle, [line for line in draw(c) if line.points]) for c in contests]
        return [panel for panel in drawn if worth([len(line.points) for line in panel.series])]

    def has_a_line(lengths: list[int]) -> bool:
        return max(lengths, default=0) > 1

    tok_s, usd = "Tokens per second, {basis}", "$ per million {basis} tokens"
    charts = [
        Chart(
            "cost",
            "Cost by GPU",
            "Each machine at its best. Shorter is cheaper. All panels have one scale.",
            usd,
            bars(offered, cost),
            order=1,
        ),
        Chart(
            "throughput",
            "Throughput by GPU",
            "Each machine at its best. Longer is faster. All panels have one scale.",
            tok_s,
            bars(contests, throughput),
            order=-1,
        ),
        Chart(
            "concurrency",
            "Throughput against concurrency",
            "Each machine in its best layout. A line that ends rising may understate its GPU, unless the legend says"
            " that the next load failed.",
            tok_s,
            panels(by_concurrency, has_a_line),
            x_label="Requests in flight",
            x_doubles=True,
        ),
        Chart(
            "rate",
            "Throughput against arrival rate",
            "Each machine in its best layout. A line bends where the machine falls behind.",
            tok_s,
            panels(
                curves(lambda point: (point.load if point.record.rate else None, throughput(point)), _failure),
                has_a_line,
            ),
            x_label="Requests offered each second",
        ),
        Chart(
            "speed",
            "Cost against speed for one user",
            "A point for each load. Lower and further right is better. Speed includes the wait for the first token.",
            usd,
            panels(
                curves(lambda point: (_user_tok_s(point), cost(point)), _first_tokens), lambda lengths: sum(lengths) > 1
            ),
            x_label="Output tokens per second for one user",
        ),
        Chart(
            "scaling",
            "Scaling with GPU count",
            "Perfect scaling is a straight line through zero.",
            tok_s,
            panels(scaling, has_a_line),
            x_label="GPUs",
        ),
        Chart(
            "interconnect",
            "PCIe beside NVLink",
            "If the share falls as replicas use more GPUs, PCIe is the likely cause, though models differ too. "
            "If a run did not record its link, the usual link for its GPU type is assumed.",
            "Share of the NVLink machine's throughput",
            list(_interconnect_panels(contests, colour)),
        ),
    ]
    return [chart for chart in charts if chart.panels]


def _probed(runs: ChartSeries, entry: Entry) -> ChartSeries:
    record = entry.best.record
    curve = entry.cell.probed.get(record.setup, ())
    points = [(float(point.concurrency), sustained_throughput(point, record.workload)) for point in curve]
    return replace(runs, label=f"{entry.cell.label} (load probes)", points=points, invalid=False, probed=True, note="")


def _failure(entry: Entry, _: Sequence[Point]) -> str:
    return entry.cell.failed_above and f"failed at {entry.cell.failed_above}"


def _first_tokens(_: Entry, points: Sequence[Point]) -> str:
    waits = sorted(ms for point in points if (ms := point.latencies.get(USUAL_LATENCY)))
    return f"first token after {' to '.join(dict.fromkeys(map(wait, (waits[0], waits[-1]))))}" if waits else ""


def _user_tok_s(point: Point) -> float | None:
    """The length of an answer over the time from its request to its last token."""
    clients = (run.client for run in point.runs if run.client and run.client.completed)
    return mean_of_known(
        client.total_output_tokens / client.completed / seconds
        for client in clients
        if (seconds := client.mean_latency_s)
    )


def _link(record: Record) -> str | None:
    kind = gpu_types().get(gpu_id(record.gpu_name or record.gpu))
    usual = None if kind is None or not kind.names else "nvlink" if kind.nvlink else "pcie"
    return record.provenance.interconnect or usual


def _by_width(entry: Entry, link: str) -> dict[int, Point]:
    """An entry's best point over this link for each number of GPUs in a replica."""
    points = [point for point in entry.cell.points if point.record.layout.tp and _link(point.record) == link]
    widths = group(points, lambda point: point.record.layout.size)
    return {width: best for width, members in widths.items() if (best := fastest(members))}


def _interconnect_panels(contests: Sequence[Contest], colour: dict[str, str]) -> Iterator[Panel]:
    """A panel for each pair of equally large machines, with a bar for each model and width that both ran."""
    bars = []
    for contest in contests:
        model = contest.title.rpartition("/")[2]
        pcie, nvlink = ([(e, _by_width(e, link)) for e in contest.entries] for link in ("pcie", "nvlink"))
        for (slow, slow_points), (fast, fast_points) in product(pcie, nvlink):
            if any(getattr(slow.best.record, name) != getattr(fast.best.record, name) for name in ("gpus", "model")):
                continue
            for width in slow_points.keys() & fast_points.keys():
                pair = slow_points[width], fast_points[width]
                invalid = any(point.assessment.verdict == "invalid" for point in pair)
                label = f"{counted(width, 'GPU')} per replica: {model}{' (invalid)' if invalid else ''}"
                share = replace(throughput(pair[0]) / throughput(pair[1]), style="share")
                bar = ChartSeries(label, colour[slow.best.record.gpu], [(width, share)], invalid=invalid)
                bars.append(((f"{slow.cell.label} ÷ {fast.cell.label}", contest.subtitle), bar))
    for (title, subtitle), members in sorted(group(bars, lambda pair: pair[0]).items()):
        series = sorted((bar for _, bar in members), key=lambda bar: bar.points[0][0])
        if series[-1].points[0][0] > 1:
            yield Panel(title, subtitle, series)
