"""A run as hosts and the controller both store it, and its one reader. `record` gives the format."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self, get_args

from pydantic import ValidationError
from pydantic_core import from_json

from ..errors import InputError
from ..text import first_problem
from . import upgrade
from .client_result import ClientResult
from .record import Record
from .samples import ReplicaSeries, Samples
from .window import Window

FORMAT = Record.model_fields["format"].default
RECORD, CLIENT, SAMPLES, TIMINGS = "record.json", "client.json", "samples.json", "timings.json"
MAX_RUNS = 50_000  # in one report or one import
ARRIVING_SHARE = 0.8  # of a batch at a rate. With less, it was mostly its start and its end.

CounterName = Literal[
    "prompt_tokens",
    "generation_tokens",
    "preemptions",
    "prefix_hits",
    "external_hits",
    "computed_tokens",
    "request_s",
    "draft_tokens",
    "accepted_tokens",
]


class DamagedError(InputError):
    """A file of a run cannot be read."""


@dataclass(frozen=True)
class StoredRun:
    record: Record
    client: ClientResult | None
    samples: Samples | None

    @cached_property
    def window(self) -> Window | None:
        """The figures that count."""
        if self.record.measure != "batch":
            return self.record.evidence.window
        return Window.whole(self.client) if self.client else None

    @property
    def arriving_share(self) -> float:
        """The share of a batch at a rate in which requests arrived; 1 for any other run."""
        arrivals_s = self.record.evidence.arrivals_s
        return arrivals_s / self.client.duration if self.client and arrivals_s is not None else 1

    @property
    def lasts(self) -> bool:
        """Whether it shows that its rate can be kept up. A replay is as long as its file."""
        is_long = self.record.rate == "recorded" or self.arriving_share >= ARRIVING_SHARE
        return is_long and not self.record.fell_behind

    @property
    def failed(self) -> int | None:
        return self.client.failures(self.record.num_prompts) if self.client else None

    @property
    def on_cpu(self) -> bool:
        return self.record.gpu == "cpu"

    @property
    def peers_unknown(self) -> bool:
        """A replica may have had several GPUs, and the record does not say how they reached each other."""
        layout = self.record.layout
        alone = self.on_cpu or (layout.tp == 1 and layout.size == layout.nodes)
        return not alone and self.record.provenance.p2p_disabled is None

    def counts(self, counter: CounterName, *, prefill: bool = False) -> list[float] | None:
        """Return each replica's count for the whole run, or None if any replica's is missing.

        Both sides of a separate prefill count each prompt, so they are never added up.
        """
        replicas = (self.samples.get("prefill", []) if prefill else self.samples["replicas"]) if self.samples else []
        is_kept = counter in ReplicaSeries.__required_keys__ or all(counter in replica for replica in replicas)
        finals = [replica[counter][-1] for replica in replicas] if is_kept else []
        known = [float(final) for final in finals if final is not None]
        return known if known and len(known) == len(finals) else None

    def total(self, counter: CounterName, *, prefill: bool = False) -> float | None:
        counts = self.counts(counter, prefill=prefill)
        return None if counts is None else sum(counts)

    def where_read(self, counter: CounterName) -> float | None:
        """Add up a counter over the replicas that read the prompts."""
        return self.total(counter, prefill=bool(self.record.prefill))

    def as_seen_on(self, host: str) -> Self:
        """Return the same run with the provenance and the samples of another member of its team."""
        record = self.record.model_copy(update={"provenance": self.record.provenance.members[host]})
        theirs = self.samples.get("members", {}).get(host) if self.samples else None
        return type(self)(record, self.client, {**self.samples, **theirs} if self.samples and theirs else None)


def names(runs: Path) -> list[str]:
    """Return every whole record, failed attempts included."""
    return sorted(path.name for path in runs.glob("[!.]*") if path.is_dir())


def read(folder: Path) -> StoredRun:
    record = _read_record(folder)
    client, samples = _read_client(folder, record), read_part(folder / SAMPLES)
    try:  # checking every sample against a schema would take longer than the rest of a report
        run = StoredRun(record, client, samples if samples and samples["t"] else None)
        for counter in get_args(CounterName):
            run.counts(counter)
    except (LookupError, TypeError, ValueError) as error:
        raise damaged(SAMPLES, repr(error)) from None
    return run


def read_all(runs: Path) -> tuple[dict[str, StoredRun], list[str]]:
    """Return the runs by name, and a sentence for each damaged one. One of a later format is refused."""
    found, problems = {}, []
    for name in names(runs):
        try:
            found[name] = read(runs / name)
        except DamagedError as error:
            problems.append(f"{runs / name} cannot be read. {error}")
        except InputError as error:
            raise InputError(f"{runs / name} cannot be read. {error} Then run again.") from None
    return found, problems


def read_measured(runs: Path) -> dict[str, StoredRun]:
    """Return a sweep's own runs, by name. A damaged one does not count, so it is copied or measured again."""
    return {name: run for name, run in read_all(runs)[0].items() if run.record.origin == "measured"}


def damaged(name: str, cause: str) -> DamagedError:
    return DamagedError(f"Its {name} is damaged ({cause}). Restore it from a copy, or delete it.")


def read_part(path: Path) -> Any:
    """Return one JSON file of a folder; None where there is no such file."""
    try:
        return from_json(path.read_bytes())
    except FileNotFoundError:
        return None
    except (OSError, ValueError) as error:
        raise damaged(path.name, str(error)) from None


def _read_record(folder: Path) -> Record:
    fields = read_part(folder / RECORD)
    if not isinstance(fields, dict):
        raise damaged(RECORD, "missing or empty")
    version = fields.get("format")
    if isinstance(version, int) and version > FORMAT:
        raise InputError(f"It has format {version}, and this rentbench reads format {FORMAT}. Upgrade rentbench.")
    try:
        return upgrade.record(fields)
    except ValidationError as error:
        raise damaged(RECORD, first_problem(error)) from None


def _read_client(folder: Path, record: Record) -> ClientResult | None:
    try:
        fields = read_part(folder / CLIENT)
        return None if fields is None else ClientResult.model_validate(fields)
    except (InputError, ValidationError) as error:
        if record.error:  # a client that was cut short may have written half a result
            return None
        cause = damaged(CLIENT, first_problem(error)) if isinstance(error, ValidationError) else error
        raise cause from None
