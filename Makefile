PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := .venv/bin

.PHONY: demo test lint format docs

# Searches cells under a size limit, and pauses the poor ones. A second run resumes the first.
demo: .venv/demo
	$(BIN)/archsift search --space nasbench101 --train glyphs --limit "params <= 50k" \
		--steps 8 --budget $(or $(BUDGET),6) --out runs/demo
	$(BIN)/archsift export runs/demo
	$(BIN)/archsift report runs/demo

test: lint
	$(BIN)/pytest -n 2

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --num-workers 2
	$(BIN)/lint-imports

format: .venv/dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

docs: .venv/dev
	$(BIN)/python docs/make_api.py

.venv/demo: requirements-dev.txt pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet -c requirements-dev.txt -e ".[torch]"
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/dev: requirements-dev.txt pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet -r requirements-dev.txt -e .
	$(BIN)/python -m compileall -q src
	touch $@
