"""vLLM's metric names, log lines and files, which a host gets with the request to serve."""

from ...protocol.serving import EngineProfile

PROFILE = EngineProfile(
    metrics={
        "vllm:prompt_tokens_total": "prompt_tokens",
        'vllm:prompt_tokens_by_source_total{source="local_compute"}': "computed_tokens",
        "vllm:e2e_request_latency_seconds_sum": "request_s",
        "vllm:generation_tokens_total": "generation_tokens",
        "vllm:request_success_total": "requests",
        "vllm:time_to_first_token_seconds_count": "first_tokens",
        "vllm:num_preemptions_total": "preemptions",
        "vllm:prefix_cache_queries_total": "prefix_queries",
        "vllm:prefix_cache_hits_total": "prefix_hits",
        "vllm:external_prefix_cache_queries_total": "external_queries",
        "vllm:external_prefix_cache_hits_total": "external_hits",
        "vllm:num_requests_running": "running",
        "vllm:num_requests_waiting": "waiting",
        'vllm:num_requests_waiting_by_reason{reason="deferred"}': "deferred",
        "vllm:kv_cache_usage_perc": "kv_usage",
        "vllm:spec_decode_num_draft_tokens_total": "draft_tokens",
        "vllm:spec_decode_num_accepted_tokens_total": "accepted_tokens",
        "vllm:nixl_bytes_transferred_count": "transfers",
        "vllm:nixl_bytes_transferred_sum": "transfer_bytes",
        "vllm:nixl_xfer_time_seconds_sum": "transfer_s",
    },
    cache_metric="vllm:cache_config_info",
    cache_label="kv_cache_size_tokens",
    log_decoration=r"(\(\w[\w:-]* pid=\d+\) ?|(ERROR|WARNING|INFO) [\d: -]+\[[^\]]*\] ?)+",
    # From vllm/utils/flashinfer.py and deep_gemm.py. Without the artifactory, TRTLLM attention is turned off.
    slow_kernels=(
        "(DeepGEMM|FlashInfer) kernels are disabled|precompiled kernels are missing"
        "|Failed to connect to NVIDIA artifactory|artifactory returned failed status"
    ),
    shared_memory_files=r"vllm_[\w.-]+\.mmap[.\d]*",
    without_peer_to_peer=["--disable-custom-all-reduce"],
    env_prefix="VLLM_",
    package="vllm",
    # From set_process_title. A single API server keeps the command line that started it.
    api_server_title=r"^\S*::APIServer",
    engine_core_title=r"^\S*::EngineCore",
    config_flag="--config",
)
