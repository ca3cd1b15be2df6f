"""Every server that the shipped studies would start on a type of GPU, and the files of their models."""

import itertools
import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from rentbench.control import inventory
from rentbench.plugins.agent.host import tiny_model
from rentbench.plugins.agent.serving import all_reduce
from rentbench.plugins.plugin_utils.config import catalogue
from rentbench.plugins.plugin_utils.config.variable_names import OTHERS
from rentbench.plugins.plugin_utils.engines import known
from rentbench.plugins.plugin_utils.engines.replicas import replicas
from rentbench.plugins.plugin_utils.engines.vllm import serving
from rentbench.plugins.plugin_utils.planning import setting_choice
from rentbench.plugins.plugin_utils.planning.job import Job
from rentbench.plugins.plugin_utils.planning.plan import PlannedCell
from rentbench.plugins.plugin_utils.records.tried import SETTINGS
from rentbench.plugins.plugin_utils.scheduling import orders
from rentbench.plugins.plugin_utils.scheduling.host_plan import HostPlan
from rentbench.plugins.plugin_utils.scheduling.next_step import Measure

from . import hardware, probes
from .project import ROOT

# With each one's CUDA compute capability.
MACHINES = {
    "b200": (hardware.HGX_B200, (10, 0)),
    "h100": (hardware.HGX_H100, (9, 0)),
    "h200": (hardware.HGX_H200, (9, 0)),
    "pro6000": (hardware.PRO_6000, (12, 0)),
    "rtx4090": (hardware.RTX_4090, (8, 9)),
    "rtx5090": (hardware.RTX_5090, (12, 0)),
    "a10080gb": (hardware.Machine("NVIDIA A100-SXM4-80GB", "20b2", 8, 81920, 400.0, "pci"), (8, 0)),
    "b300": (hardware.Machine("NVIDIA B300 SXM6 AC", "3182", 8, 275040, 1100.0, "connectx", True), (10, 3)),
}


def described(gpu: str) -> dict[str, Any]:
    """As tests/cuda/start_servers.py fakes it."""
    machine, capability = MACHINES[gpu]
    return {"name": machine.name, "count": machine.count, "memory_mib": machine.memory_mib, "capability": capability}


def replicas_of(job: orders.JobOrder, probe: dict[str, Any], port: int) -> list[Any]:
    """As playbooks/tasks/serve.yml hands a job to the roles kv_store and replicas."""
    prefix = probe["prefix"]
    connector = serving.kv_connector(job.kv.cache, job.device, f"{prefix}/kv-store/store", job.kv.memory_gb)
    return replicas(
        probe,
        known.ENGINES[job.engine],
        device=job.device,
        **{name: getattr(job.layout, name) for name in ("gpus", "tp", "pp", "dp", "nodes")},
        port=port,
        model=job.model.id,
        path=f"{prefix}/configs/{job.model.id}",
        args=job.server_args + connector,
        env=job.env,
        team=job.team or None,
        prefill=job.prefill or None,
        in_image=bool(job.image),
    )


def _of_step(step: Measure, plans: Mapping[str, HostPlan], prefix: str, **kinds: hardware.Machine) -> list[list[Any]]:
    """The replicas of each host that serves it, the head's first."""
    helpers, hosts = step.cell.helpers, {}
    for number, host in enumerate([step.job.machine.host, *(helpers.hosts[: helpers.count] if helpers else ())], 1):
        machine = plans[host].machine
        probe = probes.sound(kinds.get(host) or MACHINES[machine.gpu][0], prefix=prefix)
        hosts[host] = machine, probes.at(probe, f"10.0.0.{number}/24")
    order = orders.measuring(step, [], [], "")
    return [
        replicas_of(
            orders.for_member(order, step, hosts, host) if helpers else order, probe, machine.variables.port or 18000
        )
        for host, (machine, probe) in hosts.items()
    ]


def of_team(plans: Mapping[str, HostPlan], number: int, prefix: str, **kinds: hardware.Machine) -> list[list[Any]]:
    """For a cell of the first host."""
    cell = next(iter(plans.values())).cells[number]
    return _of_step(Measure(cell.job, cell), plans, prefix, **kinds)


def shipped(gpu: str, prefix: str, port: int, engine: str = "vllm") -> list[dict[str, Any]]:
    """The `argv`, `env` and model's `path` of each, once, for every study with and without --tune.

    A twin of the host, an H100 and an RTX 5090 are there to form teams. So is a prefill on the same machine.
    """
    kinds, found = {"box": gpu, "twin": gpu, "other-h100": "h100", "other-rtx5090": "rtx5090"}, {}
    studies = [(study, []) for study in sorted(ROOT.glob("studies/*.yml"))]
    studies.append((ROOT / "studies/prefill.yml", ["prefill={gpus: 4, tp: 2}", "routing=cache-aware"]))
    for (study, settings), tune in itertools.product(studies, (False, True)):
        flags = inventory.Overrides.parse(str(study), ROOT / "results/never-written", tune=tune, settings=settings)
        every = {
            host: {"group_names": [kind], "rentbench_port": port} | flags.variables for host, kind in kinds.items()
        }
        plans = {host: HostPlan.of(host, variables | {OTHERS: every}) for host, variables in every.items()}
        own = plans["box"].probed(probes.sound(MACHINES[gpu][0], prefix=prefix))
        steps = (Measure(job, cell) for cell in (*own.cells, *own.assisted) if cell.fits for job in cell.jobs)
        steps = (step for step in steps if step.job.engine.name == engine)
        for step in steps:
            hosts = [step.job.machine, *step.job.mates]
            on_this_type = (
                one
                for host, some in zip(hosts, _of_step(step, plans, prefix), strict=False)
                if host.gpu == gpu
                for one in some
            )
            for replica in on_this_type:
                for mode in all_reduce.MODES.values() if len(replica.gpus) > 1 else [all_reduce.MODES["usual"]]:
                    started = mode.applied(replica, step.job.engine.profile)
                    server = {"argv": started.argv, "env": started.env, "path": f"{prefix}/configs/{step.job.model.id}"}
                    found[json.dumps(server)] = server
    return list(found.values())


def tried(gpu: str, prefix: str, port: int) -> list[dict[str, Any]]:
    """The same for the settings that --tune may add, with one replica of each host, and each model's layout once."""
    found, hosts = {}, ("box", "twin")
    for study in sorted(ROOT.glob("studies/*.yml")):
        flags = inventory.Overrides.parse(str(study), ROOT / "results/never-written", tune=True)
        every = {host: {"group_names": [gpu], "rentbench_port": port} | flags.variables for host in hosts}
        plans = {host: HostPlan.of(host, variables | {OTHERS: every}) for host, variables in every.items()}
        cells = plans["box"].probed(probes.sound(MACHINES[gpu][0], prefix=prefix)).cells
        for cell in cells:
            for job in _with_settings(cell) if cell.fits else ():
                replica = replace(job.layout, gpus=job.layout.size)
                kind = job.model.id, replica, job.settings.kv_cache, job.setup.tried.settings
                found.setdefault(kind, (job, cell, plans))
    return [
        {"argv": first.argv, "env": first.env, "path": f"{prefix}/configs/{job.model.id}"}
        for job, cell, plans in found.values()
        for first, *_ in _of_step(Measure(job, cell), plans, prefix)
    ]


def _with_settings(cell: PlannedCell) -> Iterator[Job]:
    """Each layout with each setting that it can take on real text, alone and together with all that go with it."""
    for layout in filter(setting_choice.is_tuned, cell.jobs):
        stacked = layout
        for setting in SETTINGS:
            has_layers = setting != "draft-layers" or (layout.shape and layout.shape.weights.draft_layers)
            if has_layers and layout.server.flags_for(setting):
                yield layout.with_setting(setting)
                stacked = stacked.with_setting(setting) if stacked.server.flags_for(setting) else stacked
        if stacked is not layout:
            yield stacked


_AWQ = {"quant_method": "awq", "bits": 4, "group_size": 128, "version": "gemm", "zero_point": True}
_GLM = {"architectures": ["Glm4MoeForCausalLM"], "model_type": "glm4_moe", "first_k_dense_replace": 1}
_QWEN_MOE = {"architectures": ["Qwen3MoeForCausalLM"], "model_type": "qwen3_moe", "quantization_config": _AWQ}


def _compressed(form: str, **group: Any) -> dict[str, Any]:
    groups = {"group_0": {"targets": ["Linear"], **group}}
    return {"quantization_config": {"quant_method": "compressed-tensors", "format": form, "config_groups": groups}}


_INT4 = {"type": "int", "num_bits": 4, "strategy": "group", "group_size": 32, "symmetric": True}
_FP8 = {"type": "float", "num_bits": 8, "symmetric": True}
_FP8_BLOCKS = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128]}
_QWEN_HYBRID = {"architectures": ["Qwen3_5ForConditionalGeneration"], "model_type": "qwen3_5"} | {
    "text_config": {"num_hidden_layers": 64, "num_attention_heads": 24, "num_key_value_heads": 4, "hidden_size": 5120}
    | {"linear_num_value_heads": 48, "max_position_embeddings": 262144, "mtp_num_hidden_layers": 1}
}
_MINIMAX = {"architectures": ["MiniMaxM2ForCausalLM"], "model_type": "minimax_m2", "hidden_size": 3072}
_NVFP4 = {"quant_method": "modelopt", "quant_algo": "NVFP4", "kv_cache_scheme": _FP8 | {"dynamic": False}}
_MIXED_FP4 = _NVFP4 | {"quant_algo": "MIXED_PRECISION"}
_MIXED_FP4["quantized_layers"] = {"lm_head": {"quant_algo": "W4A16_NVFP4", "group_size": 16}}
# What the catalogue does not hold. These are written from memory of each family, and not copied from the Hub.
_FAMILIES = {
    "cpatonn/GLM-4.5-Air-AWQ-4bit": _GLM | _compressed("pack-quantized", weights=_INT4) | {"hidden_size": 4096},
    "zai-org/GLM-4.6-FP8": _GLM
    | _compressed(
        "float-quantized",
        weights=_FP8 | {"strategy": "channel"},
        input_activations=_FP8 | {"strategy": "token", "dynamic": True},
    )
    | {"hidden_size": 5120},
    "QuantTrio/Qwen3-Coder-480B-A35B-Instruct-AWQ": _QWEN_MOE | {"hidden_size": 6144, "torch_dtype": "float16"},
    "QuantTrio/Qwen3-Coder-30B-A3B-Instruct-AWQ": _QWEN_MOE | {"hidden_size": 2048, "torch_dtype": "float16"},
    "ibnzterrell/Meta-Llama-3.3-70B-Instruct-AWQ-INT4": {"quantization_config": _AWQ, "torch_dtype": "float16"},
    "Qwen/Qwen2.5-7B-Instruct": {"architectures": ["Qwen2ForCausalLM"], "model_type": "qwen2"},
    "deepseek-ai/DeepSeek-R1": {"architectures": ["DeepseekV3ForCausalLM"], "model_type": "deepseek_v3"}
    | {"hidden_size": 7168, "num_key_value_heads": 128, "head_dim": 64, "first_k_dense_replace": 3}
    | {"kv_lora_rank": 512, "q_lora_rank": 1536, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128}
    | {"quantization_config": _FP8_BLOCKS},
    "Qwen/Qwen3.6-27B-FP8": _QWEN_HYBRID | {"quantization_config": _FP8_BLOCKS},
    "nvidia/Qwen3.6-27B-NVFP4": _QWEN_HYBRID | {"quantization_config": _MIXED_FP4},
    "openai/gpt-oss-120b": {"architectures": ["GptOssForCausalLM"], "model_type": "gpt_oss", "hidden_size": 2880}
    | {"num_hidden_layers": 36, "quantization_config": {"quant_method": "mxfp4"}},
    "MiniMaxAI/MiniMax-M2.7": _MINIMAX | {"quantization_config": _FP8_BLOCKS},
    "nvidia/MiniMax-M2.7-NVFP4": _MINIMAX | {"quantization_config": _NVFP4},
}


def model_files() -> dict[str, str]:
    """For each model of the catalogue, all but its weights, by path."""
    texts = {}
    for model, shape in catalogue.models().items():
        files = tiny_model.files(shape.layers, shape.heads, shape.head_dim, shape.context or 131072)
        if not shape.generated:
            config = {"num_key_value_heads": shape.kv_heads, "head_dim": shape.head_dim, "torch_dtype": "bfloat16"}
            if shape.experts:
                count = "n_routed_experts" if "Qwen" not in model else "num_experts"
                config |= {count: shape.experts, "moe_intermediate_size": shape.expert_width, "num_experts_per_tok": 8}
            if shape.weights.draft_layers:
                config["num_nextn_predict_layers"] = shape.weights.draft_layers
            files["config.json"] |= config | _FAMILIES[model]
        texts |= {f"{model}/{name}": json.dumps(content) for name, content in files.items()}
    return texts
