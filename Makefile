PYTHON ?= python3
VENV ?= .venv
# On an accelerator: make demo EXTRA=cuda13 (or cuda12, or tpu).
EXTRA ?=
BIN = $(VENV)/bin
INSTALLED = $(VENV)/installed$(EXTRA)
DEV_INSTALLED = $(VENV)/dev-installed

.PHONY: demo test lint benchmark pack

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

# For an offline machine: make pack FREEZE=freeze.txt ITS_PYTHON=3.12
pack: $(INSTALLED)
	$(BIN)/python -m launch.pack $(FREEZE) --python=$(ITS_PYTHON)

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -e '.$(if $(EXTRA),[$(EXTRA)])'
	touch $@

$(DEV_INSTALLED): $(INSTALLED) constraints.txt
	$(BIN)/python -m pip install -q -c constraints.txt -e '.[dev,tensorboard,tfds]'
	touch $@
