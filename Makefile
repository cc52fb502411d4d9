PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
SPARK := .venv/spark
PEERS := .venv/peers

.PHONY: install compiled demo ui test lint bench soak spark

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

# As pip does for an installed copy. Under PYTHONDONTWRITEBYTECODE each process would compile the package again.
compiled: install
	$(BIN)/python -m compileall -q dq_assets

demo: install
	DAGSTER_HOME="$(CURDIR)/dagster_home" $(BIN)/dq demo
	@echo "From this folder, with the demo's runs: make ui"

ui: install
	@$(BIN)/python -c "from dq_assets.examples.orders_story import default_project; default_project()"
	DAGSTER_HOME="$(CURDIR)/dagster_home" $(BIN)/dq ui --project data/demo

test: compiled
	$(BIN)/pytest -q --numprocesses 3 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(PEERS)/.installed: dq_assets_tests/benchmarks/peers.txt | $(INSTALLED)
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip install --quiet --requirement $<
	touch $@

bench: compiled $(PEERS)/.installed
	$(BIN)/python -m dq_assets_tests.benchmarks --peers $(PEERS)/bin/python $(ARGS)

soak: install
	$(BIN)/python -m dq_assets_tests.benchmarks.soak

$(SPARK)/.installed: | $(INSTALLED)
	$(PYTHON) -m venv $(SPARK)
	$(SPARK)/bin/python -m pip install --quiet "pyspark==4.3.0" pandas pyarrow
	touch $@

spark: install $(SPARK)/.installed
	$(BIN)/python -m dq_assets_tests.sparksql.compare $(SPARK)/bin/python
	$(BIN)/python -m dq_assets_tests.sparksql.stored_texts $(SPARK)/bin/python
