"""What only a GPU host runs, checked against the source of the pinned official vLLM."""

import ast
import json
import re
import subprocess

import pytest

from rentbench.plugins.agent.host import logs
from rentbench.plugins.plugin_utils.capacity.options import EngineOptions
from rentbench.plugins.plugin_utils.config import catalogue
from rentbench.plugins.plugin_utils.config.settings import Settings
from rentbench.plugins.plugin_utils.engines import known
from rentbench.plugins.plugin_utils.engines.replicas import replicas
from rentbench.plugins.plugin_utils.engines.vllm import options, serving
from rentbench.plugins.plugin_utils.engines.vllm.profile import PROFILE
from rentbench.plugins.plugin_utils.scheduling.host_plan import HostPlan
from support import image
from support.project import BIN

VERSION = Settings().vllm_version


@pytest.fixture(scope="module")
def source():
    def unpack(folder):
        install = [BIN / "uv", "pip", "install", "--quiet", "--python", BIN / "python", "--no-deps", "--target", folder]
        subprocess.run([*install, f"vllm=={VERSION}"], check=True)

    return image.cached(f"official-{VERSION}", unpack) / "vllm"


def definition(path, name):
    return next(node for node in ast.walk(ast.parse(path.read_text())) if getattr(node, "name", None) == name)


def fields(node):
    return {item.target.id for item in node.body if isinstance(item, ast.AnnAssign)}


def registered(path):
    calls = (node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Call))
    return {
        call.args[0].value
        for call in calls
        if getattr(call.func, "attr", "").startswith("register_") and isinstance(call.args[0], ast.Constant)
    }


def keys_read(*paths):
    return {key for path in paths for key in re.findall(r'extra_config\.get\(\s*"(\w+)"', path.read_text())}


@pytest.mark.parametrize("kind", ["host", "folder"])
def test_the_connector_settings_are_vllms(source, kind):
    config = json.loads(serving.kv_connector(kind, "cuda", "/store", 16)[1])
    extra, offload = config["kv_connector_extra_config"], source / "v1/kv_offload"
    assert config.keys() <= fields(definition(source / "config/kv_transfer.py", "KVTransferConfig"))
    assert f'"{config["kv_role"]}"' in (source / "config/kv_transfer.py").read_text()
    assert config["kv_connector"] in registered(source / "distributed/kv_transfer/kv_connector/factory.py")
    assert extra.keys() <= keys_read(offload / "factory.py", offload / "cpu/spec.py", offload / "tiering/spec.py")
    if kind == "folder":
        (tier,) = extra["secondary_tiers"]
        assert extra["spec_name"] in registered(offload / "factory.py")
        assert tier.pop("type") in registered(offload / "tiering/factory.py")
        manager = definition(offload / "tiering/fs/manager.py", "FileSystemTierManager")
        assert tier.keys() <= {
            argument.arg for argument in next(n for n in manager.body if getattr(n, "name", "") == "__init__").args.args
        }


def test_every_flag_and_variable_of_the_shipped_studies_is_vllms(source):
    probe = {"prefix": "/p", "cpus": [0], "cpu_quota": None, "max_processes": None}
    (replica,) = replicas(
        probe, known.DEFAULT, device="cpu", gpus=1, tp=1, pp=1, port=1, model="", path="", args=[], env={}
    )
    used = {word for word in replica.argv if word.startswith("--")}
    used |= {"--kv-transfer-config", *PROFILE.without_peer_to_peer}
    for study, gpu in (("datacenter", "b200"), ("consumer", "rtx4090"), ("kv-cache", "rtx5090"), ("current", "h100")):
        sweep = HostPlan.of(
            "box", {"group_names": [gpu], "rentbench_study": study}, lambda model, _: catalogue.model_shape(model)
        )
        used |= {flag for cell in sweep.cells for flag in cell.job.server.args}

    engine_flags = set(re.findall(r'"(--[a-z-]+)"', (source / "engine/arg_utils.py").read_text()))
    front_end = next(
        path for path in source.glob("entrypoints/**/cli_args.py") if "class FrontendArgs" in path.read_text()
    )
    front_end_flags = {"--" + name.replace("_", "-") for name in fields(definition(front_end, "FrontendArgs"))}
    assert used - engine_flags - front_end_flags == set()
    variables = (source / "envs.py").read_text()
    assert [name for name in replica.env if name.startswith("VLLM_") and f'"{name}"' not in variables] == []


def test_vllms_warnings_of_slower_kernels_are_recognised(source):
    trees = (ast.parse((source / f"utils/{name}.py").read_text()) for name in ("flashinfer", "deep_gemm"))
    calls = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Call))
    warnings = [call.args[0].value for call in calls if getattr(call.func, "attr", "").startswith("warning")]
    telling = [text for text in warnings if re.search("artifactory|kernels", text)]
    assert len(telling) >= 6
    assert logs.slow_kernels(telling, PROFILE) == telling


def test_the_counters_of_kv_transfers_are_vllms(source):
    text = (source / "distributed/kv_transfer/kv_connector/v1/nixl/stats.py").read_text()
    histograms = re.findall(r'_histogram_cls\(\s*name="([\w:]+)"', text)
    ours = {name for name, meaning in PROFILE.metrics.items() if meaning.startswith("transfer")}
    assert len(ours) == 3
    assert ours <= {f"{name}_{part}" for name in histograms for part in ("sum", "count")}


def test_vllm_advises_the_flag_that_a_prefill_on_another_host_gets_and_refuses_it_where_we_leave_it_out(source):
    rule = ast.unparse(definition(source / "config/vllm.py", "_resolve_extensible_kv_cache"))
    (flag,) = options.to_flags(EngineOptions(measures_memory=True), {})
    assert f"If transfers only cross hosts, pass {flag}." in rule
    settings = set(re.findall(r"elif (?:cache_config|self\.parallel_config)\.(\w+)", rule))
    assert len(settings) == 3
    for name in settings:
        stated = {f"--{name.replace('_', '-')}": []}
        assert flag not in options.to_flags(EngineOptions(measures_memory=True), stated)
