PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
INSTALLED := .venv/.installed

.PHONY: run web install gguf voice extras test lint docs pins

run: $(INSTALLED)
	@$(BIN)/staytrue run

web: $(INSTALLED)
	@$(BIN)/staytrue web

install: $(INSTALLED)

# llama.cpp's bindings, which pip compiles for this processor. LLAVA_BUILD is for pictures.
gguf: $(INSTALLED)
	@command -v $${CXX:-c++} >/dev/null || { echo "This needs a C++ compiler: apt install build-essential, or xcode-select --install."; exit 1; }
	CMAKE_ARGS="-DLLAVA_BUILD=OFF $$CMAKE_ARGS" $(BIN)/pip install --quiet --constraint constraints.txt --editable '.[gguf]'

# Piper, which speaks replies in chats that have /voice on.
voice: $(INSTALLED)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[voice]'

# Those two, PostgreSQL's driver and Ray. Their tests skip without them, and `make lint` needs them.
extras: gguf
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[postgres,ray,voice]'

# Two workers, since each loads models of its own. With one thread each, they do not fight over two cores.
# SLOW=1 adds the tests that train, that have a real model read long texts, or that start whole processes or PostgreSQL.
test: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q --numprocesses 2 --dist loadfile $(if $(SLOW),,-m "not slow")

lint: extras
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rewrites the files that are generated from the code. A test fails while they are stale.
docs: $(INSTALLED)
	$(BIN)/python -m bot.cli.reference

# Pins what .venv holds now. torch brings the GPU libraries that suit each machine, so those are left to it.
pins: extras
	$(BIN)/pip freeze --exclude-editable | grep -viE '^(nvidia|cuda|triton)' | sed 's/+cpu$$//' > constraints.txt

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Staytrue needs Python 3.11 or newer. Try: make run PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	@touch $@
