"""Charts as PNG and SVG, drawn with matplotlib."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace

from matplotlib import rc, rc_context, rcdefaults
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from ...analysis.figures import BASIS, PriceTable
from ..charts import DAY_COLOURS, Chart, ChartSeries, Panel
from ..wording.amounts import BASIS_NAMES, as_text
from ..wording.decision import Decision
from ..wording.names import heading
from ..wording.prices import prices_used

MAX_PANELS, MAX_BARS = 12, 24
_COLUMNS = 3
_PANEL_INCHES = 5.6
_LETTERS_PER_PANEL = 78


def draw(chart: Chart, prices: PriceTable, listed: PriceTable) -> dict[str, bytes]:
    """Return a chart's files, by suffix. Its caption names the `listed` prices.

    Series with no price are left out. If none remain, there are no files.
    """
    priced = [
        replace(panel, series=[line for line in panel.series if line.points[0][1].value(prices) is not None])
        for panel in chart.panels
    ]
    panels = [panel if chart.x_label else _first_bars(chart, panel, prices) for panel in priced if panel.series]
    if not panels:
        return {}
    if len(panels) > MAX_PANELS:
        chart = replace(chart, title=f"{chart.title} ({MAX_PANELS} of {len(panels)} panels; report.html has them all)")
    return _files(lambda: _canvas(chart, panels[:MAX_PANELS], prices, listed))


def _first_bars(chart: Chart, panel: Panel, prices: PriceTable) -> Panel:
    bars = sorted(panel.series, key=lambda line: chart.order * (line.points[0][1].value(prices) or 0))
    title = panel.title if len(bars) <= MAX_BARS else f"{MAX_BARS} of {len(bars)}: {panel.title}"
    return replace(panel, title=title, series=bars[:MAX_BARS])


def draw_days(decisions: Sequence[Decision]) -> dict[str, bytes]:
    """Return the files of the chart of each hour's demand and machines, if any demand is known by the hour."""
    drawn = [one for one in decisions if one.sizing.fleets and one.sizing.hours]
    return _files(lambda: _days(drawn[:MAX_PANELS])) if drawn else {}


def _days(decisions: Sequence[Decision]) -> Canvas:
    height = 2.3 * len(decisions)
    canvas = Canvas(figsize=(8, height))
    for index, decision in enumerate(decisions):
        sizing = decision.sizing
        fleet, hours = sizing.fleets[0], sizing.hours
        title, x_label, kept, hourly, demand = decision.say("day")
        axes = canvas.add_axes((0.08, 1 - (2.3 * index + 1.85) / height, 0.66, 1.35 / height))
        if fleet.kept:
            axes.stairs([fleet.kept] * len(hours), fill=True, color=DAY_COLOURS[0], label=kept)
        if fleet.hourly:
            tops = [fleet.kept + count for count in fleet.hourly]
            axes.stairs(tops, baseline=fleet.kept, fill=True, color=DAY_COLOURS[1], label=hourly)
        axes.stairs(list(map(fleet.needed, hours)), baseline=None, color="black", label=demand)
        axes.set(xlim=(0, len(hours)), xticks=range(0, len(hours) + 1, len(hours) // 8), xlabel=x_label)
        axes.set_title(f"{textwrap.shorten(heading(sizing.ranking), 110)}\n{title}", loc="left", size=9)
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return canvas


def _files(drawn: Callable[[], Canvas]) -> dict[str, bytes]:
    png, svg = io.BytesIO(), io.BytesIO()
    with rc_context(), warnings.catch_warnings():
        rcdefaults()  # a user's own style could turn on TeX, which reads names as markup
        rc("text", parse_math=False, hinting="no_hinting")
        rc("svg", fonttype="none", hashsalt="rentbench")
        rc("font", size=9)
        warnings.filterwarnings("ignore", "Glyph .* missing")
        canvas = drawn()
        canvas.savefig(png, format="png", dpi=110, pil_kwargs={"compress_level": 2})
        canvas.savefig(svg, format="svg", metadata={"Date": None})
    return {"png": png.getvalue(), "svg": svg.getvalue()}


def _canvas(chart: Chart, panels: list[Panel], prices: PriceTable, listed: PriceTable) -> Canvas:
    """Draw the panels. They are placed by arithmetic, since matplotlib's layout engines would double the time."""
    columns, most = min(_COLUMNS, len(panels)), max(len(panel.series) for panel in panels)
    longest = max(line.points[0][1].value(prices) or 0 for panel in panels for line in panel.series)
    keys_in_row = 1 if any(line.note for panel in panels for line in panel.series) else 2
    if chart.x_label:
        left, body, below = 0.8, 2.6, 0.65 + 0.2 * math.ceil(most / keys_in_row)
    else:
        left, body, below = 0.3, 0.5 * most, 0.3
    above = 0.55
    row_height = above + body + below
    unit = chart.unit.replace("{basis}", BASIS_NAMES[BASIS])
    priced = panels[0].series[0].points[0][1].style == "usd"
    caption = textwrap.wrap(f"{unit}. {prices_used(listed) if priced else chart.caption}", columns * _LETTERS_PER_PANEL)
    header = 0.45 + 0.16 * len(caption)
    width, height = columns * _PANEL_INCHES, header + math.ceil(len(panels) / columns) * row_height
    canvas = Canvas(figsize=(width, height))
    canvas.text(0.3 / width, 1 - 0.3 / height, chart.title, size=13, weight="bold")
    canvas.text(0.3 / width, 1 - 0.38 / height, "\n".join(caption), color="#555555", va="top")
    for index, panel in enumerate(panels):
        row, column = divmod(index, columns)
        x, y = column * _PANEL_INCHES + left, height - header - row * row_height - above - body
        axes = canvas.add_axes((x / width, y / height, (_PANEL_INCHES - left - 0.3) / width, body / height))
        title = "\n".join(text if len(text) <= 62 else f"{text[:61]}…" for text in (panel.title, panel.subtitle))
        canvas.text(x / width, (y + body + 0.08) / height, title, size=9.5, va="bottom")
        if chart.x_label:
            _lines(axes, chart, panel.series, prices, keys_in_row)
        else:
            _bars(axes, panel.series, prices, most, longest)
    return canvas


def _bars(axes: Axes, series: list[ChartSeries], prices: PriceTable, slots: int, longest: float) -> None:
    for place, line in enumerate(series):
        value = line.points[0][1].value(prices) or 0
        hatch = "///" if line.invalid else None
        axes.add_artist(Rectangle((0, place - 0.21), value, 0.42, fc=line.colour, ec="white", lw=0, hatch=hatch))
        axes.text(0, place - 0.26, line.label, va="bottom")
        axes.text(value, place, f" {as_text(line.points[0][1], prices)}", va="center", weight="bold")
    longest = max(longest, 1 if series[0].points[0][1].style == "share" else 0)
    axes.set(xlim=(0, longest * 1.2), ylim=(slots - 0.6, -0.7))
    axes.set_axis_off()


def _lines(axes: Axes, chart: Chart, series: list[ChartSeries], prices: PriceTable, keys_in_row: int) -> None:
    xs = sorted({x for line in series for x, _ in line.points})
    scale = math.log2 if chart.x_doubles else float  # a logarithmic axis would draw the same, several times slower
    for line in series:
        sides, rotation = line.marker
        axes.plot(
            [scale(x) for x, _ in line.points],
            [y.value(prices) or 0 for _, y in line.points],
            color=line.colour,
            marker=(sides, 0, rotation),
            markersize=8,
            markerfacecolor="none" if line.searched else line.colour,
            linestyle=_line_style(line),
        )
    if chart.x_doubles:
        powers = range(math.floor(scale(xs[0])), math.ceil(scale(xs[-1])) + 1)
        axes.set_xticks(powers, [str(2**power) for power in powers])
    else:
        axes.set_xlim(0, xs[-1] * 1.08)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.set_ylim(0, axes.dataLim.ymax * 1.08)
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="#E5E5E5")
    axes.set_xlabel(chart.x_label or "")
    labels = [f"{line.label}: {line.note}" if line.note else line.label for line in series]
    axes.legend(
        axes.lines, labels, loc="upper left", bbox_to_anchor=(0, -0.19), ncols=keys_in_row, frameon=False, borderpad=0
    )


def _line_style(line: ChartSeries) -> str:
    if line.invalid:
        return ":"
    return "--" if line.searched else "-"
