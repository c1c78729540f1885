PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet -c constraints.txt

.PHONY: demo test lint install

demo: .venv/.installed
	$(BIN)/tsgraft train

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

install: .venv/.installed

# momentfm and granite-tsfm pin old versions of torch, numpy and transformers, but run on ours.
.venv/.installed: pyproject.toml constraints.txt
	test -d .venv || $(PYTHON) -m venv .venv
	$(PIP) -e ".[sweeps,dashboards]"
	$(PIP) --no-deps momentfm
	touch $@

.venv/.installed-dev: .venv/.installed
	$(PIP) -e ".[dev]"
	$(PIP) --no-deps granite-tsfm
	touch $@
