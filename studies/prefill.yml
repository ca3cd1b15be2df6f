---
# Is it cheaper to let H100s read the prompts and RTX 5090s write the answers, than to let either do both?
# It needs an H100 host and an RTX 5090 host, with a fast private network between them.
workload: {input_len: 4000, output_len: 500}
concurrency: [32, 96, 192] # four RTX 5090s hold about 200 such requests
server_args: {--attention-backend: FLASH_ATTN} # both sides must have the same

models:
  - Qwen/Qwen2.5-7B-Instruct

  - id: Qwen/Qwen2.5-7B-Instruct
    per_gpu:
      rtx5090:
        prefill: {gpu: h100, gpus: 2}
