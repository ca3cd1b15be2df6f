"""A sweep on the screen: a live table on a terminal, and plain lines anywhere."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import timedelta

from rich import box
from rich.console import Console
from rich.live import Live
from rich.table import Column, Table

from ..plugins.plugin_utils.text import dollars, duration
from .meter import Meter, spent


class Screen:
    def __init__(self, meters: Sequence[Meter]) -> None:
        self._meters = meters
        self.console = Console(markup=False, highlight=False, emoji=False)

    def live(self) -> AbstractContextManager[object]:
        if not self.console.is_terminal:
            return nullcontext()
        return Live(console=self.console, get_renderable=self._table, refresh_per_second=1, transient=True)

    def say(self, meter: Meter, text: str, style: str = "") -> None:
        """A line that stays."""
        stamp = f"{_clock(meter.elapsed)} {dollars(spent(self._meters)):>7} {meter.host}"
        self.console.print(f"{stamp}: {text}".replace("\n", "\n    "), style=style, soft_wrap=True)

    def announce(self, lines: Sequence[str]) -> None:
        if lines:
            self.console.print("\n".join(["", *lines]), style="bold", soft_wrap=True)

    def update(self, meter: Meter, detail: str) -> None:
        """News that the next will replace, where the screen allows."""
        meter.detail = detail
        if not self.console.is_terminal:
            self.say(meter, f"{meter.step}: {detail}")

    def _table(self) -> Table:
        table = Table(
            "Host", "Step", Column("Now", ratio=1, no_wrap=True), "Elapsed", "Spent", box=box.SIMPLE_HEAD, expand=True
        )
        for meter in self._meters:
            money = dollars(meter.usd) if meter.usd_per_hour or meter.usd else "?"
            table.add_row(meter.host, meter.step, meter.detail, _clock(meter.elapsed), money)
        return table

    def show_spending(self) -> None:
        by_host = [meter.seconds() for meter in self._meters]
        steps = dict.fromkeys(step for seconds in by_host for step, taken in seconds.items() if taken >= 0.5)
        table = Table(
            "Where it went",
            Column("Machine time", justify="right"),
            Column("Cost", justify="right"),
            box=box.SIMPLE_HEAD,
        )
        for step in (*steps, "total"):
            times = [sum(seconds.values()) if step == "total" else seconds.get(step, 0) for seconds in by_host]
            cost = sum(meter.usd if step == "total" else meter.costs().get(step, 0) for meter in self._meters)
            table.add_row(step, duration(sum(times)), dollars(cost) if spent(self._meters) else "")
        self.console.print(table)


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=int(seconds)))
