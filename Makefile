PYTHON ?= python3
BIN := .venv/bin
TORCH ?= torch>=2.4

.PHONY: demo test test-peers benchmark results

demo: .venv/.installed
	$(BIN)/jaxdial decode --strategy greedy --strategy beam --strategy iter-beam \
		--persona "i have two dogs." "hi! what do you do for fun?"
	$(BIN)/jaxdial calibrate examples/simulated_ratings.csv

test: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

# Against transformers, with two models from the Hub. QUICK=1 leaves out what takes minutes.
test-peers: .venv/.installed-dev
	$(BIN)/pip install --quiet --no-compile "$(TORCH)" "transformers>=5"
	$(BIN)/pytest peer_tests --numprocesses 2 --dist loadfile $(if $(QUICK),-m "not slow")

# DATA=FILE adds the workloads that need real dialogues.
benchmark: .venv/.installed
	$(BIN)/pip install --quiet "$(TORCH)" -e ".[bench]"
	$(BIN)/python -m benchmarks $(if $(DATA),--data "$(DATA)")

results: .venv/.installed
	$(BIN)/python -m experiments --data "$(DATA)"

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	@echo "Installing jaxdial into .venv; the first time takes a few minutes."
	$(BIN)/pip install --quiet -r requirements.txt
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile -e ".[dev,pretrained,study]"
	touch $@ .venv/.installed
