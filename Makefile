PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test lint lint-deploy check-cases format bench pins

demo: $(INSTALLED)
	$(BIN)/paceline demo

# Many tests wait for real time, so two cores need six workers. Each takes one test at a time.
test: $(INSTALLED)-dev
	$(BIN)/pytest -q --numprocesses 6 --maxschedchunk 1

lint: $(INSTALLED)-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

# Checks the deploy scripts with the real gcloud, offline. The first run downloads it.
lint-deploy: $(INSTALLED)-dev
	deploy/lint.sh

# Checks against data from other projects, which is not in this repository. The folder holds
# cron.json, every.json and gcloud-flags.json: make check-cases CASES=FOLDER
check-cases: $(INSTALLED)-dev
	$(if $(CASES),,$(error name the folder of outside cases: make check-cases CASES=FOLDER))
	PACELINE_TEST_CASES="$(CASES)" $(BIN)/python -m pytest -q -p tests.deploy.check_flags \
		tests/schedules/check_outside_cases.py tests/deploy

format: $(INSTALLED)-dev
	$(BIN)/ruff check --fix
	$(BIN)/ruff format

# Everything in docs/benchmarks.md, or some of it: make bench ONLY="startup limits"
bench: $(INSTALLED)-dev
	$(BIN)/python -m benchmarks $(ONLY)

# Pins the newest versions that pyproject.toml allows.
pins:
	rm -rf build/pins && $(PYTHON) -m venv build/pins
	build/pins/bin/pip install -q '.[postgres,server]'
	build/pins/bin/pip freeze --exclude paceline > requirements.txt
	build/pins/bin/pip install -q '.[dev]'
	(echo '-r requirements.txt'; build/pins/bin/pip freeze --all --exclude paceline --exclude pip \
		| grep -vxFf requirements.txt) > requirements-dev.txt
	rm -rf build

$(INSTALLED): requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -r requirements.txt -e .
	touch $@

$(INSTALLED)-dev: requirements-dev.txt $(INSTALLED)
	$(BIN)/pip install -q -r requirements-dev.txt
	touch $@
