# Each target sets up what it needs in a virtual environment. PYTHON must be 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
PYSTRUCT = $(VENV)/pystruct

.PHONY: demo test lint benchmark benchmark-structures

demo: $(VENV)/has-examples
	$(BIN)/python -m examples.demo

test: $(VENV)/has-test
	$(BIN)/python -m pytest -n 2 --dist loadfile

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# ALSO may name Pythons that have the library with another JAX, each of which gets its own columns.
benchmark: $(VENV)/has-benchmarks $(PYSTRUCT)/has-pystruct
	$(BIN)/python -m benchmarks.cpu --pystruct-python $(PYSTRUCT)/bin/python --also $(ALSO)

benchmark-structures: $(VENV)/has-benchmarks $(PYSTRUCT)/has-pystruct
	$(BIN)/python -m benchmarks.matching
	$(BIN)/python -m benchmarks.graph_cut
	for job in tree labels grid; do $(BIN)/python -m benchmarks.graph $$job --pystruct-python $(PYSTRUCT)/bin/python || exit; done

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: run make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@

# pystruct needs Python 3.6, which micromamba fetches.
$(PYSTRUCT)/has-pystruct: | $(BIN)/python
	micromamba create -y -p $(abspath $(PYSTRUCT)) -c conda-forge python=3.6 pip 'setuptools<58' numpy scipy 'scikit-learn<0.23' cvxopt
	$(PYSTRUCT)/bin/pip install pystruct==0.3.2
	touch $@
