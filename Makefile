PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-long test-wheel lint bench asm-diff

demo: $(VENV)/.installed
	$(BIN)/vc4rt demo

test: $(VENV)/.installed-dev
	$(BIN)/pytest -q -n auto

test-long: $(VENV)/.installed-dev
	$(BIN)/pytest -q -n auto -m long

test-wheel: $(VENV)/.installed-dev
	WHEEL_PYTHON=$(PYTHON) $(BIN)/pytest -q -m long 'tests/test_wheel.py::test_a_fresh_install[wheel]'

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict

bench: $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

asm-diff: $(VENV)/.installed
	$(BIN)/python -m tools.asm_diff $(REV) $(ARGS)

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/pip install -q -e '.[dev]'
	touch $@
