"""The commands. Each imports what it needs when it runs, which keeps `--help` quick."""

import atexit
import gc
import io
import sys
from pathlib import Path
from typing import Annotated, Literal, NoReturn

import typer

from .control import full_disk, scratch
from .plugins.plugin_utils import __version__
from .plugins.plugin_utils.errors import InputError
from .plugins.plugin_utils.headers import Masking

app = typer.Typer(
    help="Which GPU, in which layout, gives the cheapest million tokens?\n\n"
    "Exit status: 0 done; 1 a host, a cell or a comparison failed; 2 bad input.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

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
Tune = Annotated[bool, typer.Option("--tune", help="Search for each cell's best layout and concurrency.")]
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
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Limit = Annotated[str | None, typer.Option(metavar="HOSTS", help="Only these hosts, as an Ansible pattern.")]


@app.callback(invoke_without_command=True)
def version(show: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    if show:
        print(f"rentbench {__version__}")
        raise typer.Exit


@app.command()
def init(folder: Annotated[Path, typer.Argument(help="Where to write them.")] = Path()) -> None:
    """Write inventories and studies to edit."""
    from .commands.init import write_examples

    write_examples(folder)


@app.command()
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
    from .commands.plan import print_json, show
    from .control import inventory

    overrides = inventory.Overrides.parse(study, out, only, tune, prices, settings)
    _only_with_rent(rent, {"--provider": provider, "--max-price": max_price})
    if url is not None:
        from .commands.url import announce, plan_for

        others = {"--inventory": inventories, "--tune": tune, "--json": as_json, "--rent": rent}
        announce(plan_for(url, gpu, gpus, overrides, others))
        return
    _without_url(inventories or rent, gpu, gpus)
    hosts = inventory.load(inventories, overrides) if inventories else []
    if rent:
        from .commands.rent import RentFlags, show_plan

        show_plan(RentFlags(rent, provider, max_price), overrides, hosts, as_json=as_json)
    else:
        (print_json if as_json else show)([host.sweep() for host in hosts])


@app.command()
def offers(
    gpus: Annotated[list[str] | None, typer.Argument(metavar="[GPU]...", help="GPU types. Default: all.")] = None,
    provider: ProviderName = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Save them as CSV, for report --prices.")] = None,
    as_json: Json = False,
) -> None:
    """Providers' list prices. Needs no account."""
    from .commands.offers import offers

    offers(gpus or [], provider, out, as_json=as_json)


@app.command()
def doctor(inventories: Inventories, study: StudyArgument = None, limit: Limit = None, as_json: Json = False) -> None:
    """Is each host fit to measure on? Changes nothing."""
    from .commands import hosts

    raise typer.Exit(hosts.doctor(inventories, study, limit, as_json=as_json))


@app.command()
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
    from .sweep.detach import fork

    _only_with_rent(rent, {"--provider": provider, "--max-price": max_price, "--yes": yes})
    if key_env is not None and url is None:
        raise InputError("--key-env names the key of the server at --url. Add --url, or leave it out.")
    leave_terminal = fork() if detach else None  # before any library has started a thread
    from .commands.rent import RentFlags, rentals
    from .commands.run import run_sweep
    from .control import inventory

    overrides = inventory.Overrides.parse(study, out, only, tune, prices, settings)
    if url is not None:
        from .commands.url import plan_for, run_url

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


@app.command()
def release(
    folder: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="A results folder. Default: whatever is rented.")
    ] = None,
) -> None:
    """End the machines that rentbench has rented, and confirm it with their provider."""
    from .commands.release import release

    raise typer.Exit(release(folder))


@app.command()
def status(
    folder: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="A results folder. Default: each one in results/.")
    ] = None,
    as_json: Json = False,
) -> None:
    """What each host is doing, what has been spent, and what is still billing."""
    from .commands.status import status

    status(folder, as_json=as_json)


@app.command()
def traffic(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="Prompts, lengths, a trace or a gateway's log.")],
    where: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN=VALUE", help="Only the rows with this value. Can be repeated.")
    ] = None,
    time_unit: Annotated[
        Literal["s", "ms", "us", "ns"] | None, typer.Option(help="The unit of times that are numbers.")
    ] = None,
    block_tokens: Annotated[int | None, typer.Option(min=1, help="The tokens that one prefix hash stands for.")] = None,
    as_json: Json = False,
) -> None:
    """What is in a traffic file: the count, the lengths, the rate, and how much is shared."""
    from .commands.traffic import traffic

    traffic(path, time_unit, block_tokens, where=where or (), as_json=as_json)


@app.command("import")
def import_(
    paths: Annotated[list[Path], typer.Argument(help="Result files, logs, or folders of them.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The results folder.")],
    gpu: Annotated[str | None, typer.Option(metavar="TYPE", help="The GPU type, where a file does not say.")] = None,
    gpus: Annotated[int | None, typer.Option(min=1, help="The number of GPUs, likewise.")] = None,
    model: Annotated[str | None, typer.Option(metavar="ID", help="The model, likewise.")] = None,
    input_len: Annotated[int | None, typer.Option(min=1, help="Tokens in each prompt, likewise.")] = None,
    output_len: Annotated[int | None, typer.Option(min=1, help="Tokens in each answer, likewise.")] = None,
    label: Annotated[
        str | None, typer.Option(metavar="NAME", help="Names the setup of these runs, and gives it a row of its own.")
    ] = None,
) -> None:
    """Store the results of vLLM's client, aiperf, guidellm and other benchmark tools as records."""
    from .commands.import_results import import_results

    raise typer.Exit(import_results(paths, out, gpu, gpus, model, input_len, output_len, label))


@app.command()
def report(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Results folders.")],
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Where to write it. Default: the first.")] = None,
    prices: PriceFlags = None,
    prices_file: Annotated[
        Path | None, typer.Option("--prices", metavar="FILE", help="A YAML or CSV price list.")
    ] = None,
    include_invalid: Annotated[bool, typer.Option("--include-invalid", help="Let invalid runs win cells.")] = False,
    baseline: Annotated[str | None, typer.Option(metavar="GPU", help="The GPU that ratios are taken against.")] = None,
    include_superseded: Annotated[
        bool, typer.Option("--include-superseded", help="Rank runs that their study no longer asks for.")
    ] = False,
    objective: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=MS", help="A latency limit in place of the study's, as p99_ttft_ms=500. Repeats."),
    ] = None,
    demand: Annotated[
        str | None, typer.Option(metavar="RPS", help="Size a fleet for this peak, in requests a second.")
    ] = None,
    average_demand: Annotated[
        str | None, typer.Option(metavar="RPS", help="The average over a month. Default: the peak.")
    ] = None,
    hourly_demand: Annotated[
        str | None,
        typer.Option(metavar="RPS,RPS,...", help="The demand in each hour of a day or a week, in place of those two."),
    ] = None,
    headroom: Annotated[
        str | None, typer.Option(metavar="PERCENT", help="What stays free at the peak. Default: 20.")
    ] = None,
    apis: Annotated[
        list[str] | None,
        typer.Option("--api", metavar="NAME=IN/OUT", help="An API's dollars per million tokens. Repeats."),
    ] = None,
    details: Annotated[bool, typer.Option("--details", help="Print every table and note.")] = False,
) -> None:
    """Write the combined report, and size a fleet. Needs no host."""
    from .report.command import report

    outcome = report(
        folders,
        out,
        prices or [],
        prices_file,
        include_invalid,
        baseline,
        include_superseded,
        objective=objective or [],
        demand=demand,
        average_demand=average_demand,
        headroom=headroom,
        apis=apis or [],
        hourly_demand=hourly_demand,
        details=details,
    )
    raise typer.Exit(1 if outcome.unreadable else 0)


@app.command()
def compare(
    before: Annotated[Path, typer.Argument(metavar="A", help="The results folder to compare with.")],
    after: Annotated[Path, typer.Argument(metavar="B", help="The results folder that may have changed.")],
    as_json: Json = False,
    fail_below: Annotated[
        str | None,
        typer.Option(metavar="PERCENT", help="Fail if a cell falls below this share of A, such as 95."),
    ] = None,
    latency_above: Annotated[
        str | None,
        typer.Option(metavar="PERCENT", help="Fail if a latency rises above this share of A's, such as 120."),
    ] = None,
) -> None:
    """B against A, cell by cell: throughput, latency and cost, and what else differs."""
    from .commands.compare import compare_folders

    raise typer.Exit(compare_folders(before, after, fail_below, latency_above, as_json=as_json))


@app.command()
def logs(
    inventories: Inventories,
    limit: Limit = None,
    follow: Annotated[bool, typer.Option(help="Go on for as long as rentbench runs there.")] = True,
) -> None:
    """Follow the hosts' logs."""
    from .commands import hosts

    raise typer.Exit(hosts.logs(inventories, limit, follow=follow))


@app.command()
def stop(inventories: Inventories, limit: Limit = None) -> None:
    """Stop what rentbench started on the hosts. Finished runs stay there."""
    from .commands import hosts

    raise typer.Exit(hosts.stop(inventories, limit))


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a locale without × is no reason to lose a sweep
    atexit.register(gc.freeze)  # or the exit would visit every object of pandas and matplotlib
    scratch.delete_abandoned()
    try:
        app()
    except InputError as error:
        _fail(str(error), 2)
    except Exception as error:
        if explanation := full_disk.explain(error):
            _fail(explanation, 1)
        if isinstance(error, OSError):
            _fail(f"{error}. Fix that, and run the same command again.", 1)
        raise


def _fail(message: str, status: int) -> NoReturn:
    print(f"error: {Masking().in_text(message)}", file=sys.stderr)
    sys.exit(status)
