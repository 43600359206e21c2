PYTHON ?= python3
BIN := .venv/bin
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)

.PHONY: demo quick test lint docs device

demo: .venv/installed-preview,tiff device
	$(BIN)/clstream demo

quick: .venv/installed-dev device
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile -m 'not slow'

test: .venv/installed-dev device
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-docs
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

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
