PYTHON ?= python3
DATA ?= ../shared/data
BIN := .venv/bin

.PHONY: run test lint bench soak models

run: .venv/.serving
	@$(BIN)/wardlight demo $(ARGS)

test: .venv/.test
	$(BIN)/pytest -n auto --dist loadfile $(ARGS)

lint: .venv/.test .venv/.lint .venv/.lightgbm .venv/.networks
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.test
	$(BIN)/python -m benchmarks $(ARGS)

models: .venv/.train
	$(BIN)/python -m benchmarks.models $(DATA) --ship

soak: .venv/.test
	$(BIN)/python -m benchmarks.soak $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
	"Wardlight needs Python 3.11 or later: install one, then run make PYTHON=python3.11")'
	@$(PYTHON) -m venv .venv >/dev/null || \
	{ echo "Python lacks its venv module: install it (on Debian, python3-venv)"; exit 1; }

.venv/.serving: pyproject.toml | $(BIN)/pip
	@echo "Installing Wardlight into .venv ..."
	@$(BIN)/pip install -q --disable-pip-version-check -e .
	@touch $@

.venv/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q --disable-pip-version-check -e '.[$*]'
	@touch $@
