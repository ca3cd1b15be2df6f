"""The report as Markdown: report.md."""

import re
from collections.abc import Iterator, Mapping

from ..analysis.pricing.remarks import describe
from ..plugins.plugin_utils.text import one_line
from . import advice
from .content import Content
from .figures import BASIS, BASIS_NAMES, Figure, PriceTable
from .tables import RANKING_CAPTION, Section, Table, ranking

_MARKUP = re.compile(r"[\\`*\[\]|~#$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)")


def escape(text: str) -> str:
    inert = one_line(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _MARKUP.sub(r"\\\g<0>", inert)


def to_markdown(content: Content, images: Mapping[str, str]) -> str:
    """`images` has the path of each chart's picture, by the chart's name."""
    return "\n\n".join(_blocks(content, images)) + "\n"


def _blocks(content: Content, images: Mapping[str, str]) -> Iterator[str]:
    prices = content.prices
    yield "# Which GPU serves your traffic for the least money?"
    yield escape(content.lead)
    yield escape(describe(prices))
    yield from (f"> Note: {escape(note)}" for note in content.notes)
    for sizing in (sizing for sizing in content.sizings if sizing.demand or sizing.needs.apis):
        said = advice.advise(sizing)
        yield f"## Sizing: {escape(sizing.contest.heading)}"
        yield f"**{escape(said.title)}** {escape(' '.join(said.reasons))}"
        table = advice.table(sizing)
        if table.rows:
            yield _table(table, prices)
        yield from (
            f"**{name}.** {escape(text)}"
            for name, text in (("Assumptions", said.assumptions), ("Trust", said.trust))
            if text
        )
    for contest in content.questions:
        cheapest, fastest = contest.cheapest(prices), contest.fastest()
        yield f"## {escape(contest.heading)}"
        yield (
            f"- **Cheapest: {escape(cheapest.name)}.** {escape(cheapest.detail)}\n"
            f"- **Fastest: {escape(fastest.name)}.** {escape(fastest.detail)}"
            + (f"\n- **Trust.** {escape(cheapest.trust)}" if cheapest.trust else "")
        )
        yield _table(ranking(contest, prices), prices)
    if content.contests:
        yield escape(RANKING_CAPTION)
    for chart in content.charts:
        if chart.name in images:
            yield f"## {chart.title}\n\n![{chart.title}]({images[chart.name]})"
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
    grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return "\n\n".join(filter(None, (*map(escape, table.conclusions), grid, escape(" ".join(table.legend)))))
