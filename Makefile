# Every target sets up .venv first, with the tested versions. PYTHON chooses the interpreter.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
WORKERS ?= auto

# Python 3.11 and later Pythons get different generations of scanpy, anndata and pandas.
ON_3_11 = $(shell $(BIN)/python -c 'import sys; print(sys.version_info < (3, 12))')
CONSTRAINTS = $(if $(filter True,$(ON_3_11)),constraints.txt,constraints-3.12.txt)
REQUIREMENTS := pyproject.toml $(wildcard constraints*.txt)

# Test workers already fill the cores; threads within them would only compete.
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1

.PHONY: demo test docs tutorials lint

demo: $(VENV)/.installed
	$(BIN)/clades demo

test: $(VENV)/.installed-dev
	$(ONE_THREAD) $(BIN)/pytest --numprocesses $(WORKERS) --dist loadfile

docs: $(VENV)/.installed-dev
	$(BIN)/sphinx-build -W --keep-going -b html docs docs/_build/html

tutorials: $(VENV)/.installed-dev
	$(BIN)/python docs/run_tutorials.py tutorials/*.ipynb

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: $(REQUIREMENTS) | $(BIN)/python
	$(BIN)/python -m pip install --constraint $(CONSTRAINTS) --editable .
	touch $@

$(VENV)/.installed-dev: $(REQUIREMENTS) | $(BIN)/python
	$(BIN)/python -m pip install --constraint $(CONSTRAINTS) --editable '.[test,docs]'
	touch $@ $(VENV)/.installed
