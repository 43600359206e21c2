PYTHON ?= python3
BIN := .venv/bin
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)

.PHONY: demo quick test lint docs device bytecode

demo: .venv/installed-preview,tiff device
	$(BIN)/clstream demo

quick: bytecode device
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile -m 'not slow'

test: bytecode device
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile -m 'not exhaustive'

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-docs
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

# Many tests start Python, which would compile the source each time if it may not write bytecode.
bytecode: .venv/installed-dev
	$(BIN)/python -m compileall -q src

# Brings a CPU runtime only if no OpenCL device works.
device:
	@$(BIN)/clstream devices >/dev/null 2>&1 || $(MAKE) --no-print-directory runtime-$(shell uname -sm | tr ' ' -)

runtime-Linux-x86_64:
	$(BIN)/pip install --quiet --editable '.[cpu]'

runtime-Linux-%:
	$(SUDO) apt-get update
	$(SUDO) apt-get install --yes pocl-opencl-icd

# macOS has a driver of its own, so there is nothing to bring. This shows what is wrong.
runtime-%:
	$(BIN)/clstream devices

.venv/installed-%: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@

.NOTPARALLEL:
