"""The command that comes before any machine."""

from pathlib import Path
from typing import Annotated

import typer

from .options import Demand, Json, PriceFlags, PricesFile, ProviderName, Sets, Where


def shortlist(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A Hub id, or a model's folder.")],
    traffic: Annotated[Path | None, typer.Option(metavar="FILE", help="A log of requests, or a trace.")] = None,
    where: Where = None,
    input_len: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Tokens in a prompt. Default: 1000.")
    ] = None,
    output_len: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Tokens in an answer. Default: 1000, or the log's.")
    ] = None,
    objective: Annotated[
        list[str] | None, typer.Option(metavar="KEY=MS", help="A latency limit, as p95_ttft_ms=2000. Repeats.")
    ] = None,
    demand: Demand = None,
    prices_file: PricesFile = None,
    prices: PriceFlags = None,
    provider: ProviderName = None,
    gpus: Annotated[
        list[str] | None, typer.Option("--gpu", metavar="TYPE", help="Only this GPU type. Repeats.")
    ] = None,
    settings: Sets = None,
    out: Annotated[Path | None, typer.Option(metavar="STUDY", help="Write the trial's study to this file.")] = None,
    as_json: Json = False,
) -> None:
    """Estimate which machines are worth a trial. Needs no account."""
    from ..commands.shortlist import shortlist
    from ..commands.traffic import condition
    from ..shortlist.market import Market
    from ..shortlist.question import Question

    conditions = list(map(condition, where or []))
    question = Question(model, traffic, conditions, input_len, output_len, objective or [], demand, settings or [])
    shortlist(question, Market(prices_file, prices or [], provider, gpus or []), out, as_json=as_json)
