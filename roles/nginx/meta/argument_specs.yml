---
argument_specs:
  main:
    short_description: Put an NGINX of our own in front of the replicas. `tasks_from=install` only unpacks it.
    options:
      nginx_gpus:
        description: The GPUs to use. There are `gpus ÷ (tp × pp)` replicas.
        type: int
        required: true
      nginx_tp:
        description: Tensor parallelism.
        type: int
        default: 1
      nginx_pp:
        description: Pipeline parallelism.
        type: int
        default: 1
      nginx_port:
        description: The port to listen on, on loopback.
        type: int
        default: "{{ rentbench_port | default(18000) }}"
      nginx_workers:
        description: The number of worker processes. They share one count of connections.
        type: str
        default: auto
