# `make` builds the book and grades a synthetic class. `make test` runs the tests.
PYTHON ?= python3
VENV := .venv
# The locked versions. `make CONSTRAINTS=` installs the newest ones instead.
CONSTRAINTS ?= constraints.txt
BIN := $(CURDIR)/$(VENV)/bin
PYTEST := "$(BIN)/pytest" -n auto --maxprocesses 4 --dist loadfile
export PATH := $(BIN):$(PATH)

.PHONY: all install book pdf demo test test-quick coverage lint format lock clean

all: book demo
	@echo
	@echo "The book:   _build/html/index.html"
	@echo "The labs:   $(VENV)/bin/jupyter lab notebooks"
	@echo "Reports:    demo/results/LAB/report.html, with links to each student's feedback"

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml requirements.txt $(CONSTRAINTS)
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15) and "Python 3.15 or later is needed: try make PYTHON=python3.15")'
	"$(BIN)/python" -c 'import pip, sys; sys.exit(sys.version_info < (3, 15))' 2>/dev/null || $(PYTHON) -m venv --clear $(VENV)
	"$(BIN)/python" -m pip install --quiet $(addprefix --constraint ,$(CONSTRAINTS)) --editable ".[dev]"
	touch $@

book: install
	"$(BIN)/jupyter-book" build . --warningiserror --keep-going

pdf: book
	cd book && "$(BIN)/python" -m booktools.pdf ../_build/html

demo: install
	"$(BIN)/optlab" demo demo

test: book
	$(PYTEST)

test-quick: install
	$(PYTEST) -m "not slow and not integration"

coverage: book
	$(PYTEST) --cov --cov-report term --cov-report html:build/coverage

node_modules/.package-lock.json: package-lock.json
	npm ci --no-audit --no-fund

lint: install node_modules/.package-lock.json
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports" --no-logo
	npm run --silent lint

format: install node_modules/.package-lock.json
	"$(BIN)/ruff" check --fix-only .
	"$(BIN)/ruff" format .
	npm run --silent format

lock:
	"$(BIN)/uv" pip compile pyproject.toml --extra dev --universal --upgrade --quiet \
		--no-annotate --custom-compile-command "make lock" --output-file constraints.txt

clean:
	rm -rf _build build
