# Needs only make and Python 3.11 or later. Everything is installed into .venv/ and .tools/.

PYTHON ?= python3
# Most tests wait on a socket or a lease, so there are more workers than cores.
WORKERS ?= 5

BIN := .venv/bin
OWN_UV := .tools/uv/bin/uv
UV := $(shell uv --version >/dev/null 2>&1 && command -v uv || echo $(OWN_UV))
# --inexact, so that `make run` leaves the development tools, and your tools' libraries, in place.
SYNC := UV_PROJECT_ENVIRONMENT=.venv "$(UV)" sync --quiet --frozen --inexact --all-extras
export UV_PYTHON_DOWNLOADS := never

.PHONY: uv help run install test-fast test test-real test-containers lint docs check-deploy soak bench

help:
	@sed -n 's/^\([a-z-]*\):.*## /make \1:/p' Makefile | awk -F: '{ printf "%-20s%s\n", $$1, $$2 }'

run: install ## Install, and chat in the terminal
	@$(BIN)/lastword chat

install: .venv/.installed ## Install .venv/bin/lastword

test-fast: .venv/.installed-dev ## Run the tests that need no server, in seconds
	$(BIN)/pytest tests --fast -q

# The slow tests lie close together, so a worker that has finished takes over some of another's.
test: .venv/.installed-dev ## Run the tests
	$(BIN)/pytest -n $(WORKERS) --dist worksteal

test-real: .venv/.installed-dev ## Install real servers into .tools, and run the tests against them
	$(BIN)/python -m tests.real.install
	$(BIN)/pytest --timeout=900 tests/real

test-containers: .venv/.installed-dev ## Run the image, Compose and Kubernetes in an emulated machine, as root
	$(BIN)/pytest --timeout=0 --verbose tests/containers

lint: .venv/.installed-dev ## Check the lock file, style, types and import rules
	"$(UV)" lock --check --quiet
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

docs: .venv/.installed-dev ## Rewrite the manual's tables of settings, commands, routes and keys
	$(BIN)/python -m scripts.make_docs

check-deploy: install ## Check the manifests, the compose file and the alert rules with the real programs
	$(BIN)/python scripts/check_deploy.py

soak: .venv/.installed-dev ## Play 100,000 fault histories
	HISTORIES=100000 $(BIN)/pytest --timeout=0 -n auto tests/proof

bench: .venv/.installed-dev ## Measure latency, takeover, CPU and memory
	$(BIN)/python -m benchmarks

uv: | $(filter $(OWN_UV),$(UV))

.venv/.installed: pyproject.toml uv.lock | uv
	@echo "Installing lastword into .venv ..." >&2
	@$(SYNC) --no-dev
	@touch $@

.venv/.installed-dev: .venv/.installed
	@echo "Installing the development tools ..." >&2
	@$(SYNC)
	@touch $@

# Debian packages venv and pip apart from Python, and either will do.
$(OWN_UV):
	@echo "Installing uv into .tools ..." >&2
	@if $(PYTHON) -m venv --clear .tools/uv >/dev/null 2>&1; then \
		.tools/uv/bin/python -m pip install --quiet --disable-pip-version-check uv; \
	elif $(PYTHON) -m pip --version >/dev/null 2>&1; then \
		rm -rf .tools/uv && $(PYTHON) -m pip install --quiet --target .tools/uv uv; \
	else \
		echo "$(PYTHON) is missing, or has neither venv nor pip. On Debian: apt install python3-venv" >&2; \
		exit 1; \
	fi
