PYTHON ?= python3
VENV ?= .venv
# On an accelerator: make demo EXTRA=cuda13 (or cuda12, or tpu).
EXTRA ?=
BIN = $(VENV)/bin
INSTALLED = $(VENV)/installed$(EXTRA)
DEV_INSTALLED = $(VENV)/dev-installed

.PHONY: demo test lint benchmark

demo: $(INSTALLED)
	$(BIN)/samosa run --config=digits

test: $(DEV_INSTALLED)
	$(BIN)/python -m pytest -q -n 2 --dist loadfile

lint: $(DEV_INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: $(DEV_INSTALLED)
	$(BIN)/python -m benchmarks

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -e '.$(if $(EXTRA),[$(EXTRA)])'
	touch $@

$(DEV_INSTALLED): $(INSTALLED) constraints.txt
	$(BIN)/python -m pip install -q -c constraints.txt -e '.[dev,tensorboard,tfds]'
	touch $@
