# Everything is installed into $(VENV). It takes Python 3.11 or later and a C compiler.

PYTHON ?= python3
VENV ?= .venv
# A wheel to install in place of this checkout.
WHEEL ?=
# Further arguments, as in `make test ARGS=tests/sql` or `make bench ARGS=--quick`.
ARGS ?=

BIN := $(abspath $(VENV))/bin
PIP = "$(BIN)/python" -m pip install --quiet --no-compile --disable-pip-version-check
KERNELS := $(shell find cython -type f)

.PHONY: demo test lint bench fuzz clean

demo: $(VENV)/has-plot
	"$(BIN)/sqlirt" demo
	"$(BIN)/sqlirt" report demo.duckdb demo -o demo.html --individuals

# PYTHONSAFEPATH keeps the source folder from hiding an installed wheel. Threads of BLAS spin while
# they wait, on the other worker's core.
test: $(VENV)/has-test
	PYTHONSAFEPATH=1 OPENBLAS_NUM_THREADS=1 "$(BIN)/pytest" -n 2 --dist worksteal $(ARGS)

# import-linter runs without the editable install, through which tests/ seems part of the package.
lint: $(VENV)/has-lint
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	PATH="$(BIN):$$PATH" cython-lint $(filter %.pyx %.pxi,$(KERNELS))
	"$(BIN)/mypy"
	PYTHONPATH="$$(echo "$(VENV)"/lib/python3*/site-packages)" "$(BIN)/python" -S "$(BIN)/lint-imports"

bench: $(VENV)/has-all
	"$(BIN)/python" -m benchmarks $(ARGS)

# Linux and GCC. The kernels are built apart, with bounds checks and AddressSanitizer.
# SQLIRT_FUZZ_EXAMPLES sets the examples of each test, 2,000 by default.
fuzz:
	SKBUILD_CMAKE_DEFINE=SQLIRT_CHECKED=ON SKBUILD_BUILD_DIR=build/checked SKBUILD_INSTALL_STRIP=false \
	    $(MAKE) VENV=build/fuzz build/fuzz/has-test
	OPENBLAS_NUM_THREADS=1 PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:malloc_context_size=5 \
	    LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so.6)" \
	    build/fuzz/bin/python -m pytest --capture=sys -k "hypothesis or test_kernels" --hypothesis-profile fuzz $(ARGS)

clean:
	rm -rf .venv build dist

$(VENV)/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit("sqlirt needs Python 3.11 or later: make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv "$(VENV)"

# With the build tools in the environment, only the kernels that changed are compiled again.
$(VENV)/build-tools.txt: pyproject.toml | $(VENV)/pyvenv.cfg
	@"$(BIN)/python" -c 'import sys, tomllib; print(*tomllib.load(sys.stdin.buffer)["build-system"]["requires"], "cmake", "ninja", sep="\n")' < $< > $@
	$(PIP) -r $@

# has-X marks that sqlirt is installed with the extra X.
ifdef WHEEL
$(VENV)/has-%: $(WHEEL) | $(VENV)/pyvenv.cfg
	$(PIP) "$(WHEEL)[$*]"
	$(PIP) --force-reinstall --no-deps "$(WHEEL)"
	@touch $@
else
# The demo needs only this processor's build of the passes. Tests and benchmarks use all three.
THIS_PROCESSOR = $(if $(filter-out %/has-plot,$@ $(wildcard $(VENV)/has-*)),OFF,ON)
$(VENV)/has-%: $(VENV)/build-tools.txt $(KERNELS)
	@echo "Installing sqlirt. Compiling its kernels takes up to a minute the first time."
	PATH="$(BIN):$$PATH" $(PIP) --no-build-isolation --editable ".[$*]" \
	    --config-settings cmake.define.SQLIRT_THIS_PROCESSOR=$(THIS_PROCESSOR)
	@touch $@
endif

.DELETE_ON_ERROR:
