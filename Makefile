.DEFAULT_GOAL := help
PYTHON ?= python3
UV := $(or $(shell command -v uv),.tools/bin/uv)
RUN := $(UV) run --locked
# The stack and the tests start many processes, which should not each compile the libraries anew.
unexport PYTHONDONTWRITEBYTECODE

help: ## List the targets
	@grep -h '^[a-z-]*:.*##' Makefile | awk -F ':.*## ' '{printf "make %-18s %s\n", $$1, $$2}'

install: $(UV) ## Install everything into .venv
	$(UV) sync --locked

demo: install ## Run 200 cases through a real, temporary stack
	.venv/bin/probewise demo

# The test processes fill the cores already, so the threads of BLAS and OpenMP would only spin.
# The files keep the order that tests/conftest.py gives them.
PYTEST := OMP_NUM_THREADS=1 $(RUN) pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

check: lint ## Lint, then run the tests that are not marked slow (about two minutes)
	$(PYTEST) -m "not slow"

test: install ## Run every test; this starts the servers that it needs
	$(PYTEST)

lint: install ## Check style, types and the direction of imports
	$(RUN) ruff format --check .
	$(RUN) ruff check .
	$(RUN) djlint services/probewise/console/templates --check --lint --quiet
	$(RUN) mypy
	$(RUN) lint-imports

docs: install ## Write the generated pages, and build the site in build/docs; fails on a broken link
	$(RUN) python docs/write_events.py
	$(RUN) python docs/write_commands.py
	$(RUN) --group docs sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs . build/docs

dist: $(UV) ## Build the wheels into dist: probewise, and the light probewise-station
	$(UV) build --quiet --wheel --out-dir dist
	$(UV) build --quiet --wheel --out-dir dist deploy/station

bench-papers: install ## Reproduce both papers' experiments (DATA=folder)
	$(RUN) python -m benchmarks.kletenik_hellerstein --data "$(DATA)"
	$(RUN) python -m benchmarks.tan_kan --data "$(DATA)"

bench-cost: install ## Score the default policy, the chart and the agreement policy (DATA=folder)
	$(RUN) python -m benchmarks.agreement --data "$(DATA)"
	$(RUN) python -m benchmarks.cost --data "$(DATA)"
	$(RUN) python -m benchmarks.chart --data "$(DATA)"

bench-large: install ## Score the default policy against DIME and a cascade of boosted trees (DATA=folder)
	$(RUN) --group bench python -m benchmarks.large --data "$(DATA)"
	$(RUN) python -m benchmarks.chart --large --data "$(DATA)"

bench-history: install ## Train and estimate on selectively tested histories (DATA=folder)
	$(RUN) python -m benchmarks.history --data "$(DATA)"

bench-limit: install ## Train to a maximum miss rate 100 times, where the truth is known
	$(RUN) python -m benchmarks.limit

bench-coverage: install ## Count how often each stated confidence fails, where the truth is known
	$(RUN) python -m benchmarks.coverage

bench-retrain: install ## Retrain and compare through simulated years with drift
	$(RUN) python -m benchmarks.retrain

bench-referrals: install ## Count the cases that are referred for an unusual value (DATA=folder)
	$(RUN) python -m benchmarks.referrals --data "$(DATA)"

bench-reflex: install ## Six reflex jobs on NHANES, against always testing and a script (DATA=folder)
	$(RUN) python -m benchmarks.reflex --data "$(DATA)"

bench-line: install ## The limits policy on a generated line, and on two wafers (DATA=folder)
	$(RUN) python -m benchmarks.line --data "$(DATA)"

bench-wide: install ## Time and memory of a line's steps, as its attributes grow to 10,000
	$(RUN) python -m benchmarks.wide

bench-station: install ## Time a station's steps, and what its units cost the service
	$(RUN) python -m benchmarks.station
	$(RUN) python -m benchmarks.units

bench-evaluate: install ## Time `evaluate` as tables grow
	$(RUN) python -m benchmarks.evaluate

bench-decide: install ## Time deciding and training
	$(RUN) python -m benchmarks.decide

bench-throughput: install ## Closed loops and a backlog, against plain Celery and a handler with no queue
	$(RUN) --group bench python -m benchmarks.throughput

bench-stages: install ## The ceilings of intake, publishing and sealing, and a step's cost to PostgreSQL
	$(RUN) --group bench python -m benchmarks.stages

bench-disk: install ## The room that a case and a unit take, before and after archiving
	$(RUN) python -m benchmarks.disk

bench-prepared: install ## A whole step with the prepared statements, and with SQLAlchemy in their place
	$(RUN) --group bench python -m benchmarks.prepared

bench-isolation: install ## Waits beside a slow problem, memory with 200 problems, and idle load
	$(RUN) python -m benchmarks.isolation

bench-scale: install ## The same work with a million waiting cases (needs 15 GB of disk)
	$(RUN) python -m benchmarks.scale

bench-audit: install ## Verify, replay, export and archive a million events
	$(RUN) python -m benchmarks.audit

chaos: install ## Check the state machine on a fresh seed; then inject 200 faults under load (FAULTS, SEED)
	$(RUN) pytest tests/cases/test_ledger.py tests/cases/test_interleavings.py --numprocesses 2 \
		--hypothesis-profile fresh --hypothesis-seed $(or $(SEED),$(shell date +%s))
	$(RUN) python -m tests.chaos.campaign --faults $(or $(FAULTS),200) --seed $(or $(SEED),0)

.tools/bin/uv:
	$(PYTHON) deploy/get_uv.py .tools

.PHONY: $(shell grep -o '^[a-z-]*:.*\#\#' Makefile | cut -d: -f1)
