PYTHON ?= python3
VENV ?= .venv
RESULTS ?= $(wildcard results/*/)
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)
# Python images often set this, and every command would then compile rentbench again.
unexport PYTHONDONTWRITEBYTECODE
# uv does not read pip's variables.
ifdef PIP_INDEX_URL
export UV_DEFAULT_INDEX ?= $(PIP_INDEX_URL)
endif

.PHONY: setup demo report test test-slow test-cuda test-gpu lint lint-python lint-ansible pins docs

setup: $(VENV)/.runner

# A tiny model with random weights shows the whole path in minutes. Its figures say nothing about GPUs.
demo: setup
	$(BIN)/rentbench shortlist rentbench/tiny-2-layers --traffic studies/demo-log.csv --gpu cpu --set min_duration_s=8 --out results/demo.yml
	$(BIN)/rentbench run results/demo.yml -i inventory/local
	$(BIN)/rentbench export results/demo --out results/demo/deploy --force

report: setup
	$(BIN)/rentbench report $(RESULTS) $(ARGS)

# Three quick tests keep two cores busy, or four slow ones, which wait more. Those that share an engine form a group.
test: WORKERS ?= 3
test-slow: WORKERS ?= 4
TOGETHER = --numprocesses $(WORKERS) --dist loadgroup
test: lint $(VENV)/.system
	$(BIN)/pytest -m "not slow and not cuda" $(TOGETHER)

test-slow: $(VENV)/.dev $(VENV)/.system
	$(BIN)/pytest -m "slow and not alone" $(TOGETHER)
	$(BIN)/pytest -m alone tests/real

# The real CUDA build of vLLM. It needs about 10 GB of disk, and no GPU.
test-cuda: $(VENV)/.dev $(VENV)/.system
	$(BIN)/pytest -m cuda tests/cuda

# On a real GPU, with this computer's own Python and PyTorch. Only packages that it lacks are downloaded.
test-gpu: export PYTHONPATH := $(CURDIR):$(CURDIR)/runner:$(CURDIR)/.cache/gpu
test-gpu: PATH := $(subst $(BIN):,,$(PATH))
test-gpu:
	@for need in torch:torch httpx2:httpx2 psutil:psutil yaml:pyyaml prometheus_client:prometheus-client; do \
	  $(PYTHON) -c "import importlib.util as u; exit(not u.find_spec('$${need%:*}'))" || \
	  $(PYTHON) -m pip install --target .cache/gpu $${need#*:} || exit; done
	$(PYTHON) tests/gpu/check.py

lint: $(VENV)/.dev
	@$(MAKE) --no-print-directory --jobs 2 --output-sync lint-python lint-ansible

lint-python: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy -p rentbench -p playbooks -p requirements

lint-ansible: $(VENV)/.dev
	$(BIN)/ansible-lint --offline

docs: $(VENV)/.dev
	$(BIN)/python docs/variables.py > docs/variables.md

COMPILE := $(BIN)/uv pip compile --quiet --no-header --no-annotate --python-version 3.11
pins: $(VENV)/.dev
	$(COMPILE) --universal pyproject.toml --group dev -o requirements/dev.txt
	$(COMPILE) --universal pyproject.toml -c requirements/dev.txt -o requirements/runner.txt
	$(COMPILE) --group host -c requirements/dev.txt -o roles/runtime/files/requirements.txt
	$(COMPILE) --universal --group skypilot -o runner/rentbench/renting/skypilot.txt
	$(COMPILE) --group router -o roles/router/files/requirements.txt
	$(BIN)/python -m requirements.pins

# This needs neither pip nor python3-venv, which Debian's Python lacks.
$(VENV)/bin/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "rentbench needs Python 3.11 or later. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv --without-pip $(VENV)
	$(PYTHON) -m plugins.module_utils.index $(VENV)

$(VENV)/.runner $(VENV)/.dev: $(VENV)/.%: requirements/%.txt pyproject.toml | $(VENV)/bin/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(VENV) -r $< -e .
	@touch $@

# What the tests need from the distribution: a browser, a spreadsheet, and real hosts to provision, with their volumes.
SYSTEM_PACKAGES := bindfs chromium iproute2 libreoffice-calc-nogui mmdebstrap openssh-client rsync systemd-container
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
$(VENV)/.system: Makefile | $(VENV)/bin/uv
	dpkg -s $(SYSTEM_PACKAGES) >/dev/null 2>&1 || { $(SUDO) apt-get update -qq && \
	  $(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $(SYSTEM_PACKAGES); }
	command -v npm >/dev/null || $(SUDO) apt-get install -y -qq --no-install-recommends npm # RunPod's schema is there
	@touch $@
