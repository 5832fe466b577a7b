PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# PyTorch's wheels bring CUDA 13, whose libraries would collide with those of the `cuda` extra.
BENCH_GPU := $(shell nvidia-smi -L >/dev/null 2>&1 && echo '"jax[cuda13]"')

.PHONY: install quickstart test lint bench

install: $(VENV)/.installed

quickstart: $(VENV)/.installed
	$(BIN)/structgen run quickstart

test: $(VENV)/.installed-test
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.installed-bench
	$(if $(DATA),,$(error Give the data folder, as in: make bench DATA=DIR JSON=FILE))
	$(BIN)/python -m benchmarks.speed "$(DATA)" $(if $(JSON),--json "$(JSON)") $(if $(ROWS),--rows "$(ROWS)")

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: setup.py constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

$(VENV)/.installed-bench: setup.py constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[bench]" $(BENCH_GPU)
	touch $@ $(VENV)/.installed

$(VENV)/.installed-test: setup.py constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[test]"
	touch $@ $(VENV)/.installed
