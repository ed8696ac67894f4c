VENV ?= .venv
PYTHON ?= python3
export PATH := $(abspath $(VENV))/bin:$(PATH)
BIN := $(VENV)/bin

.PHONY: repro check test lint defaults results starter install machine

repro: machine install
	"$(BIN)/dvc" repro

check: machine lint
	"$(BIN)/python" -m pytest --numprocesses 2 --dist loadfile -m "not e2e and not slow"

test: machine install
	"$(BIN)/python" -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: install
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

# After a change to params.yaml that is to be shipped.
defaults: install
	"$(BIN)/python" -m pipeline.config.params

# Needs the corpora of `deadpan get`: see docs/results.md.
results: install
	"$(BIN)/python" -m scripts.results

# After a change to raw/written or to the preset `starter`.
starter: install
	"$(BIN)/python" -m scripts.starter

# Before gigabytes are downloaded.
machine:
	@command -v git >/dev/null || { echo "error: git is not installed, and DVC needs it. Install it." >&2; exit 1; }
	@$(if $(wildcard $(BIN)/python),"$(BIN)/python",$(PYTHON)) -m pipeline.runtime.supported_systems
	@$(if $(wildcard $(BIN)/python),"$(BIN)/python",$(PYTHON)) -m pipeline.runtime.opencv

install: $(VENV)/.installed

# `.unfinished` marks an environment that was begun here, and is built anew if its first install did not end.
$(VENV)/.installed: pyproject.toml constraints.txt
	if test -e "$(VENV)/.unfinished"; then rm -rf "$(VENV)"; fi
	test -e "$(VENV)" || { mkdir -p "$(VENV)" && touch "$(VENV)/.unfinished"; }
	"$(BIN)/python" -m pip --version >/dev/null 2>&1 || $(PYTHON) -m venv "$(VENV)"
	"$(BIN)/python" -m pip install --constraint constraints.txt --editable ".[dev]"
	rm -f "$(VENV)/.unfinished"
	touch "$@"
