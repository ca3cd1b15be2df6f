"""The report as Markdown: report.md."""

import re
from collections.abc import Iterator, Mapping

from ...analysis.figures import BASIS, PriceTable
from ...analysis.rankings import Ranking
from ...plugins.plugin_utils.text import one_line
from ..charts import DAY
from ..content import Content
from ..tables.ranking import RANKING_CAPTION, ranking_table
from ..tables.sizing import sizing_table
from ..tables.table import Section, Table
from ..wording import decision, names
from ..wording.amounts import BASIS_NAMES, as_text
from ..wording.decision import QUALIFICATIONS
from ..wording.notes import REPEATING
from ..wording.prices import prices_used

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
    yield from _decisions(content, images)
    yield "---"
    yield "## Runs and prices"
    yield escape(f"{content.lead} {prices_used(content.offer_prices)}")
    yield from (f"> Note: {escape(note)}" for note in content.notes)
    for one in content.decisions:
        table = sizing_table(one.sizing)
        if table.rows and (one.sizing.demand or one.sizing.needs.apis):
            yield f"## Sizing: {escape(table.title)}"
            yield from filter(None, (_table(table, prices), escape(one.changes)))
    for ranking in content.questions:
        yield from _ranking(ranking, prices)
    if content.rankings:
        yield escape(RANKING_CAPTION)
    for chart in content.charts:
        if chart.name in images:
            yield f"## {chart.title}\n\n![{chart.title}]({images[chart.name]})"
    for section in (*content.comparisons, *content.caveats):
        yield from _section(section, prices)
    if content.commands:
        yield f"## How to repeat it\n\n{escape(REPEATING)}"
        yield "\n".join(f"    {command}" for command in content.commands)


def _decisions(content: Content, images: Mapping[str, str]) -> Iterator[str]:
    """Yield the first page: each model's answer, and then what qualifies them all."""
    for one in content.decisions:
        yield f"## {escape(names.heading(one.sizing.ranking))}"
        yield f"**{escape(one.text('title'))}** {escape(one.text('cost', 'reasons'))}"
        yield from filter(None, [escape(one.text("alternatives"))])
    if DAY in images:
        yield f"![The machines in each hour]({images[DAY]})"
    for part, heading in QUALIFICATIONS.items():
        if paragraphs := decision.together(content.decisions, part):
            yield f"## {heading}"
            yield "\n".join(f"- {escape(paragraph)}" for paragraph in paragraphs)


def _ranking(ranking: Ranking, prices: PriceTable) -> Iterator[str]:
    yield f"## Ranking: {escape(names.heading(ranking))}"
    yield escape(f"{decision.cheapest(ranking, prices)} {decision.fastest(ranking)}".strip())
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
    return "\n\n".join((*map(escape, table.conclusions), grid))
