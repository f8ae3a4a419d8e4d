PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt
DEMO := programs/models/llama_tensor_parallel_2x4

.PHONY: demo test lint docs schema bench

demo: $(VENV)/.base
	$(BIN)/ttrt run $(DEMO).ttnn --inputs $(DEMO).inputs.safetensors \
		--expected $(DEMO).expected.safetensors --compare

test: $(VENV)/.test $(VENV)/.compile $(VENV)/.examples
	$(BIN)/pytest --numprocesses auto --maxprocesses 4

lint: $(VENV)/.lint $(VENV)/.compile
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.docs
	$(BIN)/mkdocs build --strict

schema:
	flatc -b --schema -o runtime/ttrt/formats/ttnn schema/binary.fbs schema/system_root.fbs

bench: $(VENV)/.compile $(VENV)/.examples $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ARGS)

$(VENV)/.base: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable .
	touch $@

$(addprefix $(VENV)/.,test lint docs compile examples bench): $(VENV)/.%: $(VENV)/.base
	$(INSTALL) --editable '.[$*]'
	touch $@
