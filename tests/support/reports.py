"""What a report would say, without the time that its files and charts take."""

from rentbench.analysis.needs import Needs
from rentbench.analysis.pricing.in_force import resolve
from rentbench.analysis.runs import load
from rentbench.report.content import compose


def content_in(*folders, prices=(), prices_file=None, include_invalid=False, include_superseded=False, **needs):
    """Return the content of the folders' report. The keywords are those of `report`."""
    loaded = load(folders)
    in_force = resolve(loaded.runs, folders, prices_file, prices)
    return compose(loaded, in_force, include_invalid, None, include_superseded, Needs.parse(**needs))
