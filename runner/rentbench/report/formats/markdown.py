"""The report as Markdown: report.md."""

import re
from collections.abc import Iterator, Mapping

from ...analysis.figures import BASIS, PriceTable
from ...analysis.rankings import Ranking
from ...analysis.sizing import Sizing
from ...plugins.plugin_utils.text import one_line
from ..content import Content
from ..tables.ranking import RANKING_CAPTION, ranking_table
from ..tables.sizing import sizing_table
from ..tables.table import Section, Table
from ..wording import advice, answers
from ..wording.amounts import BASIS_NAMES, as_text
from ..wording.notes import prices_used

_MARKUP = re.compile(r"[\\`*\[\]|~#$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)")


def escape(text: str) -> str:
    inert = one_line(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _MARKUP.sub(r"\\\g<0>", inert)


def to_markdown(content: Content, images: Mapping[str, str]) -> str:
    """Return the text of report.md. `images` has the path of each chart's picture, by the chart's name."""
    return "\n\n".join(_blocks(content, images)) + "\n"


def _blocks(content: Content, images: Mapping[str, str]) -> Iterator[str]:
    prices = content.prices
    yield "# Which GPU serves your traffic for the least money?"
    yield escape(content.lead)
    yield escape(prices_used(prices))
    yield from (f"> Note: {escape(note)}" for note in content.notes)
    for sizing in content.sizings:
        if sizing.demand or sizing.needs.apis:
            yield from _sizing(sizing)
    for ranking in content.questions:
        yield from _ranking(ranking, prices)
    if content.rankings:
        yield escape(RANKING_CAPTION)
    for chart in content.charts:
        if chart.name in images:
            yield f"## {chart.title}\n\n![{chart.title}]({images[chart.name]})"
    for section in (*content.comparisons, *content.caveats):
        yield from _section(section, prices)


def _sizing(sizing: Sizing) -> Iterator[str]:
    said = advice.advise(sizing)
    yield f"## Sizing: {escape(sizing.ranking.heading)}"
    yield f"**{escape(said.title)}** {escape(' '.join(said.reasons))}"
    table = sizing_table(sizing)
    if table.rows:
        yield _table(table, sizing.prices)
    if said.assumptions:
        yield f"**Assumptions.** {escape(said.assumptions)}"
    if said.trust:
        yield f"**Trust.** {escape(said.trust)}"


def _ranking(ranking: Ranking, prices: PriceTable) -> Iterator[str]:
    cheapest, fastest = answers.cheapest(ranking, prices), answers.fastest(ranking)
    items = [
        f"- **Cheapest: {escape(cheapest.name)}.** {escape(cheapest.detail)}",
        f"- **Fastest: {escape(fastest.name)}.** {escape(fastest.detail)}",
    ]
    if cheapest.trust:
        items.append(f"- **Trust.** {escape(cheapest.trust)}")
    yield f"## {escape(ranking.heading)}"
    yield "\n".join(items)
    yield _table(ranking_table(ranking, prices), prices)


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
        *([escape(as_text(v, prices)) for v in row] for row in table.rows),
    ]
    grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return "\n\n".join(filter(None, (*map(escape, table.conclusions), grid, escape(" ".join(table.legend)))))
