PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin

.PHONY: demo test lint

demo: $(VENV)/.installed
	"$(BIN)/securelearn-guard" demo

# Tests that need git-lfs, Chromium, act or actionlint are skipped, and listed, where that program is missing.
test: lint
	"$(BIN)/pytest" -n auto $(ARGS)

lint: $(VENV)/.test-installed
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"

$(VENV)/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14) and "Python 3.14 or later is needed; try PYTHON=python3.14")'
	$(PYTHON) -m venv $(VENV)
	"$(BIN)/python" -m pip install --quiet --constraint constraints.txt --editable .
	touch $@

$(VENV)/.test-installed: $(VENV)/.installed
	"$(BIN)/python" -m pip install --quiet --constraint constraints.txt --editable '.[test,dask,text,images]'
	touch $@
