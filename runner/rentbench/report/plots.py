"""Charts as PNG and SVG, drawn with matplotlib."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator
from dataclasses import replace

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from .charts import Chart, Panel, Series
from .figures import BASIS, BASIS_NAMES, PriceTable

PANELS_PER_FILE = 12
_COLUMNS = 3
_PANEL_INCHES = 5.6
_HEADER_INCHES = 0.55


def draw(chart: Chart, prices: PriceTable) -> Iterator[tuple[str, bytes]]:
    """Each file's name and content. Series with no price are left out, and so is a chart that has nothing else."""
    priced = [
        replace(panel, series=[line for line in panel.series if line.points[0][1].value(prices) is not None])
        for panel in chart.panels
    ]
    panels = [panel for panel in priced if panel.series]
    for page, start in enumerate(range(0, len(panels), PANELS_PER_FILE), start=1):
        style = rc_context(
            {
                "text.parse_math": False,
                "svg.fonttype": "none",
                "svg.hashsalt": "rentbench",
                "font.size": 9,
                "axes.spines.top": False,
                "axes.spines.right": False,
            }
        )
        with style, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            canvas = _page(chart, panels[start : start + PANELS_PER_FILE], prices)
            files = {"png": io.BytesIO(), "svg": io.BytesIO()}
            canvas.savefig(files["png"], format="png", dpi=110, pil_kwargs={"compress_level": 3})
            canvas.savefig(files["svg"], format="svg", metadata={"Date": None})
        for suffix, data in files.items():
            yield f"{chart.name}{f'-{page}' if page > 1 else ''}.{suffix}", data.getvalue()


def _page(chart: Chart, panels: list[Panel], prices: PriceTable) -> Canvas:
    """Axes are placed by arithmetic: matplotlib's layout engines would double the time."""
    columns, most = min(_COLUMNS, len(panels)), max(len(panel.series) for panel in panels)
    if chart.x_label:
        left, body, below = 0.8, 2.6, 0.65 + 0.2 * math.ceil(most / 2)
    else:
        left, body, below = 0.3, 0.5 * most, 0.3
    above = 0.55
    row_height = above + body + below
    width, height = columns * _PANEL_INCHES, _HEADER_INCHES + math.ceil(len(panels) / columns) * row_height
    canvas = Canvas(figsize=(width, height))
    unit = chart.unit.replace("{basis}", BASIS_NAMES[BASIS])
    canvas.text(0.3 / width, 1 - 0.25 / height, chart.title, size=13, weight="bold")
    canvas.text(0.3 / width, 1 - 0.45 / height, unit, color="#555555")
    for index, panel in enumerate(panels):
        row, column = divmod(index, columns)
        x, y = column * _PANEL_INCHES + left, height - _HEADER_INCHES - row * row_height - above - body
        axes = canvas.add_axes((x / width, y / height, (_PANEL_INCHES - left - 0.3) / width, body / height))
        title = "\n".join(
            textwrap.wrap(text, 62, max_lines=1, placeholder="…")[0] for text in (panel.title, panel.subtitle)
        )
        canvas.text(x / width, (y + body + 0.08) / height, title, size=9.5, va="bottom")
        if chart.x_label:
            _lines(axes, chart, panel.series, prices)
        else:
            _bars(axes, chart, panel.series, prices, most)
    return canvas


def _bars(axes: Axes, chart: Chart, series: list[Series], prices: PriceTable, slots: int) -> None:
    bars = sorted(((line.points[0][1].value(prices) or 0, line) for line in series), key=lambda b: chart.order * b[0])
    for place, (value, line) in enumerate(bars):
        hatch = "///" if line.invalid else None
        axes.barh(place, value, height=0.42, color=line.colour, hatch=hatch, edgecolor="white", linewidth=0)
        axes.text(0, place - 0.26, line.label, va="bottom")
        axes.text(value, place, f" {line.points[0][1].text(prices)}", va="center", weight="bold")
    axes.set(xlim=(0, max(value for value, _ in bars) * 1.2), ylim=(slots - 0.6, -0.7))
    axes.set_axis_off()


def _lines(axes: Axes, chart: Chart, series: list[Series], prices: PriceTable) -> None:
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
            linestyle=":" if line.invalid else "-",
            label=line.label,
        )
    if chart.x_doubles:
        powers = range(math.floor(scale(xs[0])), math.ceil(scale(xs[-1])) + 1)
        axes.set_xticks(powers, [str(2**power) for power in powers])
    else:
        axes.set_xlim(0, xs[-1] * 1.08)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.set_ylim(0, axes.dataLim.ymax * 1.08)
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    axes.grid(axis="y", color="#E5E5E5")
    axes.set_xlabel(chart.x_label or "")
    axes.legend(loc="upper left", bbox_to_anchor=(0, -0.19), ncols=2, frameon=False, borderpad=0)
