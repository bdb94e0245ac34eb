PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench lock

$(VENV)/ready: requirements.lock pyproject.toml setup.py
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --no-deps -r requirements.lock
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

demo: $(VENV)/ready
	$(BIN)/recordcache build --dataset-source examples/corpus --record-cache-dir demo-cache
	$(BIN)/python examples/read_cache.py demo-cache

test: $(VENV)/ready
	$(BIN)/pytest --numprocesses auto

# mypy does not follow setup.py's mapping of folders, so it is shown links in the installed shape.
lint: $(VENV)/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/mypy && mkdir -p build/mypy/recordcache
	ln -s $(abspath $(wildcard recordcache/*) cli pipelines runner_configs transforms) build/mypy/recordcache
	cd build/mypy && $(abspath $(BIN))/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p recordcache

bench: $(VENV)/ready
	$(BIN)/python -m benchmarks $(ARGS)

lock:
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--all-extras --group dev pyproject.toml -o requirements.lock
