# A thin front. Plain CMake builds the C++ alone: see the README.
PY := $(CURDIR)/.venv/bin/python
TOOLCHAIN := $(if $(MLIR_DIR),-DMLIR_DIR=$(MLIR_DIR),\
  -DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22)

.PHONY: accept bench build demo docs gpu-check gpu-kit lint setup test

build: setup
	@test -f build/build.ninja || cmake -S . -B build -G Ninja $(TOOLCHAIN) -DFP8_PYTHON=$(PY)
	cmake --build build -j $$(nproc)

setup:
	@scripts/setup.sh

test: build
	ctest --test-dir build --output-on-failure
	$(PY) -m pytest -q

demo: build
	@$(PY) -m examples.demo $(ARGS)

# ARGS selects among the loss checks. Without it, the tests too slow for `test` run as well.
accept: build
	@$(PY) -m examples.accept $(ARGS)
	$(if $(ARGS),,$(PY) -m pytest -q -m exhaustive)

docs: build
	cp build/include/fp8/dialect.md build/include/fp8/passes.md docs/

lint: build
	scripts/lint.sh

# The benchmarks check their results against the tests' reference.
bench: build
	@PYTHONPATH=python:test:test/python $(PY) -m benchmarks

# The GPU that a kit is for, and a Python whose JAX and PyTorch can use one.
TARGET ?= sm_90
GPU_PYTHON ?= python3

gpu-kit: build
	JAX_PLATFORMS=cpu PYTHONPATH=python:test:test/python $(PY) -m gpu_check.generate build/gpu-kit.tar.gz $(TARGET)

gpu-check:
	@target=$$($(GPU_PYTHON) python/fp8opt/_device.py) && $(MAKE) gpu-kit TARGET=$$target
	rm -rf build/gpu-kit && tar -xzf build/gpu-kit.tar.gz -C build
	$(GPU_PYTHON) build/gpu-kit
