"""report.md."""

import re
from collections.abc import Iterator, Mapping, Sequence

from ..core.catalogue import gpu_type
from ..text import one_line
from .content import Content
from .figures import BASIS, BASIS_NAMES, Figure, PriceTable, styled
from .tables import RANKING_CAPTION, Section, Table, ranking

_MARKUP = re.compile(r"[\\`*\[\]|~#$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)")


def escape(text: str) -> str:
    inert = one_line(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _MARKUP.sub(r"\\\g<0>", inert)


def to_markdown(content: Content, images: Mapping[str, Sequence[str]]) -> str:
    """`images` has the paths of each chart's pictures, by the chart's name."""
    return "\n\n".join(_blocks(content, images)) + "\n"


def _blocks(content: Content, images: Mapping[str, Sequence[str]]) -> Iterator[str]:
    prices = content.prices
    yield "# Which GPU gives the cheapest million tokens?"
    yield escape(content.lead)
    listed = ", ".join(f"{gpu_type(gpu).title} {styled(price, 'usd')}" for gpu, price in prices.items())
    yield escape(f"Prices per GPU-hour: {listed or 'none'}.")
    yield from (f"> Note: {escape(note)}" for note in content.notes)
    for contest in content.contests:
        cheapest, fastest = contest.cheapest(prices), contest.fastest()
        yield f"## {escape(contest.title)}, {escape(contest.subtitle)}"
        yield (
            f"- **Cheapest: {escape(cheapest.name)}.** {escape(cheapest.detail)}\n"
            f"- **Fastest: {escape(fastest.name)}.** {escape(fastest.detail)}"
            + (f"\n- **Trust.** {escape(cheapest.trust)}" if cheapest.trust else "")
        )
        yield _table(ranking(contest, prices), prices)
    if content.contests:
        yield escape(RANKING_CAPTION)
    for chart in content.charts:
        if paths := images.get(chart.name):
            yield f"## {chart.title}\n\n{chart.caption}"
            yield from (f"![{chart.title}]({path})" for path in paths)
    for section in (*content.comparisons, *content.caveats):
        yield from _section(section, prices)


def _section(section: Section, prices: PriceTable) -> Iterator[str]:
    yield f"## {section.title}\n\n{section.caption}"
    for table in section.tables:
        if table.title:
            yield f"### {escape(table.title)}"
        yield _table(table, prices)


def _table(table: Table, prices: PriceTable) -> str:
    lines = [
        [escape(column.replace("{basis}", BASIS_NAMES[BASIS])) for column in table.columns],
        ["--:" if numeric else "---" for numeric in table.numeric],
        *([escape(v.text(prices) if isinstance(v, Figure) else v) for v in row] for row in table.rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
