"""What each chart shows. formats/plots.py and the page's charts.js only draw it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, product
from typing import Literal

from ..analysis.cells.points import Point
from ..analysis.figures import Figure, cost, throughput
from ..analysis.needs import USUAL_LATENCY
from ..analysis.rankings import Entry, Ranking
from ..analysis.runs.metrics import mean_of_known
from ..plugins.plugin_utils.config.catalogue import gpu_id, gpu_types
from ..plugins.plugin_utils.grouping import group
from ..plugins.plugin_utils.records.record import Record
from ..plugins.plugin_utils.text import counted
from .wording import names
from .wording.amounts import wait
from .wording.names import marks

ChartName = Literal["cost", "throughput", "concurrency", "rate", "speed", "scaling", "interconnect"]
DAY = "day"  # the chart of a fleet that follows the demand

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
DAY_COLOURS = ("#0072B2", "#9CCBE8")  # of the machines that are kept, and of those that are rented by the hour
MARKERS = ((24, 0), (4, 45), (3, 0), (4, 0), (3, 180), (5, 0), (3, 90), (3, 270))  # polygons: sides and rotation


@dataclass(frozen=True)
class ChartSeries:
    label: str
    colour: str
    points: list[tuple[float, Figure]]  # a bar has one point
    marker: tuple[int, int] = MARKERS[0]
    invalid: bool = False
    searched: bool = False  # its points are those of a search, and are not ranked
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


def build_charts(rankings: Sequence[Ranking], offered: Sequence[Ranking], colour: dict[str, str]) -> list[Chart]:
    """Return the charts that have something to show. Only that of cost has the cells which borrow their runs."""
    machines = {(cell.record.gpu, cell.record.gpus, cell.label) for ranking in offered for cell in ranking.cells}
    labels = dict.fromkeys(label for *_, label in sorted(machines))
    palette = _Palette(colour, dict(zip(labels, cycle(MARKERS))))

    def panels(lines_of: Callable[[Ranking, _Palette], list[ChartSeries]]) -> list[Panel]:
        return [
            Panel(
                names.model(ranking),
                names.traffic(ranking),
                [line for line in lines_of(ranking, palette) if line.points],
            )
            for ranking in rankings
        ]

    tok_s, usd = "Tokens per second, {basis}", "$ per million {basis} tokens"
    charts = [
        Chart(
            "cost",
            "Cost by GPU",
            "Each machine at its best. Shorter is cheaper. All panels have one scale.",
            usd,
            _bar_panels(offered, lambda entry: cost(*entry), palette),
            order=1,
        ),
        Chart(
            "throughput",
            "Throughput by GPU",
            "Each machine at its best. Longer is faster. All panels have one scale.",
            tok_s,
            _bar_panels(rankings, lambda entry: throughput(entry.best), palette),
            order=-1,
        ),
        Chart(
            "concurrency",
            "Throughput against concurrency",
            "Each machine in its best layout. A line that ends rising may understate its GPU, unless the legend says"
            " that the next load failed.",
            tok_s,
            [panel for panel in panels(_by_concurrency) if _has_a_line(panel)],
            x_label="Requests in flight",
            x_doubles=True,
        ),
        Chart(
            "rate",
            "Throughput against arrival rate",
            "Each machine in its best layout. A line bends where the machine falls behind.",
            tok_s,
            [panel for panel in panels(_by_rate) if _has_a_line(panel)],
            x_label="Requests offered each second",
        ),
        Chart(
            "speed",
            "Cost against speed for one user",
            "A point for each load. Lower and further right is better. Speed includes the wait for the first token.",
            usd,
            [panel for panel in panels(_by_user_speed) if _has_a_line(panel) or len(panel.series) > 1],
            x_label="Output tokens per second for one user",
        ),
        Chart(
            "scaling",
            "Scaling with GPU count",
            "Perfect scaling is a straight line through zero.",
            tok_s,
            [panel for panel in panels(_by_gpu_count) if _has_a_line(panel)],
            x_label="GPUs",
        ),
        Chart(
            "interconnect",
            "PCIe beside NVLink",
            "If the share falls as replicas use more GPUs, PCIe is the likely cause, though models differ too. "
            "If a run did not record its link, the usual link for its GPU type is assumed.",
            "Share of the NVLink machine's throughput",
            list(_interconnect_panels(rankings, colour)),
        ),
    ]
    return [chart for chart in charts if chart.panels]


@dataclass(frozen=True)
class _Palette:
    """Gives a machine the same colour and marker in every chart."""

    colours: dict[str, str]  # by GPU type
    markers: dict[str, tuple[int, int]]  # by label

    def series(
        self, entry: Entry, drawn: Sequence[Point], places: Iterable[tuple[float | None, Figure]], note: str = ""
    ) -> ChartSeries:
        """Return a series with a place for each of the `drawn` points. A place whose x is unknown is left out."""
        invalid = any(point.assessment.verdict == "invalid" for point in drawn)
        return ChartSeries(
            label=entry.cell.label + marks(entry.cell, invalid=invalid),
            colour=self.colours[entry.best.record.gpu],
            points=[(x, y) for x, y in places if x is not None],
            marker=self.markers[entry.cell.label],
            invalid=invalid,
            note=note,
        )


def _has_a_line(panel: Panel) -> bool:
    return any(len(line.points) > 1 for line in panel.series)


def _bar_panels(rankings: Sequence[Ranking], figure: Callable[[Entry], Figure], palette: _Palette) -> list[Panel]:
    panels = []
    for ranking in rankings:
        if bars := [palette.series(entry, [entry.best], [(0, figure(entry))]) for entry in ranking.entries]:
            panels.append(Panel(names.model(ranking), names.traffic(ranking), bars))
    return panels


def _curve(entry: Entry) -> list[Point]:
    return list(entry.cell.curve.values()) or [entry.best]


def _by_concurrency(ranking: Ranking, palette: _Palette) -> list[ChartSeries]:
    of_runs, of_searches = [], []
    for entry in ranking.entries:
        places = [(point.record.concurrency or None, throughput(point)) for point in _curve(entry)]
        of_runs.append(palette.series(entry, _curve(entry), places, _failure(entry)))
        of_searches.append(_searched(of_runs[-1], entry))
    return of_runs + of_searches


def _by_rate(ranking: Ranking, palette: _Palette) -> list[ChartSeries]:
    lines = []
    for entry in ranking.entries:
        places = [(point.load, throughput(point)) for point in _curve(entry) if point.record.rate]
        lines.append(palette.series(entry, _curve(entry), places, _failure(entry)))
    return lines


def _by_user_speed(ranking: Ranking, palette: _Palette) -> list[ChartSeries]:
    lines = []
    for entry in ranking.entries:
        places = [(_user_tok_s(point), cost(entry.cell, point)) for point in _curve(entry)]
        lines.append(palette.series(entry, _curve(entry), places, _first_tokens(_curve(entry))))
    return lines


def _by_gpu_count(ranking: Ranking, palette: _Palette) -> list[ChartSeries]:
    lines = []
    for kind, entries in group(ranking.entries, lambda entry: entry.cell.kind).items():
        points = [entry.best for entry in entries]
        line = palette.series(entries[0], points, [(float(point.record.gpus), throughput(point)) for point in points])
        lines.append(replace(line, label=kind + marks(entries[0].cell, invalid=line.invalid)))
    return lines


def _searched(runs: ChartSeries, entry: Entry) -> ChartSeries:
    points = [(float(load), throughput(point)) for load, point in entry.cell.search_curve.items()]
    shown = points if runs.points else []
    return replace(runs, label=f"{entry.cell.label} (search)", points=shown, invalid=False, searched=True, note="")


def _failure(entry: Entry) -> str:
    return f"failed at {entry.cell.failure_above.record.load}" if entry.cell.failure_above else ""


def _first_tokens(points: Sequence[Point]) -> str:
    waits = [point.latencies[USUAL_LATENCY] for point in points if USUAL_LATENCY in point.latencies]
    if not waits:
        return ""
    shortest, longest = wait(min(waits)), wait(max(waits))
    return f"first token after {shortest}" if shortest == longest else f"first token after {shortest} to {longest}"


def _user_tok_s(point: Point) -> float | None:
    """Return the length of an answer over the time from its request to its last token."""
    windows = [run.window for run in point.runs if run.window]
    return mean_of_known(window.lengths[1] / window.latency_s for window in windows if window.latency_s) or None


def _link(record: Record) -> str | None:
    """Return the link that a run recorded, or else the usual one for its GPU type."""
    if record.provenance.interconnect:
        return record.provenance.interconnect
    kind = gpu_types().get(gpu_id(record.gpu_name or record.gpu))
    if kind is None or not kind.names:
        return None
    return "nvlink" if kind.nvlink else "pcie"


def _by_width(entry: Entry, link: str) -> dict[int, Point]:
    """Return an entry's best point over this link for each number of GPUs in a replica."""
    points = [point for point in entry.cell.points if point.record.layout.tp and _link(point.record) == link]
    widths = group(points, lambda point: point.record.layout.size)
    return {width: max(members, key=lambda point: point.output_tok_s) for width, members in widths.items()}


def _interconnect_panels(rankings: Sequence[Ranking], colour: dict[str, str]) -> Iterator[Panel]:
    """Yield a panel for each pair of equally large machines, with a bar for each model and width that both ran."""
    bars = []
    for ranking in rankings:
        model = names.model(ranking).rpartition("/")[2]
        pcie = [(entry, _by_width(entry, "pcie")) for entry in ranking.entries]
        nvlink = [(entry, _by_width(entry, "nvlink")) for entry in ranking.entries]
        for (slow, slow_points), (fast, fast_points) in product(pcie, nvlink):
            if (slow.best.record.gpus, slow.cell.served) != (fast.best.record.gpus, fast.cell.served):
                continue
            for width in slow_points.keys() & fast_points.keys():
                pair = slow_points[width], fast_points[width]
                invalid = any(point.assessment.verdict == "invalid" for point in pair)
                label = f"{counted(width, 'GPU')} per replica: {model}{' (invalid)' if invalid else ''}"
                share = replace(throughput(pair[0]) / throughput(pair[1]), style="share")
                bar = ChartSeries(label, colour[slow.best.record.gpu], [(width, share)], invalid=invalid)
                bars.append(((f"{slow.cell.label} ÷ {fast.cell.label}", names.traffic(ranking)), bar))
    for (title, subtitle), members in sorted(group(bars, lambda pair: pair[0]).items()):
        series = sorted((bar for _, bar in members), key=lambda bar: bar.points[0][0])
        if series[-1].points[0][0] > 1:
            yield Panel(title, subtitle, series)
