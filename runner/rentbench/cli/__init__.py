"""The commands. Each imports what it needs when it runs, which keeps `--help` quick."""

import atexit
import gc
import io
import sys
from typing import Annotated, NoReturn

import typer

from ..control import full_disk, scratch
from ..plugins.plugin_utils import __version__
from ..plugins.plugin_utils.errors import InputError
from ..plugins.plugin_utils.headers import Masking
from . import hosts, results, shortlist, sweeps

app = typer.Typer(
    help="Which GPU, in which layout, gives the cheapest million tokens?\n\n"
    "Exit status: 0 done; 1 a host, a cell or a comparison failed; 2 bad input.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

for command in (
    *(sweeps.init, sweeps.traffic, shortlist.shortlist, sweeps.offers, sweeps.plan),
    *(hosts.doctor, sweeps.run, sweeps.release, sweeps.status),
    *(results.import_, results.report, results.compare, results.export),
    *(hosts.serve, hosts.logs, hosts.stop),
):
    app.command(command.__name__.removesuffix("_"))(command)


@app.callback(invoke_without_command=True)
def version(show: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    if show:
        print(f"rentbench {__version__}")
        raise typer.Exit


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a locale without × is no reason to lose a sweep
    gc.set_threshold(50_000)  # the default would spend a tenth of a command's imports on looking for garbage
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
