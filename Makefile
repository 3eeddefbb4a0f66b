PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
COLLECTION := .build/collections/ansible_collections/reconcile/kube

export PATH := $(BIN):$(PATH)
export PYTHONPATH := $(CURDIR)/tests
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup node-packages test test-node lint unit format demo cluster bench bench-watch soak clean

setup: .venv/installed $(COLLECTION)
	@$(BIN)/python -m testbed.programs

.venv/installed: tests/requirements.txt
	test -x $(BIN)/uv || { $(PYTHON) -m venv .venv && $(BIN)/pip install --quiet uv==0.14.0; }
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --requirement $<
	touch $@

# A link for each part, because a link to the checkout from inside it would send tools round in circles.
$(COLLECTION):
	mkdir -p $@
	for part in galaxy.yml README.md docs examples meta playbooks plugins roles; do ln -s ../../../../../$$part $@/; done

test: setup
	@$(BIN)/python -m ci $(STAGES)

node-packages:
	@sh tests/testbed/node/install-packages.sh

test-node: setup
	@$(BIN)/python -m testbed.node $(BIN)/pytest $(or $(ARGS),tests/node)

lint: setup
	@$(BIN)/python -m ci lint

unit: setup
	@$(BIN)/pytest --quiet tests/unit

format: setup
	@$(BIN)/ruff check --fix-only --quiet && $(BIN)/ruff format

demo: setup
	@$(BIN)/python -m demo

cluster: setup
	@$(BIN)/python -m demo.playground

bench: setup
	@$(BIN)/python -m bench $(foreach job,$(JOBS),'$(job)') $(ARGS)
	@$(if $(JOBS)$(ARGS),true,$(BIN)/python -m bench.catalog_folder)
	@$(if $(JOBS)$(ARGS),true,$(BIN)/python -m bench.catalog_startup)
	@$(if $(JOBS)$(ARGS),true,$(BIN)/python -m bench.rollout)
	@$(if $(JOBS)$(ARGS),true,$(BIN)/python -m bench.watch)

bench-watch: setup
	@$(BIN)/python -m bench.watch $(ARGS)

soak: setup
	@$(BIN)/python -m soak $(SEEDS) $(ARGS)

clean:
	rm -rf .venv .build
