"""The table of every choice for a buyer's needs. Its columns are in sentences.yml, which the page reads too."""

from ...analysis.sizing import Sizing
from ..wording import figures, names
from ..wording.sentences import say
from .table import Table, Value


def sizing_table(sizing: Sizing) -> Table:
    """Return the choices that have a cost, then the cells with no price, then those that miss the objective."""
    ranking, needs = sizing.ranking, figures.of_needs(sizing)
    choices = [figures.of_choice(sizing, choice) for choice in sizing.choices]
    choices += [figures.of_costless(sizing, entry, is_ranked=True) for entry in sizing.unpriced]
    choices += [figures.of_costless(sizing, entry, is_ranked=False) for entry in ranking.nearest]
    rows: list[list[Value]] = [list(say("row", needs | choice)) for choice in choices]
    runs = [choice["machine"]["run"] if "machine" in choice else "" for choice in choices]
    return Table(names.heading(ranking), say("columns", needs), rows, runs=runs)
