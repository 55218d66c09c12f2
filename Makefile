PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-install test-gensim test-download test-colab lint notebook

demo: .venv/kit
	$(BIN)/hw3 demo demo

test: .venv/dev
	$(BIN)/python -m pytest -q -n auto --dist worksteal -m "not (install or download or smoke or colab or gensim)"

# Installs the kit, the handout and the Gradescope zip into new environments, and runs a term
# unconfined.
test-install: .venv/dev
	$(BIN)/python -m pytest -q -n auto -m "install or smoke"

# Fetches a pretrained model from Hugging Face.
test-download: .venv/dev
	$(BIN)/python -m pytest -q -m download

# Compares with gensim, which has no build for a Python later than 3.13.
test-gensim: .venv/gensim/ready
	$(BIN)/python -m pytest -q -m gensim

# Runs the four notebooks on Colab's published versions.
test-colab: .venv/dev
	$(BIN)/python -m pytest -q -m colab tests/platforms

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The student's notebook, generated from the master.
notebook: .venv/kit
	course=$$(mktemp -d) && $(BIN)/hw3 release --course "$$course" \
		&& cp "$$course/release/hw3/hw3.ipynb" notebooks/ \
		&& cp "$$course/release/hw3/hw3-checks.json.gz" src/hw3/homework/checks.json.gz \
		&& rm -r "$$course"

.venv/kit: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/dev: .venv/kit
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

# uv downloads Python 3.13 if the machine has none. PYENV_VERSION lets it find pyenv's.
.venv/gensim/ready: .venv/dev
	PYENV_VERSION=3.13 $(BIN)/uv venv --quiet --clear --no-project --python 3.13 .venv/gensim
	$(BIN)/uv pip install --quiet --system-certs --python .venv/gensim 'gensim>=4.4'
	touch $@
