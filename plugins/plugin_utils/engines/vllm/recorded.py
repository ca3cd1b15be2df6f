"""What the command lines in a record say about how it was made."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import dropwhile

from ...config import flags
from ...records.record import Record
from . import client, options

NAME = "vLLM"
# The programs, as other people's logs name them.
CLIENT = r"vllm(?:-rs)? bench serve|vllm-bench|benchmark_serving\.py"
SERVER = r"vllm serve|vllm\.entrypoints\.\S*api_server|vllm/vllm-openai\S*"


def _flags_of(command: Sequence[str] | None) -> flags.Flags:
    return _parsed(tuple(command or ()))


@lru_cache(maxsize=256)  # several checks read each run's commands
def _parsed(command: tuple[str, ...]) -> flags.Flags:
    return flags.from_words(dropwhile(lambda word: not word.startswith("--"), command))


def pacing(record: Record) -> str:
    return client.pacing(_flags_of(record.provenance.client_command))


def batch_limit(record: Record) -> int | None:
    """Return the requests that one replica ran at once, at most."""
    stated = flags.number(_flags_of(record.provenance.server_command), options.BATCH_LIMIT_FLAG)
    return record.provenance.batch_limit or (int(stated) * (record.layout.dp or 1) if stated else None)


def sized_own_cache(record: Record) -> bool:
    """Return whether vLLM was left to choose its share of the GPUs' memory."""
    return options.MEMORY_SHARE_FLAG not in (record.provenance.server_command or ())
