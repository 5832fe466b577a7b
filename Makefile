PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PACKAGED := setup.py pyproject.toml README.md LICENSE structgen eval seqio_tasks t5x_configs
# PyTorch's wheels bring CUDA 13, whose libraries would collide with those of the `cuda` extra.
BENCH_GPU := $(shell nvidia-smi -L >/dev/null 2>&1 && echo '"jax[cuda13]"')
# XLA does not ship its description of an H100, so that card needs H100=FILE.
COMMA := ,
DEVICES ?= v5e-1,v5e-8$(if $(H100),$(COMMA)h100)
COMPILERS := $(if $(findstring v5e,$(DEVICES)),tpu-compiler) $(if $(findstring h100,$(DEVICES)),gpu-compiler)
# The compilers have their own environment, or every other command would look for their devices.
APART := $(VENV)/compilers
# PyPI lacks the parser's model, and conda-forge has it. Without a model, its tests skip.
PARSER_MODEL := $(if $(shell command -v micromamba),$(VENV)/.installed-parser-model)
# The test extra is installed uncompiled, so each process would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install quickstart test test-quick lint smoke manual bench bench-commands bench-compile

install: $(VENV)/.installed

quickstart: $(VENV)/.installed
	$(BIN)/structgen run quickstart

test: $(VENV)/.installed-test $(PARSER_MODEL)
	$(BIN)/pytest --numprocesses 2 --dist loadfile

test-quick: $(VENV)/.installed-test $(PARSER_MODEL)
	$(BIN)/pytest --numprocesses 2 --dist loadfile --quick

lint: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# As a user would install: from a wheel, with no constraints, away from the checkout. The
# experiment trains byte pairs and a GPT-2 and draws a report; `vocab` trains SentencePiece.
smoke:
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	mkdir "$$scratch/source"; cp -RP $(PACKAGED) "$$scratch/source"; \
	$(PYTHON) -m venv "$$scratch/venv"; cd "$$scratch"; \
	unset PYTHONPATH PIP_CONSTRAINT; export STRUCTGEN_CACHE=cache; \
	venv/bin/pip wheel --quiet --no-deps ./source; rm -r source; \
	venv/bin/pip install --quiet --no-compile structgen-*.whl; \
	venv/bin/structgen run structure --set scale=smoke --set kinds=nested \
	  --set evaluation.suites=perplexity; \
	venv/bin/structgen vocab runs/structure-smoke/corpus/babylm-all.txt --size 400 --out vocabulary

manual: $(VENV)/.installed-test $(PARSER_MODEL)
	$(if $(DATA),,$(error Give the data folder, as in: make manual DATA=DIR PAGES=docs/corpora.md))
	$(BIN)/python docs/examples.py "$(DATA)" $(PAGES)

bench: $(VENV)/.installed-bench
	$(if $(DATA),,$(error Give the data folder, as in: make bench DATA=DIR JSON=FILE))
	$(BIN)/python -m benchmarks.speed "$(DATA)" $(if $(JSON),--json "$(JSON)") $(if $(ROWS),--rows "$(ROWS)")

bench-commands: $(VENV)/.installed-test $(PARSER_MODEL)
	$(if $(DATA),,$(error Give the data folder, as in: make bench-commands DATA=DIR JSON=FILE))
	$(BIN)/python -m benchmarks.commands "$(DATA)" $(if $(JSON),--json "$(JSON)") \
	  $(if $(ROWS),--rows "$(ROWS)") $(if $(KEEP),--keep "$(KEEP)") $(if $(SEED),--seed "$(SEED)")

# Without a network, on which libtpu would look for a cloud metadata host.
bench-compile: $(COMPILERS:%=$(APART)/.installed-%)
	$(if $(H100),,@echo "Give H100=FILE to compile for that card too. See docs/speed.md." >&2)
	unshare --net --map-root-user $(APART)/bin/python -m benchmarks.compiled --devices "$(DEVICES)" \
	  $(if $(JSON),--json "$(JSON)") $(if $(ROWS),--rows "$(ROWS)") $(if $(H100),--h100 "$(H100)") $(OPTIONS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: setup.py constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

$(VENV)/.installed-bench: setup.py constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[bench]" $(BENCH_GPU)
	touch $@ $(VENV)/.installed

$(APART)/.installed-%: setup.py constraints.txt
	$(PYTHON) -m venv $(APART)
	$(APART)/bin/pip install --quiet --no-compile --constraint constraints.txt --editable ".[$*]"
	touch $@

$(VENV)/.installed-parser-model: | $(BIN)/python
	rm -rf $(VENV)/parser-model
	micromamba create --yes --quiet --no-deps --prefix "$(abspath $(VENV))/parser-model" \
	  --channel conda-forge spacy-model-en_core_web_sm=3.8.0
	echo "$(abspath $(VENV))/parser-model" \
	  > "$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')/parser-model.pth"
	touch $@

# Compiling every file of TensorFlow and PyTorch takes minutes, and the tests import few of them.
$(VENV)/.installed-test: setup.py constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable ".[test]"
	touch $@ $(VENV)/.installed
