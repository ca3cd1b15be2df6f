"""The versions of the measuring method. A results folder keeps the one that it was begun with, and so its keys."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Method:
    number: int
    vllm_sizes_cache: bool = False  # where rentbench chooses the layout, the memory share is left to vLLM
    knows_batch_limit: bool = False  # vLLM's own default for --max-num-seqs is planned with, in place of 256
    plans_abbreviations: bool = False  # an abbreviated flag counts in the choice of layouts
    runs_waves_apart: bool = False  # each wave of conversations is a run of its own
    sizes_host_tier: bool = False  # a KV cache in host memory grows to hold the working set
    keys_written_size: bool = False  # kv_memory_gb has a key of its own where a study writes the default
    models_engine: bool = False  # layouts are chosen by `capacity` and `speed`, in place of `first_capacity`
    names_products: bool = False  # H100 PCIe, for one, is a type of its own and does not go by the name h100
    probes_load: bool = False  # load probes steer a search, in place of whole runs


FIRST = Method(1, keys_written_size=True)
CURRENT = Method(
    2,
    vllm_sizes_cache=True,
    knows_batch_limit=True,
    plans_abbreviations=True,
    runs_waves_apart=True,
    sizes_host_tier=True,
    models_engine=True,
    names_products=True,
    probes_load=True,
)
METHODS = {method.number: method for method in (FIRST, CURRENT)}
