"""What rentbench would start on a GPU, through the real vLLM's parser and configuration classes."""

import json
from pathlib import Path

import pytest

from support import servers

pytestmark = pytest.mark.cuda


@pytest.fixture(scope="module")
def start(build):
    """Returns each server's error, or None."""
    for name, text in servers.model_files().items():
        (build.prefix / "configs" / name).parent.mkdir(parents=True, exist_ok=True)
        (build.prefix / "configs" / name).write_text(text)

    def run(gpu, commands):
        request, answer = build.prefix / "request.json", build.prefix / "answer.json"
        request.write_text(json.dumps({"gpu": servers.described(gpu), "servers": commands}))
        answer.unlink(missing_ok=True)
        build.python(Path(__file__).with_name("start_servers.py"), request, answer, VLLM_LOGGING_LEVEL="ERROR")
        return json.loads(answer.read_text())

    return run


def shipped(build, gpu):
    return servers.shipped(gpu, str(build.prefix), build.machine.host.base_port)


@pytest.mark.parametrize("gpu", servers.MACHINES)
def test_vllm_accepts_every_server_of_the_shipped_studies(build, start, gpu):
    commands = shipped(build, gpu)
    words = {word for command in commands for word in command["argv"]}
    assert {"--kv-transfer-config", "--disable-custom-all-reduce", "--kv-cache-dtype", "--data-parallel-size"} <= words
    assert "--enable-scale-out" in words and any("kv_producer" in word for word in words)
    assert gpu != "h100" or {"--nnodes", "--headless"} <= words
    tried = servers.tried(gpu, str(build.prefix), build.machine.host.base_port)
    added = " ".join(word for command in tried for word in command["argv"])
    assert all(part in added for part in ("--api-server-count", "--stream-interval", '"ngram"', "--kv-cache-dtype fp8"))
    assert gpu != "h200" or '"mtp"' in added
    commands += tried
    refused = [(command, error) for command, error in zip(commands, start(gpu, commands), strict=True) if error]
    assert not refused, f"{len(refused)} of {len(commands)} were refused. The first:\n{refused[0][0]}\n{refused[0][1]}"


def test_vllm_refuses_wrong_flags_values_and_variables(build, start):
    good = next(one for one in shipped(build, "b200") if "GLM-4.5" in one["argv"][2])

    def connector(name, **extra):
        config = {"kv_connector": name, "kv_role": "kv_both", "kv_connector_extra_config": extra}
        return ["--kv-transfer-config", json.dumps(config)]

    wrong = {
        "unrecognized arguments: --swap-space": (["--swap-space", "4"], {}),
        "input_value='fp7'": (["--kv-cache-dtype", "fp7"], {}),
        "prompt_lookup_min=6": (
            ["-sc", '{"method":"ngram","num_speculative_tokens":3,"prompt_lookup_min":6,"prompt_lookup_max":5}'],
            {},
        ),
        "stream_interval": (["--stream-interval", "0"], {}),
        "gpu_memory_utilization": (["--gpu-memory-utilization", "1.5"], {}),
        "must be divisible": (["-tp", "5", "-pp", "1"], {"CUDA_VISIBLE_DEVICES": "0,1,2,3,4"}),
        "available GPUs": (["-tp", "2", "-pp", "1"], {"CUDA_VISIBLE_DEVICES": "0"}),
        "must evenly divide": (["--nnodes", "3"], {}),
        "max_model_len": (["--max-model-len", "9999999"], {}),
        "NoSuchConnector": (connector("NoSuchConnector"), {}),
        "NoSuchSpec": (connector("OffloadingConnector", spec_name="NoSuchSpec"), {}),
        "Unknown vLLM environment variable detected: VLLM_NO_SUCH": ([], {"VLLM_NO_SUCH": "1"}),
        "soon": ([], {"VLLM_ENGINE_READY_TIMEOUT_S": "soon"}),
    }
    commands = [good | {"argv": good["argv"] + words, "env": good["env"] | env} for words, env in wrong.values()]
    *errors, accepted = start("b200", [*commands, good])
    assert {text: error for text, error in zip(wrong, errors, strict=True) if text not in (error or "")} == {}
    assert accepted is None


def test_the_cuda_build_finds_nixl_where_the_role_router_puts_it(build):
    script = "from vllm.distributed.nixl_utils import NixlWrapper as found; print(found and found.__module__)"
    (env,) = {one["env"]["PYTHONPATH"] for one in shipped(build, "b200") if "PYTHONPATH" in one["env"]}
    assert build.python(script, PYTHONPATH=env).split()[-1] == "nixl_cu13._api"
    assert build.python(script).split()[-1] == "None"
