PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo run test lint screenshots

demo: .venv/installed
	@$(BIN)/gputop --demo

run: .venv/installed
	@$(BIN)/gputop

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses=auto --maxprocesses=8

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

screenshots: .venv/installed-dev
	$(BIN)/python screenshots/make.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@ .venv/installed
