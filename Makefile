# Every target sets up what it needs: uv in .tools, then the locked packages in .venv.
PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin
READY := .venv/.ready
OUT ?= runs/demo-$(shell date +%Y%m%d-%H%M%S)
# The whole suite runs on two workers; tests/support/scheduling.py has the groups.
PARALLEL := -n 2 --dist loadgroup --no-loadscope-reorder
FLEET := check deploy status logs train rollback remove model

.PHONY: help setup demo lint test acceptance bench results $(FLEET)

help:  ## List the targets
	@awk -F ':.*## ' '/^[a-z].*## / { printf "make %-11s %s\n", $$1, $$2 }' Makefile
	@echo "make deploy      Deploy to the Pis in fleet.toml; also $(filter-out deploy,$(FLEET))"

setup: $(READY)  ## Install wordfleet in .venv

demo: OUT := $(OUT)
demo: $(READY)  ## Train on the built-in corpus, then suggest words
	$(BIN)/wordfleet emulate --out "$(OUT)" --rounds 400
	$(BIN)/wordfleet suggest "$(OUT)" "the united "

lint: $(READY)  ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

test: lint  ## Lint, then run the tests
	$(BIN)/pytest $(or $(ARGS),$(PARALLEL))

acceptance: $(READY)  ## Run the full-length checks on real text
	$(BIN)/pytest -m acceptance --timeout 9000 -s $(ARGS)

bench: $(READY)  ## Measure wordfleet beside Flower with Keras
	$(BIN)/python -m benchmarks.headline $(ARGS)

results: $(READY)  ## Run the papers' experiments again, and rewrite docs/results.md
	$(BIN)/python -m benchmarks.results $(ARGS)

$(FLEET): $(READY)
	@$(BIN)/wordfleet fleet $@ $(ARGS)

$(READY): pyproject.toml uv.lock | $(UV)
	$(UV) sync --locked --all-extras --compile-bytecode
	@$(BIN)/python -m compileall -q core client server monitoring deploy
	@touch $@

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet --disable-pip-version-check uv==0.14.1
