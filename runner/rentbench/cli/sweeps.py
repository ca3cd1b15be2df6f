"""The commands that prepare a sweep, run it and end it."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from ..plugins.plugin_utils.errors import InputError
from .options import (
    InventoriesOrUrl,
    Json,
    Limit,
    MaxPrice,
    Only,
    PriceFlags,
    ProviderName,
    Rent,
    ResultsOut,
    Sets,
    StudyArgument,
    Tune,
    Url,
    UrlGpu,
    UrlGpus,
    Where,
)


def init(folder: Annotated[Path, typer.Argument(help="Where to write them.")] = Path()) -> None:
    """Write inventories and studies to edit."""
    from ..commands.init import write_examples

    write_examples(folder)


def plan(
    inventories: InventoriesOrUrl = None,
    study: StudyArgument = None,
    out: ResultsOut = None,
    only: Only = None,
    tune: Tune = False,
    prices: PriceFlags = None,
    settings: Sets = None,
    as_json: Json = False,
    url: Url = None,
    gpu: UrlGpu = None,
    gpus: UrlGpus = None,
    rent: Rent = None,
    provider: ProviderName = None,
    max_price: MaxPrice = None,
) -> None:
    """Layouts, fit, disk, time and cost, without contacting a host."""
    from ..commands.plan import print_json, show
    from ..control import inventory

    overrides = inventory.Overrides.parse(study, out, only, tune, prices, settings)
    _only_with_rent(rent, {"--provider": provider, "--max-price": max_price})
    if url is not None:
        from ..commands.url import announce, plan_for

        others = {"--inventory": inventories, "--tune": tune, "--json": as_json, "--rent": rent}
        announce(plan_for(url, gpu, gpus, overrides, others))
        return
    _without_url(inventories or rent, gpu, gpus)
    hosts = inventory.load(inventories, overrides) if inventories else []
    if rent:
        from ..commands.rent import RentFlags, show_plan

        show_plan(RentFlags(rent, provider, max_price), overrides, hosts, as_json=as_json)
    else:
        (print_json if as_json else show)([host.sweep() for host in hosts])


def offers(
    gpus: Annotated[list[str] | None, typer.Argument(metavar="[GPU]...", help="GPU types. Default: all.")] = None,
    provider: ProviderName = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Save them as CSV, for report --prices.")] = None,
    as_json: Json = False,
) -> None:
    """Providers' list prices. Needs no account."""
    from ..commands.offers import offers

    offers(gpus or [], provider, out, as_json=as_json)


def run(
    context: typer.Context,
    inventories: InventoriesOrUrl = None,
    study: StudyArgument = None,
    out: ResultsOut = None,
    only: Only = None,
    tune: Tune = False,
    budget: Annotated[str | None, typer.Option(metavar="USD", help="Start nothing past this amount.")] = None,
    prices: PriceFlags = None,
    settings: Sets = None,
    limit: Limit = None,
    verbose: Annotated[int, typer.Option("--verbose", "-v", count=True, help="Show Ansible's output. Repeats.")] = 0,
    detach: Annotated[bool, typer.Option("--detach", help="Go on in the background, without the terminal.")] = False,
    url: Url = None,
    key_env: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="With --url: the variable that holds the key. Default: OPENAI_API_KEY, for OpenAI only.",
        ),
    ] = None,
    gpu: UrlGpu = None,
    gpus: UrlGpus = None,
    rent: Rent = None,
    provider: ProviderName = None,
    max_price: MaxPrice = None,
    yes: Annotated[bool, typer.Option("--yes", help="With --rent: do not ask first.")] = False,
) -> None:
    """Provision, measure and report. Run again, it resumes."""
    from ..sweep.detach import fork

    _only_with_rent(rent, {"--provider": provider, "--max-price": max_price, "--yes": yes})
    if key_env is not None and url is None:
        raise InputError("--key-env names the key of the server at --url. Add --url, or leave it out.")
    leave_terminal = fork() if detach else None  # before any library has started a thread
    from ..commands.rent import RentFlags, rentals
    from ..commands.run import run_sweep
    from ..control import inventory

    overrides = inventory.Overrides.parse(study, out, only, tune, prices, settings)
    if url is not None:
        from ..commands.url import plan_for, run_url

        others = {
            "--inventory": inventories,
            "--tune": tune,
            "--budget": budget,
            "--limit": limit,
            "--verbose": verbose,
            "--rent": rent,
        }
        planned = plan_for(url, gpu, gpus, overrides, others)
        raise typer.Exit(run_url(planned, key_env, _command_line(context), leave_terminal))
    _without_url(inventories or rent, gpu, gpus)
    if rent and budget is None:
        raise InputError("--rent needs --budget, the most to spend. `rentbench plan --rent` estimates the cost.")
    hosts = inventory.load(inventories, overrides, limit) if inventories else []
    to_rent = rentals(RentFlags(rent, provider, max_price), overrides, hosts, needs_key=True) if rent else []
    raise typer.Exit(run_sweep(hosts, _command_line(context), budget, verbose, leave_terminal, to_rent, yes=yes))


def _command_line(context: typer.Context) -> list[str]:
    """Return the words that would repeat a command, without the flags that only say how it is watched or confirmed."""
    words = ["rentbench", str(context.info_name)]
    for parameter in sorted(context.command.params, key=lambda one: one.param_type_name):
        given = context.params.get(str(parameter.name))
        if not given or parameter.name in ("verbose", "detach", "yes"):
            continue
        flag = parameter.opts[:1] if parameter.param_type_name == "option" else []
        for value in given if isinstance(given, list | tuple) else [given]:
            words += flag if value is True else [*flag, str(value)]
    return words


def _only_with_rent(rent: list[str] | None, flags: dict[str, object]) -> None:
    given = [flag for flag, value in flags.items() if value]
    if given and not rent:
        raise InputError(f"{given[0]} applies only to rented machines. Add --rent TYPE:COUNT, or leave it out.")


def _without_url(machines: object, gpu: str | None, gpus: int | None) -> None:
    if gpu or gpus:
        raise InputError(
            "--gpu and --gpus describe the server at --url. An inventory states its own, so leave them out."
        )
    if not machines:
        raise InputError(
            "Missing option --inventory. Give hosts with -i, machines to rent with --rent, or a running server with"
            " --url."
        )


def release(
    folder: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="A results folder. Default: whatever is rented.")
    ] = None,
) -> None:
    """End the machines that rentbench has rented, and confirm it with their provider."""
    from ..commands.release import release

    raise typer.Exit(release(folder))


def status(
    folder: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="A results folder. Default: each one in results/.")
    ] = None,
    as_json: Json = False,
) -> None:
    """What each host is doing, what has been spent, and what is still billing."""
    from ..commands.status import status

    status(folder, as_json=as_json)


def traffic(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="Prompts, lengths, a trace or a gateway's log.")],
    where: Where = None,
    time_unit: Annotated[
        Literal["s", "ms", "us", "ns"] | None, typer.Option(help="The unit of times that are numbers.")
    ] = None,
    block_tokens: Annotated[int | None, typer.Option(min=1, help="The tokens that one prefix hash stands for.")] = None,
    as_json: Json = False,
) -> None:
    """What is in a traffic file: the count, the lengths, the rate, and how much is shared."""
    from ..commands.traffic import traffic

    traffic(path, time_unit, block_tokens, where=where or (), as_json=as_json)
