"""Start real `vllm serve` commands as far as their engine's configuration. It runs in vLLM's own environment.

start_servers.py REQUEST ANSWER. The request has a `gpu` and `servers`; the answer has an error or null for each.
Only the questions to the GPU's driver are faked. The commands share one process, since importing vLLM takes long.
"""

import contextlib
import io
import json
import os
import sys
import tempfile
import traceback
from pathlib import Path
from types import SimpleNamespace
from unittest import mock


def fake_the_driver(gpu):
    import torch
    from vllm.third_party import pynvml

    def visible():
        listed = os.environ.get("CUDA_VISIBLE_DEVICES")
        return len(listed.split(",")) if listed else gpu["count"]

    torch.cuda._device_count_nvml = visible
    pynvml.nvmlInit = pynvml.nvmlShutdown = lambda: None
    pynvml.nvmlDeviceGetCount = lambda: gpu["count"]
    pynvml.nvmlDeviceGetHandleByIndex = lambda index: range(gpu["count"])[index]
    pynvml.nvmlDeviceGetName = lambda _: gpu["name"]
    pynvml.nvmlDeviceGetCudaComputeCapability = lambda _: tuple(gpu["capability"])
    pynvml.nvmlDeviceGetMemoryInfo = lambda _: SimpleNamespace(total=gpu["memory_mib"] << 20)


def configure(serve, parser, argv):
    """The steps of `vllm serve` up to the start of its engine, and then the engine's look-up of a connector."""
    from vllm.distributed.kv_transfer.kv_connector.factory import KVConnectorFactory
    from vllm.engine.arg_utils import AsyncEngineArgs
    from vllm.entrypoints.common.cli_args import validate_api_server_args
    from vllm.usage.usage_lib import UsageContext
    from vllm.v1.kv_offload.factory import OffloadingSpecFactory
    from vllm.v1.kv_offload.tiering.factory import SecondaryTierFactory

    sys.argv = [*argv, "--fail-on-environ-validation"]
    args = parser.parse_args()
    serve.validate(args)
    args.model = args.model_tag
    validate_api_server_args(args)
    config = AsyncEngineArgs.from_cli_args(args).create_engine_config(UsageContext.OPENAI_API_SERVER)
    if transfer := config.kv_transfer_config:
        KVConnectorFactory.get_connector_class(transfer)
        if transfer.kv_connector == "NixlConnector":
            return
        OffloadingSpecFactory.get_spec_cls(transfer.kv_connector_extra_config)
        for tier in transfer.kv_connector_extra_config.get("secondary_tiers", ()):
            SecondaryTierFactory.get_tier_class(tier)


def error_of(serve, parser, server):
    from vllm import envs

    if not Path(server["argv"][2]).exists():  # the link that the agent makes in a replica's folder
        Path(server["argv"][2]).symlink_to(server["path"])
    with mock.patch.dict(os.environ, server["env"]), contextlib.redirect_stderr(io.StringIO()) as printed:
        try:
            for name in server["env"].keys() & envs.environment_variables.keys():
                getattr(envs, name)  # which parses its value
            configure(serve, parser, server["argv"])
        except SystemExit:
            return printed.getvalue()[-1000:] or "It exited."
        except Exception:  # noqa: BLE001 The test shows it.
            return traceback.format_exc(limit=-3)
    return None


def main(request, answer):
    fake_the_driver(request["gpu"])
    os.chdir(tempfile.mkdtemp())
    from vllm import ModelRegistry
    from vllm.entrypoints.cli.serve import ServeSubcommand
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    configs = {Path(server["path"], "config.json") for server in request["servers"]}
    for name in {json.loads(path.read_text())["architectures"][0] for path in configs}:
        # vLLM would import the class in another process, for each replica's cache, and without the fakes.
        ModelRegistry.register_model(name, ModelRegistry.models[name].load_model_cls())
    serve, parser = ServeSubcommand(), FlexibleArgumentParser()
    serve.subparser_init(parser.add_subparsers(dest="subparser"))
    answer.write_text(json.dumps([error_of(serve, parser, server) for server in request["servers"]]))


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()), Path(sys.argv[2]))
