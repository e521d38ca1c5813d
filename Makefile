PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYRIGHT := build/pyright-1.1.414
LOWEST ?= build/lowest
LOWEST_TESTS ?= tests/runtime tests/bridge tests/explorer tests/hardware tests/test_workloads.py \
    tests/remote/test_frames.py tests/remote/test_passing_through.py

.PHONY: demo test test-long test-lowest test-wheel test-types test-arm lint bench asm-diff selftest-binaries

demo: $(VENV)/.installed
	$(BIN)/vc4rt demo

test: $(VENV)/.installed-dev
	$(BIN)/pytest -q -n auto

test-long: $(VENV)/.installed-dev
	$(BIN)/pytest -q -n auto -m long

# The runtime's tests, on the oldest release that pyproject.toml allows of each dependency.
test-lowest:
	$(PYTHON) -m venv $(LOWEST)
	$(LOWEST)/bin/python tools/lowest_versions.py > $(LOWEST)/constraints.txt
	$(LOWEST)/bin/pip install -q -c $(LOWEST)/constraints.txt -e '.[host-opencl]' \
	    anyio fastapi hatchling httpx hypothesis pytest pytest-asyncio pytest-trio pytest-xdist sniffio
	$(LOWEST)/bin/pytest -q -n auto $(LOWEST_TESTS)

test-wheel: $(VENV)/.installed-dev
	WHEEL_PYTHON=$(PYTHON) $(BIN)/pytest -q -m long 'tests/test_wheel.py::test_a_fresh_install[wheel]'

# The docs' samples, under mypy and Pyright.
test-types: $(VENV)/.installed-dev $(PYRIGHT)
	PATH="$(abspath $(PYRIGHT))/node_modules/.bin:$$PATH" $(BIN)/pytest -q -m long tests/test_types.py

# On Debian's 32-bit and 64-bit ARM Pythons, under qemu-user. They are kept in build/arm.
test-arm: $(VENV)/.installed-dev
	$(BIN)/pytest -q -n 2 --dist loadscope -m long tests/test_arm.py

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict

bench: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

asm-diff: $(VENV)/.installed
	$(BIN)/python -m tools.asm_diff $(REV) $(ARGS)

selftest-binaries: $(VENV)/.installed
	$(BIN)/python -m tools.selftest_binaries

build/pyright-%:
	npm install --silent --prefix $@ pyright@$*

$(VENV)/.installed: pyproject.toml
	$(PYTHON) tools/install.py --editable $(VENV)
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/pip install -q -e '.[dev]'
	touch $@

$(VENV)/.installed-bench: $(VENV)/.installed-dev
	$(BIN)/pip install -q -e '.[bench]'
	touch $@
