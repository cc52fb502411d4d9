PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
SPARK := .venv/spark
PEERS := .venv/peers
SERVICES := .venv/services
SAIL := .venv/.sail
DBT := .venv/dbt
# A third process fills the time in which the others wait for a server or a child. The quick tests never wait.
PYTEST := $(BIN)/pytest -q --numprocesses 3 --dist worksteal

.PHONY: install compiled demo ui test test-slow test-services test-dbt lint bench soak spark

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
	$(PYTEST) --numprocesses auto --maxprocesses 4 -m "not slow"

test-slow: compiled
	$(PYTEST) -m slow

# Under root, PostgreSQL runs as nobody, who may be unable to enter this folder. So the programs then go elsewhere.
$(SERVICES)/.installed: | $(INSTALLED)
	@command -v micromamba >/dev/null || { echo "Install micromamba, which fetches MinIO and PostgreSQL."; exit 3; }
	rm -rf $(SERVICES)
	set -e; prefix="$(CURDIR)/$(SERVICES)"; \
	if [ "$$(id -u)" = 0 ]; then \
		shared=$$(mktemp -d /var/tmp/dq-services.XXXXXX); chmod 755 "$$shared"; \
		prefix="$$shared/programs"; ln -s "$$prefix" $(SERVICES); \
	fi; \
	micromamba create --yes --quiet --prefix "$$prefix" --override-channels --channel conda-forge minio-server postgresql
	touch $@

$(SAIL): $(INSTALLED)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt pysail
	touch $@

# The tests start each server on 127.0.0.1, and stop it. ALL=1 puts every test of behaviour to each engine and storage.
listed = $(if $(ALL),$(addprefix dq_assets_tests/,pipeline sources quarantine audit erasure maintenance rules),@dq_assets_tests/services/$(1).txt)
test-services: compiled $(SERVICES)/.installed $(SAIL)
	$(PYTEST) dq_assets_tests/services/test_*.py
	$(PYTEST) $(call listed,on_s3) --storage s3
	$(PYTEST) $(call listed,on_spark) --engine spark
	$(PYTEST) $(call listed,on_spark_and_s3) --engine spark --storage s3

# dagster-dbt brings sqlglot's compiled form, and with it an older sqlglot than the one that is pinned.
$(DBT)/.installed: pyproject.toml constraints.txt | $(INSTALLED)
	$(PYTHON) -m venv $(DBT)
	grep -v '^sqlglot' constraints.txt > $(DBT)/constraints.txt
	$(DBT)/bin/python -m pip install --quiet --constraint $(DBT)/constraints.txt --editable ".[s3]" dagster-dbt aiosmtpd hypothesis pytest pytest-xdist
	touch $@

test-dbt: compiled $(DBT)/.installed
	$(DBT)/bin/python -c "import sqlglot.parser as parser; assert not parser.__file__.endswith('.py'), 'Not compiled.'"
	$(DBT)/bin/pytest -q --numprocesses 2 -m "not slow" @dq_assets_tests/services/beside_dbt.txt

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(PEERS)/.installed: benchmarks/peers.txt | $(INSTALLED)
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip install --quiet --requirement $<
	touch $@

bench: compiled $(PEERS)/.installed $(SAIL)
	$(BIN)/python -m benchmarks --peers $(PEERS)/bin/python $(ARGS)

soak: install
	$(BIN)/python -m benchmarks.soak

$(SPARK)/.installed: | $(INSTALLED)
	$(PYTHON) -m venv $(SPARK)
	$(SPARK)/bin/python -m pip install --quiet "pyspark==4.3.0" pandas pyarrow
	touch $@

spark: install $(SPARK)/.installed
	$(BIN)/python -m dq_assets_tests.sql.compare --anew --python $(SPARK)/bin/python
	$(BIN)/python -m dq_assets_tests.sql.dataframes.compare --anew --python $(SPARK)/bin/python
	$(BIN)/python -m dq_assets_tests.sql.examples --python $(SPARK)/bin/python
	$(BIN)/python -m dq_assets_tests.sql.stored_texts $(SPARK)/bin/python
