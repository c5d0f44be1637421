# `make help` lists the targets. Each one sets up the environment that it needs.

VENV ?= .venv
# The packages that `make benchmark` compares with need NumPy 2, which Aesara refuses, so they live apart.
PEERS ?= .venv-peers
# The newest Python for which every dependency has a wheel (.python-version), and the same for aarch64.
NEWEST ?= .venv-newest
ARM ?= .venv-arm
DEVICE ?= cpu
# For an older driver or card, GPU=gpu-cuda12.
GPU ?= gpu
# The interpreter that makes the environment. By default a supported one is looked for.
PYTHON ?=
# More options for the study, such as ARGS="--set state=16".
ARGS ?=

BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c requirements.txt
STUDY := $(BIN)/python -m theano_sysid.reproduce
FULL := --out results --data data --jobs scratch/jobs --device $(DEVICE) $(ARGS)
DEV_EXTRAS := dev,cluster,control
ifeq ($(shell uname -s),Linux)
DEV_EXTRAS := $(DEV_EXTRAS),gpu
endif

KERNEL_TESTS := tests/compiler --ignore tests/compiler/test_cuda.py

BASE := $(VENV)/.installed
DEV := $(VENV)/.installed-dev
RUN := $(BASE) $(if $(filter cuda,$(DEVICE)),$(VENV)/.installed-$(GPU)) \
	$(if $(findstring --scheduler,$(ARGS)),$(VENV)/.installed-cluster)

.PHONY: help reproduce figures data quick extras control inspect benchmark accuracy gpu-check \
	test test-newest test-arm lint clean

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-13s%s\n", $$1, $$2 }' $(MAKEFILE_LIST)

reproduce: $(RUN) ## Run the paper's study into results/ (DEVICE=cuda for a GPU)
	$(STUDY) $(FULL)

figures: $(BASE) ## Redraw the tables, figures and report from results/*.h5
	$(STUDY) figures --out results

data: $(BASE) ## Simulate the records into data/
	$(STUDY) data $(FULL)

quick: $(RUN) ## Run the whole pipeline, small, into scratch/quick/
	$(STUDY) --quick --out scratch/quick --device $(DEVICE) $(ARGS)

extras: $(RUN) ## Add the work beyond the paper to results/
	$(STUDY) extras $(FULL)

control: $(RUN) ## Learn the cart-pole and swing it up, into results/
	$(STUDY) control $(FULL)

inspect: $(BASE) ## Print what an HDF5 file holds (FILE=results/mdof_msd.h5 NAME=rnn/total_loss)
	@$(STUDY) inspect "$(or $(FILE),results/linear_msd.h5)" $(if $(findstring command,$(origin NAME)),"$(NAME)")

benchmark: $(BASE) $(PEERS)/.installed ## Time us and our peers on one core (ARGS="--only linear")
	PEERS=$(PEERS) $(BIN)/python -m benchmarks.speed $(ARGS)

accuracy: $(BASE) $(if $(findstring --no-peers,$(ARGS)),,$(PEERS)/.installed) ## Score us and our peers on measured data (DATA=DIR)
	@PEERS=$(PEERS) $(BIN)/python -m benchmarks.accuracy "$(or $(DATA),data)" $(ARGS)

gpu-check: ## Check and time the CUDA kernels; installs nothing (PYTHON=, JAX_PYTHON=)
	$(or $(PYTHON),$(wildcard $(BIN)/python),python3) -m benchmarks.gpu_check \
		$(if $(JAX_PYTHON),--jax-python $(JAX_PYTHON)) $(ARGS)

test: $(DEV) ## Run the tests
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest --quiet --numprocesses auto --maxprocesses 4 \
		--dist loadfile

test-newest: $(NEWEST)/bin/python ## Run them on the Python of .python-version, with PyTensor
	$(MAKE) test VENV=$(NEWEST)

test-arm: $(NEWEST)/bin/python ## Run the kernels' tests on aarch64 (needs micromamba and qemu-user)
	.ci/arm $(NEWEST)/bin/pip $(ARM) --quiet $(or $(ARGS),$(KERNEL_TESTS))

lint: $(DEV) ## Check format, style and types
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy theano_sysid reproduce

clean: ## Remove records, finished jobs and build files; keep results/ and the environment
	rm -rf scratch/jobs scratch/quick build dist .hypothesis .mypy_cache .pytest_cache .ruff_cache
	rm -f data/linear_msd.h5 data/nonlinear_msd.h5 data/mdof_msd.h5 data/cart_pole.h5

# Aesara's Pythons come first, then those tested with PyTensor, then any later one.
# A name on the PATH proves nothing: a pyenv shim can fail, and Debian ships Python without venv.
$(BIN)/pip:
	@for minor in 11 12 14 13 ''; do \
		for python in $(or $(PYTHON),python3.$$minor python3 python \
				"$${PYENV_ROOT:-$$HOME/.pyenv}"/versions/3.$$minor*/bin/python \
				"$$(uv python find 3.$$minor 2>/dev/null)"); do \
			if "$$python" -c "import ensurepip, sys; v = sys.version_info; \
					sys.exit(v < (3, 11) or '$$minor' not in ('', str(v.minor)))" 2>/dev/null; then \
				echo "Creating $(VENV) with $$python"; exec "$$python" -m venv $(VENV); \
			fi; \
		done; \
	done; \
	echo "This needs Python 3.11 or later with venv, and $(if $(PYTHON),$(PYTHON) is not that,none was found)." \
		"Get one with 'uv python install 3.12', 'pyenv install 3.12' or your package manager," \
		"then run make again, if need be with PYTHON=/path/to/python3.12." >&2; \
	exit 1

$(NEWEST)/bin/python:
	python$$(cat .python-version) -m venv $(NEWEST)

# The extra gives Aesara on Python 3.12, and changes nothing elsewhere.
$(BASE): requirements.txt setup.py | $(BIN)/pip
	$(INSTALL) --editable '.[aesara]'
	@touch $@

$(BASE)-%: $(BASE)
	$(INSTALL) --editable '.[aesara,$(if $(filter dev,$*),$(DEV_EXTRAS),$*)]'
	@touch $@

$(PEERS)/.installed: benchmarks/requirements.txt benchmarks/requirements-newest-jax.txt | $(BIN)/pip
	test -x $(PEERS)/bin/pip || $(BIN)/python -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet -r benchmarks/requirements.txt
	$(PEERS)/bin/pip install --quiet -r benchmarks/requirements-newest-jax.txt \
		--no-deps --upgrade --target $(PEERS)/newest-jax
	@touch $@
