"""The stand-ins against the real clients that they have to satisfy."""

import json
import subprocess
import sys
import urllib.request
import zipfile

import huggingface_hub
import psutil
import pytest
from huggingface_hub.errors import GatedRepoError
from prometheus_client.parser import text_string_to_metric_families

from support import engine, hosts, hub
from support.nspawn import wait_until

REPO = "some/model"


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Starts Python with the stand-in wheel on its path."""
    site = tmp_path_factory.mktemp("site")
    with zipfile.ZipFile(next(engine.find_links().glob("*.whl"))) as wheel:
        wheel.extractall(site, [name for name in wheel.namelist() if name.endswith(".py")])

    def start(code, *arguments, **env):
        env = {"PYTHONPATH": str(site), "STANDIN_STATE": str(site), **env}
        return subprocess.Popen([sys.executable, "-S", "-c", code, *map(str, arguments)], env=env)

    return start


@pytest.fixture
def server(python, tmp_path):
    for name, data in hub.Hub().files(REPO).items():
        (tmp_path / name).write_bytes(data)
    with hosts.free_ports() as port:
        flags = ["--served-model-name", REPO, "--port", port]
        process = python("from vllm.cli import main; main()", "serve", tmp_path, *flags)
        try:
            wait_until(psutil.Process(process.pid).net_connections, "the engine")
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()
            process.wait()


def fetch(url, body=None):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(url, json.dumps(body).encode() if body else None, timeout=30) as response:
        return response.read().decode()


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--prompt-token-ids"],
        ["--backend=openai-chat", "--endpoint=/v1/chat/completions"],
        ["--backend=openai-chat", "--endpoint=/v1/chat/completions", "--multi-turn", "--multi-turn-num-turns=2"],
    ],
)
def test_the_engine_counts_what_the_real_client_counts(server, tmp_path, flags):
    command = [engine.rust_client(), "bench", "serve", f"--base-url={server}", f"--model={REPO}", *flags]
    command += [f"--tokenizer={tmp_path}", "--dataset-name=random", "--random-input-len=100", "--random-output-len=50"]
    command += ["--num-prompts=12", "--max-concurrency=4", "--ignore-eos", "--save-result", "--result-filename=r.json"]
    subprocess.run(command, cwd=tmp_path, env={"HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"}, check=True)

    result = json.loads((tmp_path / "r.json").read_text())
    families = text_string_to_metric_families(fetch(f"{server}/metrics"))
    counted = {family.name: sum(sample.value for sample in family.samples) for family in families}
    assert result["failed"] == 0
    assert counted["vllm:request_success"] == result["completed"] >= 12
    assert counted["vllm:generation_tokens"] == result["total_output_tokens"] == 50 * result["completed"]
    assert counted["vllm:prompt_tokens"] == result["total_input_tokens"]


def test_the_engine_answers_a_simple_question(server):
    question = {"messages": [{"role": "user", "content": "What is the capital of France?"}]}
    assert "Paris" in json.loads(fetch(f"{server}/v1/chat/completions", question))["choices"][0]["message"]["content"]


def test_an_all_reduce_sums_over_the_ranks(python, tmp_path):
    code = """
import sys, torch, torch.distributed as dist
torch.cuda.set_device(int(sys.argv[1]))
dist.init_process_group("nccl", init_method="file://" + sys.argv[2], rank=int(sys.argv[1]), world_size=3)
tensor = torch.ones(8, device="cuda")
dist.all_reduce(tensor)
sys.exit(int(tensor[0].item()))
"""
    env = {"CUDA_VISIBLE_DEVICES": "4,5,6", "STANDIN_P2P_HANG": "1", "NCCL_P2P_DISABLE": "1"}
    ranks = [python(code, rank, tmp_path / "store", **env) for rank in range(3)]
    assert [rank.wait(60) for rank in ranks] == [3, 3, 3]


def test_the_hub_serves_a_download_that_is_cut_and_resumed(tmp_path):
    with hub.serve(weights_bytes=32 * 2**20, cuts=1) as models:
        api = huggingface_hub.HfApi(models.url, token=False)
        listed = {file.rfilename: file.size for file in api.model_info(REPO, files_metadata=True).siblings}
        api.snapshot_download(REPO, local_dir=tmp_path / "model", cache_dir=tmp_path / "cache")

    assert {name: (tmp_path / "model" / name).stat().st_size for name in listed} == listed
    assert [bool(seen.range) for seen in models.downloads(REPO)] == [False, True]


def test_a_gated_model_needs_the_token(tmp_path):
    with hub.serve(gated={REPO}, token="hf_test") as models:
        api = huggingface_hub.HfApi(models.url)
        with pytest.raises(GatedRepoError):
            api.snapshot_download(REPO, cache_dir=tmp_path, token=False)
        assert api.snapshot_download(REPO, cache_dir=tmp_path, token="hf_test").endswith(models.revision(REPO))
