# Every target sets up what it needs in .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# The tests start hundreds of processes, and with no bytecode each would compile the package.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= \
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile
CYTHON := $(shell find dlshogi_py -name '*.pyx' -o -name '*.pxd')
HEADERS := $(shell find dlshogi_py -name '*.h' -o -name '*.cpp')
# NVIDIA's bindings without their libraries: the tests check our calls against them.
ifeq ($(shell uname -sm),Linux x86_64)
BINDINGS := $(foreach version,10.16.1.11 11.4.0.106,$(VENV)/tensorrt-bindings/$(version)/.installed)
endif

.PHONY: demo quick test lint sanitize races figures windows gpu-check wheels build clean

demo: build
	$(BIN)/dlshogi-py demo
	rm -rf build/demo
	$(BIN)/dlshogi-py compare --quick -o build/demo

quick: $(VENV)/.dev
	@$(MAKE) --no-print-directory build
	$(PYTEST) -m "not slow"

test: lint $(BINDINGS)
	$(PYTEST)

lint: $(VENV)/.dev
	@$(MAKE) --no-print-directory build
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint $(CYTHON)
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy

# The suite on a bounds-checked AddressSanitizer build (Linux, GCC). FUZZ_SECONDS=600 fuzzes each
# parser for that long, and TESTS narrows the run. CPython frees little at exit, so no leak check.
# The outside referee does not get through a match with the sanitizer preloaded into it.
sanitize: $(VENV)/.dev
	DLSHOGI_PY_SANITIZE=1 $(BIN)/python setup.py --quiet build \
		--build-base build/sanitize --build-lib build/sanitize/lib
	DLSHOGI_PY_SANITIZE=1 DLSHOGI_PY_FUZZ_SECONDS=$(FUZZ_SECONDS) \
		PYTHONPATH=$(CURDIR)/build/sanitize/lib PYTHONSAFEPATH=1 PYTHONMALLOC=malloc \
		LD_PRELOAD="$$(g++ -print-file-name=libasan.so) $$(g++ -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 TBB_ENABLE_SANITIZERS=1 \
		$(BIN)/pytest --capture=sys --ignore tests/engine/test_outside_client.py $(TESTS)

# The search's stress test with its modules built for ThreadSanitizer (Linux, GCC). `setarch -R`
# turns off the random addresses of newer kernels, which the sanitizer cannot start with.
races: $(VENV)/.dev build
	rm -rf build/races/lib && mkdir -p build/races/lib && cp -R dlshogi_py build/races/lib
	DLSHOGI_PY_SANITIZE=thread $(BIN)/python setup.py --quiet build_ext --force \
		--build-temp build/races --build-lib build/races/lib
	setarch -R env PYTHONPATH=$(CURDIR)/build/races/lib PYTHONSAFEPATH=1 OPENBLAS_NUM_THREADS=1 \
		LD_PRELOAD="$$(g++ -print-file-name=libtsan.so)" TSAN_OPTIONS=halt_on_error=1 \
		$(BIN)/python -m pytest --capture=sys tests/engine/search/test_threads.py

# Every speed and error figure, into build/figures.md. ARGS=--help lists the files that it takes.
figures: $(VENV)/.dev build
	$(BIN)/python benchmarks/figures.py $(ARGS)

# The Windows wheel and zip, in dist/. docs/windows.md says what it needs.
windows: $(VENV)/.tools
	$(BIN)/python windows/build.py

# Every check and timing that needs a GPU; docs/gpu-check.md has the details. It uses the
# packages that $(PYTHON) has. WHEELS=DIR installs the rest from there, with no network.
gpu-check:
	$(PYTHON) benchmarks/gpu_check/install.py $(if $(WHEELS),--wheels "$(WHEELS)") $(ARGS)

wheels:
	$(PYTHON) benchmarks/gpu_check/install.py --download $(if $(WHEELS),--wheels "$(WHEELS)") $(ARGS)

# A second make, so that it sees what installing has just compiled.
build: $(VENV)/.installed
	@$(MAKE) --no-print-directory --silent $(VENV)/.built

clean:
	rm -rf build dist $(VENV)/.built
	find dlshogi_py -name '*.so' -delete

$(VENV)/.tools: constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(PIP) 'setuptools>=77' 'Cython>=3.1'
	touch $@

$(VENV)/.installed: $(VENV)/.tools pyproject.toml
	$(PIP) --no-build-isolation --editable .
	touch $(VENV)/.built $@

$(VENV)/.built: $(CYTHON) $(HEADERS) setup.py
	$(BIN)/python setup.py --quiet build_ext --inplace
	touch $@

$(VENV)/tensorrt-bindings/%/.installed: $(VENV)/.tools
	$(PIP) --no-deps --upgrade --target $(@D) tensorrt-cu13-bindings==$*
	touch $@

$(VENV)/.dev: $(VENV)/.tools pyproject.toml
	$(PIP) --no-compile --no-build-isolation --editable '.[train,dev]'
	touch $@ $(VENV)/.installed $(VENV)/.built
