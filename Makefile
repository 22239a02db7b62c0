PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-deepinv test-install lint

demo: $(VENV)/.installed
	$(BIN)/autoprior demo

test: $(VENV)/.installed-dev
	$(BIN)/pytest -q -n 2 --dist worksteal

test-install: $(VENV)/.installed-dev
	$(BIN)/pytest -q tests_apart/test_install.py

test-deepinv:
	$(PYTHON) -m venv $(VENV)-deepinv
	$(VENV)-deepinv/bin/pip install --quiet pytest -e '.[deepinv]'
	$(VENV)-deepinv/bin/pytest -q -W default tests_apart/test_deepinv.py

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e '.[dev]'
	touch $@ $(VENV)/.installed
