PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# A file's tests share their fixtures, so each file stays in one process.
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --durations 15

# The tests start hundreds of interpreters, and without bytecode each compiles all that it imports.
unexport PYTHONDONTWRITEBYTECODE

INSTALL_TESTS ?= install
BENCHMARKS ?= convert_oxe convert_aloha encoders convert_versions route_memory convert_ros \
	convert_folders load load_training load_bucket load_pusht lerobot_reader readers kinematics \
	prepare in_place edit_lerobot edit_wide mirror_aloha render viewer score score_faults \
	score_pusht check tenfold tenfold_peers cluster scale

.PHONY: setup demo test test-install environments oracles lint format benchmark clean \
	docs reference refresh-docs screenshots

## Generate the tutorial's recordings and the reference's two small datasets, under build/demo.
demo: $(VENV)/.core
	rm -rf build/demo/raw
	$(BIN)/demoreel demo build/demo/raw
	$(BIN)/python examples/make_example.py build/demo/rlds
	$(BIN)/demoreel info build/demo/rlds
	$(BIN)/demoreel convert build/demo/rlds build/demo/lerobot --fps 10 --overwrite

## Make .venv, with the package and its development tools.
setup: $(VENV)/.dev

## The tests that need nothing but this package.
test: $(VENV)/.dev
	$(PYTEST) -m "not oracle and not install"

## Install the package into empty environments, on Python 3.10 and 3.13, and use it there.
test-install: $(VENV)/.dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 -m $(INSTALL_TESTS) tests/install

## Build the real tools' environments now, rather than at their first use.
environments: $(VENV)/.dev
	$(BIN)/python tests/oracles/environments.py

## The tests against the real tools, whose environments are built when absent.
oracles: $(VENV)/.dev
	$(PYTEST) -m oracle

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

## Build the manual into a searchable site. A broken link or anchor fails the build.
docs: $(VENV)/.dev
	rm -rf build/pages
	mkdir -p build/pages
	cp -R README.md CHANGELOG.md CONTRIBUTING.md LICENSE docs build/pages
	$(BIN)/mkdocs build
	@echo "To read it, run: $(PYTHON) -m http.server --bind 127.0.0.1 --directory build/site"

## Generate docs/cli.md and docs/api from the code.
reference: $(VENV)/.dev
	PYTHONPATH=tests $(BIN)/python -m manual.reference

## Do that, and write today's output into the tutorial and the guides.
refresh-docs: reference
	DEMOREEL_REFRESH_DOCS=1 $(BIN)/pytest --quiet tests/manual/test_tutorial.py

## Take the tutorial's pictures again, with Chromium.
screenshots: $(VENV)/.dev
	PYTHONPATH=tests $(BIN)/python -m manual.screenshots

benchmark: $(VENV)/.dev
	for name in $(BENCHMARKS); do $(BIN)/python benchmarks/$$name.py || exit; done

clean:
	rm -rf $(VENV) build

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable ".[dev]"
	touch $@ $(VENV)/.core
