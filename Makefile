ENV := .conda
PYTHON := $(ENV)/bin/python
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))

.PHONY: env benchmark demo gpu test test-install lint lint-page

env: $(ENV)/.ready

$(ENV)/.ready: environment.yml pyproject.toml
	$(if $(CONDA),,$(error Install micromamba, mamba or conda first))
	tools/make_env.sh "$(CONDA)" "$(CURDIR)/$(ENV)"

benchmark: env
	"$(PYTHON)" -m pip install --quiet --group benchmarks
	"$(PYTHON)" -m benchmarks

gpu: env
	"$(PYTHON)" -m benchmarks --gpu --output output/gpu.json

demo: env
	"$(PYTHON)" tools/train_net.py --config-file configs/demo/eagle.yaml --resume

test: env
	"$(PYTHON)" -m pytest --numprocesses 2 --dist worksteal

test-install: env
	.ci/check-install "$(CURDIR)/$(PYTHON)"

lint: env
	"$(PYTHON)" -m ruff check .
	"$(PYTHON)" -m ruff format --check .
	"$(PYTHON)" -m mypy

lint-page:  # needs Node.js
	npx --yes @biomejs/biome@2 check --error-on-warnings
