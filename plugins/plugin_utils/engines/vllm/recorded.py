"""What the command lines in a record say about how it was made."""

from collections.abc import Sequence
from itertools import dropwhile
from pathlib import PurePosixPath

from ...config import flags, server_flags
from ...config.distinctions import describe
from ...config.settings import Settings
from ...records.record import Record
from . import client, options, serving
from .profile import PROFILE

NAME = "vLLM"
# The programs, as other people's logs name them.
CLIENT = r"vllm(?:-rs)? bench serve|vllm-bench|benchmark_serving\.py"
SERVER = r"vllm serve|vllm\.entrypoints\.\S*api_server|vllm/vllm-openai\S*"

# rentbench chose these by the layout or the machine, so they cannot be told from a study's own.
_CHOSEN_FLAGS = {"--disable-uvicorn-access-log", *PROFILE.without_peer_to_peer}
_CHOSEN_ON_CPU = {"--enforce-eager", "--load-format"}
_KV_CONNECTOR_FLAGS = {"--kv-transfer-config", "--no-enable-chunked-prefill"}


def _flags_of(command: Sequence[str] | None) -> flags.Flags:
    return flags.from_words(dropwhile(lambda word: not word.startswith("--"), command or ()))


def stated_settings(record: Record) -> dict[str, str]:
    """A measured run's settings. The first release did not store them, so there they are read from its commands."""
    made = record.provenance
    if record.settings is not None or record.origin == "imported" or not made.server_command:
        return record.settings or {}
    server = _flags_of(made.server_command)
    chosen = {*server_flags.OWNED, *_CHOSEN_FLAGS}
    chosen |= _CHOSEN_ON_CPU if record.gpu == "cpu" else set()
    chosen |= _KV_CONNECTOR_FLAGS if record.kv_cache != "none" else set()
    usual = {options.MEMORY_SHARE_FLAG: "0.9", "--max-model-len": str(record.workload.context)}
    chosen |= {flag for flag, value in usual.items() if server.get(flag) == [value]}
    own_client_flags = client.own_flag_names()
    settings = Settings.model_construct(
        vllm_version=(made.vllm or "").partition("+")[0],
        server_args={flag: values for flag, values in server.items() if flag not in chosen},
        env={name: text for name, text in (made.server_env or {}).items() if name not in serving.OWN_VARIABLES},
        client_args={k: v for k, v in _flags_of(made.client_command).items() if k not in own_client_flags},
        kv_cache=record.kv_cache,
    )
    folder = "" if record.model.startswith("/") else PurePosixPath(made.server_command[2]).name
    return describe(settings, revision=folder.partition("@")[2].replace("--", "/"))


def pacing(record: Record) -> str:
    return client.pacing(_flags_of(record.provenance.client_command))


def sized_own_cache(record: Record) -> bool:
    """Whether vLLM was left to choose its share of the GPUs' memory."""
    return options.MEMORY_SHARE_FLAG not in (record.provenance.server_command or ())
