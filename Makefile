ENV := .conda
PYTHON := $(ENV)/bin/python
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
# `make env BUILD=cpu` takes the CPU build on a machine that has a GPU.
BUILD ?= $(if $(shell nvidia-smi -L 2>/dev/null | grep '^GPU'),cuda,cpu)
# Detectron2's CUDA builds exist for only some versions of torch, so that one is not pinned.
TORCH_cpu := pytorch=2.10=cpu*
TORCH_cuda := pytorch >=2.10 cuda*

.PHONY: env benchmark demo test test-install lint

env: $(ENV)/.ready

$(ENV)/.ready: environment.yml
	$(if $(CONDA),,$(error Install micromamba, mamba or conda first))
	mkdir -p build
	sed 's/^  - detectron2=0.6$$/&=$(BUILD)*/; s/^  - pytorch=2.10$$/  - $(TORCH_$(BUILD))/' environment.yml > build/environment.yml
	rm -rf "$(ENV)"
	"$(CONDA)" env create --yes --quiet --prefix "$(CURDIR)/$(ENV)" --file build/environment.yml
	"$(PYTHON)" -m pip install --quiet --no-deps --no-build-isolation --editable .
	touch "$@"

benchmark: env
	"$(PYTHON)" -m benchmarks

demo: env
	"$(PYTHON)" tools/train_net.py --config-file configs/demo/eagle.yaml --resume

test: env
	"$(PYTHON)" -m pytest --numprocesses 2

test-install: env
	.ci/check-install "$(CURDIR)/$(PYTHON)"

lint: env
	"$(PYTHON)" -m ruff check .
	"$(PYTHON)" -m ruff format --check .
	"$(PYTHON)" -m mypy
