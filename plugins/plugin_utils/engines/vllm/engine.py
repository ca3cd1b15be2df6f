"""vLLM as an engine."""

from collections.abc import Iterator

from ...capacity.layout import Layout
from ...config.settings import Settings
from ..engine import Engine, Names
from . import checks, options, serving, transfer, tuning
from .profile import PROFILE


class Vllm(Engine):
    name = "vllm"
    profile = PROFILE
    names = Names(
        context=options.CONTEXT_FLAG,
        batch_limit=options.BATCH_LIMIT_FLAG,
        memory_share=options.MEMORY_SHARE_FLAG,
        overrides=options.OVERRIDES_FLAG,
        token_shards=options.TOKEN_SHARDS_FLAG,
        long_context="VLLM_ALLOW_LONG_MAX_MODEL_LEN",
        busy_api_server=(
            "Add --api-server-count 4 or --stream-interval 10 to server_args. The second sends tokens in groups."
            " --tune tries both."
        ),
    )
    is_installed = True
    begins_mid_stream = True

    to_flags = staticmethod(options.to_flags)
    from_flags = staticmethod(options.from_flags)
    with_defaults = staticmethod(options.with_defaults)
    measures_memory = staticmethod(options.measures_memory)
    format_flags = staticmethod(options.format_flags)
    command = staticmethod(serving.command)
    logs_prompts = staticmethod(checks.logs_prompts)
    flags_for = staticmethod(tuning.flags_for)
    decides = staticmethod(tuning.decides)
    # No other engine has these yet.
    kv_connector = staticmethod(serving.kv_connector)
    team_clashes = staticmethod(checks.of_a_team)
    handover_clashes = staticmethod(transfer.clashes)
    handover_doubts = staticmethod(transfer.doubts)

    def image(self, version: str) -> str:
        return f"docker.io/vllm/vllm-openai:v{version}"

    def cpu_image(self, version: str) -> str:
        return f"docker.io/vllm/vllm-openai-cpu:v{version}"

    def refusal(self, settings: Settings, layout: Layout, device: str) -> str | None:
        given = settings.server_args
        return checks.unusable_value(given) or checks.beyond_layout(given, settings.env, layout.dp)

    def warnings(self, layout: Layout, device: str) -> Iterator[str]:
        if layout.dp > 1 and device == "cpu":
            yield "vLLM's CPU build cannot pass tokens between DP ranks, and dies at the first request. Remove dp."
