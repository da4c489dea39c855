# `make demo` and `make test` work on a fresh clone. CONTRIBUTING.md lists the rest.

VENV ?= .venv
EXTRAS ?= test
BIN := $(abspath $(VENV))/bin
SOURCES := pyproject.toml setup.py $(wildcard cython_ext/*.* cython_ext/*/*)
KERNEL_TESTS := tests/mce tests/training tests/test_tokenizer.py
PYTEST := $(BIN)/pytest --quiet --numprocesses 2 --dist loadfile --no-loadscope-reorder
# Builds a copy of the package into a folder, with the kernels compiled as the environment says.
BUILD_INTO = $(BIN)/python setup.py --quiet build --build-temp $(1)-objects --build-lib $(1)

.PHONY: demo install build build-checked test test-integration lint test-environments fuzz prerequisites java

demo: install java
	$(BIN)/cnfmce demo
	@echo "\nFor those commands, first: source $(VENV)/bin/activate"

install: $(VENV)/.installed

build:
	$(BIN)/python setup.py --quiet build_ext --inplace

test: $(VENV)/.installed-$(EXTRAS)
	$(PYTEST) --ignore tests/system

build-checked: $(VENV)/.installed-$(EXTRAS)
	CNFMCE_CHECKED=1 $(call BUILD_INTO,build/checked)

test-integration: build-checked java
	$(PYTEST) tests/system
	CNFMCE_CHECKED=1 PYTHONPATH=build/checked $(PYTEST) $(KERNEL_TESTS)

lint: $(VENV)/.installed-$(EXTRAS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-environments: $(VENV)/.installed-$(EXTRAS) java
	$(BIN)/pytest -m environments

# Needs GCC on Linux. Python itself is not instrumented, so the runtime is loaded first.
fuzz: $(VENV)/.installed-$(EXTRAS)
	CFLAGS="-fsanitize=address" LDFLAGS="-fsanitize=address" $(call BUILD_INTO,build/sanitized)
	LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
	ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc PYTHONPATH=build/sanitized \
	HYPOTHESIS_PROFILE=fuzz $(BIN)/pytest --quiet --capture=sys $(KERNEL_TESTS) tests/vocabulary

prerequisites:
	@sh scripts/prerequisites.sh $(VENV)

java:
	@sh scripts/prerequisites.sh $(VENV) java

$(VENV)/.installed: $(SOURCES) | prerequisites
	$(BIN)/python -m pip install --quiet --editable '.[rivals]'
	@touch $@

$(VENV)/.installed-%: $(SOURCES) | prerequisites
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@ $(VENV)/.installed
