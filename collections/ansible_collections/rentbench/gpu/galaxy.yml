---
namespace: rentbench
name: gpu
version: 0.2.0
readme: README.md
authors:
  - The rentbench maintainers
description: Take rented GPU machines from an SSH login to the cost of a million tokens
license:
  - Apache-2.0
tags: [ai, cloud, infrastructure, linux, gpu, vllm, benchmark]
build_ignore:
  - .*
  - "*/__pycache__"
  - Makefile
  - ansible.cfg
  - benchmarks
  - collections
  - dist
  - molecule
  - pyproject.toml
  - requirements
  - results
  - runner
  - tests
