"""The arguments and flags that several commands have."""

from pathlib import Path
from typing import Annotated

import typer

StudyArgument = Annotated[
    str | None,
    typer.Argument(metavar="[STUDY]", help="A study file, or a shipped study's name. Default: the inventory's."),
]
Inventories = Annotated[list[Path], typer.Option("--inventory", "-i", help="An Ansible inventory. Repeats.")]
InventoriesOrUrl = Annotated[
    list[Path] | None, typer.Option("--inventory", "-i", help="An Ansible inventory. Repeats.")
]
Url = Annotated[
    str | None, typer.Option("--url", metavar="URL", help="A running OpenAI-compatible server, in place of -i.")
]
UrlGpu = Annotated[str | None, typer.Option("--gpu", metavar="TYPE", help="With --url: the server's GPU type.")]
UrlGpus = Annotated[int | None, typer.Option("--gpus", metavar="N", min=1, help="With --url: its number of GPUs.")]
ResultsOut = Annotated[Path | None, typer.Option(metavar="DIR", help="The results folder. Default: results/STUDY.")]
Only = Annotated[
    list[str] | None, typer.Option(metavar="MODEL", help="Only the models whose ids contain this. Repeats.")
]
Tune = Annotated[bool, typer.Option("--tune", help="Search for each cell's best layout, load and settings.")]
PriceFlags = Annotated[
    list[str] | None,
    typer.Option("--price", metavar="GPU=USD", help="Dollars per GPU-hour; GPU@OFFER names an offer. Repeats."),
]
Sets = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A study setting, in YAML. Repeats.")
]
Rent = Annotated[
    list[str] | None, typer.Option("--rent", metavar="TYPE:COUNT", help="A machine to rent, such as h100:8. Repeats.")
]
ProviderName = Annotated[
    str | None, typer.Option("--provider", metavar="NAME[/REGION]", help="Only aws, lambda, nebius or runpod.")
]
MaxPrice = Annotated[
    str | None, typer.Option("--max-price", metavar="USD", help="With --rent: the most to pay for a GPU-hour.")
]
Where = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN=VALUE", help="Only the log's rows with this value. Repeats.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Limit = Annotated[str | None, typer.Option(metavar="HOSTS", help="Only these hosts, as an Ansible pattern.")]

# Those that decide what the report recommends.
ResultsFolders = Annotated[list[Path], typer.Argument(metavar="DIR...", help="Results folders.")]
PricesFile = Annotated[Path | None, typer.Option("--prices", metavar="FILE", help="A YAML or CSV price list.")]
IncludeSuperseded = Annotated[
    bool, typer.Option("--include-superseded", help="Rank runs that their study no longer asks for.")
]
Objective = Annotated[
    list[str] | None,
    typer.Option(metavar="KEY=MS", help="A latency limit in place of the study's, as p99_ttft_ms=500. Repeats."),
]
Demand = Annotated[str | None, typer.Option(metavar="RPS", help="Size a fleet for this peak, in requests a second.")]
AverageDemand = Annotated[str | None, typer.Option(metavar="RPS", help="The average over a month. Default: the peak.")]
HourlyDemand = Annotated[
    str | None,
    typer.Option(metavar="RPS,RPS,...", help="The demand in each hour of a day or a week, in place of those two."),
]
Headroom = Annotated[str | None, typer.Option(metavar="PERCENT", help="What stays free at the peak. Default: 20.")]
