VENV ?= .venv
PYTHON ?= python3
export PATH := $(abspath $(VENV))/bin:$(PATH)
BIN := $(VENV)/bin

.PHONY: repro test lint install

repro: install
	"$(BIN)/dvc" repro

test: install
	"$(BIN)/python" -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: install
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml constraints.txt
	test -x "$(BIN)/python" || $(PYTHON) -m venv "$(VENV)"
	"$(BIN)/python" -m pip install --constraint constraints.txt --editable ".[dev]"
	touch "$@"
