# `make` runs the pipeline and `make test` the tests. Each sets up .venv first.
PYTHON ?= python3
VENV := .venv
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)
export DVC_NO_ANALYTICS := 1
# The full path, because some makes look commands up in the PATH that they started with.
BIN := $(VENV)/bin

.PHONY: all install test test-installed test-browser test-services test-sklearn test-versions test-docs lint

all: install
	$(BIN)/dvc repro
	@echo
	@$(BIN)/widedeep report
	@echo
	@echo "Next, after: source $(VENV)/bin/activate"
	@echo "  widedeep predict model data/raw/adult.test.gz | head   score a file"
	@echo "  dvc exp run -S model.dropout=0.2                       try another setting"
	@echo "  widedeep train -m sweep=default                        search for better ones"
	@echo "  widedeep ui                                            compare runs in MLflow"
	@echo "  widedeep promote                                       make this model the champion"
	@echo "  widedeep init DIR --data FILE --label COLUMN           start on your own data"

install: $(VENV)/.installed

# uv installs several times faster than pip. Without compiled bytecode, importing TensorFlow takes twice as long.
$(VENV)/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14) and "Python 3.11 to 3.13 is needed: make PYTHON=python3.11")'
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m compileall -q src
	touch $@

# The two workers have a core each, and OpenMP's idle threads would spin on the other's.
# They take the files in the order that tests/conftest.py gives.
test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

# All of scikit-learn's checks of the two estimators, and a grid search in several processes.
test-sklearn: install
	$(BIN)/pytest -m sklearn --numprocesses 2 tests/api

# Needs Chromium on the PATH, or in WIDEDEEP_CHROMIUM.
test-browser: install
	$(BIN)/pytest -m browser tests/workflows/sweeps/test_browser.py

# Installs the package into new environments, from a wheel and from a git URL, and runs the tutorial.
# Then installs only what scoring needs, and has MLflow serve a model in an environment of its own.
test-installed: install
	$(BIN)/pytest -m installed --numprocesses 2 tests/workflows/init/test_installed.py tests/tracking/test_travelling.py

# Runs `make` and a few commands in copies of this folder: on Python 3.13 with the pinned versions, and on 3.11 with the
# lowest that pyproject.toml allows. Scoring alone is tried on 3.11 and 3.14, and ARM's wheels are looked up.
# Needs python3.11, python3.13 and python3.14 on the PATH, or their paths in PYTHON_3_11, PYTHON_3_13 and PYTHON_3_14.
test-versions: install
	$(BIN)/pytest -m versions --numprocesses 2 --dist loadgroup tests/versions

# Runs the commands of the README and docs/, as the pages have them. Needs curl and jq.
test-docs: install
	$(BIN)/pytest -m docs --numprocesses 2 --dist worksteal tests/docs

# Needs PostgreSQL, SeaweedFS's weed, util-linux and iproute2. The tests start and stop the servers.
test-services: install
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraint constraints.txt --editable '.[team]'
	$(BIN)/pytest -m services --numprocesses 2 --dist loadfile tests/services tests/core/test_environment.py tests/tracking/test_ui.py tests/model/training/test_cluster.py tests/workflows/test_full_disk.py tests/workflows/test_databases.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Each peer has an environment of its own. TensorFlow 2.15 needs Python 3.11 or earlier.
PEERS := .widedeep/peers
.PHONY: bench estimator-fixtures

$(PEERS)/%/.installed: benchmarks/peers/%.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

bench: install $(foreach peer,estimator realmlp sasrec,$(PEERS)/$(peer)/.installed)
	$(BIN)/python -m benchmarks.speed --peers $(PEERS)

# Records the real Estimator's checkpoints, losses and predictions, which tests/workflows/estimator compares with.
estimator-fixtures: $(PEERS)/estimator/.installed
	$(PEERS)/estimator/bin/python tests/workflows/estimator/record_fixtures.py
