# A thin front. Plain CMake builds the C++ alone: see the README.
PY := $(CURDIR)/.venv/bin/python
TORCH_PY := $(CURDIR)/.venv-torch/bin/python
TOOLCHAIN := $(if $(MLIR_DIR),-DMLIR_DIR=$(MLIR_DIR),\
  -DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22)

# PyTorch is installed without bytecode. If none were kept, each import would take four times as long.
unexport PYTHONDONTWRITEBYTECODE

# Most tests wait for a compiler that uses one core. The tests of a file share what they compile.
PARALLEL := -n auto --maxprocesses 4 --dist loadfile

.PHONY: accept bench build demo docs fuzz gpu-check gpu-kit lint sanitize setup \
  setup-browser setup-photos setup-tests setup-torch setup-xla test test-jax test-torch

build: setup
	@test -f build/build.ninja || cmake -S . -B build -G Ninja $(TOOLCHAIN) -DFP8_PYTHON=$(PY)
	cmake --build build -j $$(nproc)

setup:
	@scripts/setup.sh

setup-browser setup-photos setup-torch setup-xla: setup-%: setup
	@scripts/setup.sh $*

setup-tests: setup
	@scripts/setup.sh torch && scripts/setup.sh xla

# PyTorch's download and its tests use one core each, so they run beside the rest.
test: setup
	@$(MAKE) --no-print-directory -j 2 build setup-tests
	ctest --test-dir build --output-on-failure
	@$(MAKE) --no-print-directory --output-sync -j 2 test-jax test-torch

test-jax:
	$(PY) -m pytest -q $(PARALLEL)
	$(PY) -m pytest -q $(PARALLEL) --dist load test/xla

test-torch:
	$(TORCH_PY) -m pytest -q test/pytorch

demo: build
	@$(PY) -m examples.demo $(ARGS)

# ARGS selects among JAX's loss checks. Without it, PyTorch's, the tests too slow for `test`, the
# fuzzers, the sanitizers and every check of the linter run as well.
accept: build $(if $(ARGS),,setup-browser setup-photos setup-torch setup-xla fuzz sanitize)
	@$(PY) -m examples.accept $(ARGS)
	$(if $(ARGS),,@$(TORCH_PY) -m examples.pytorch)
	$(if $(ARGS),,@$(TORCH_PY) -m examples.mixture)
	$(if $(ARGS),,@$(TORCH_PY) -m examples.trainer)
	$(if $(ARGS),,@$(TORCH_PY) -m examples.serve)
	$(if $(ARGS),,@PYTHONPATH=.venv/photos $(TORCH_PY) -m examples.search)
	$(if $(ARGS),,$(PY) -m pytest -q $(PARALLEL) -m exhaustive)
	$(if $(ARGS),,$(PY) -m pytest -q -m exhaustive test/xla)
	$(if $(ARGS),,$(TORCH_PY) -m pytest -q -m exhaustive test/pytorch)
	$(if $(ARGS),,scripts/lint.sh all)

# FUZZ selects among the folders of test/fuzz/corpus. Each gets FUZZ_SECONDS.
FUZZ_SECONDS ?= 60

fuzz: build
	cmake --build build -j $$(nproc) --target fp8-fuzz
	@scripts/fuzz.sh $(FUZZ_SECONDS) $(FUZZ)

# The runtime alone, in a build of its own for each set of sanitizers.
sanitize: sanitize-address sanitize-thread
sanitize-address: SANITIZERS := address,undefined
sanitize-thread: SANITIZERS := thread

sanitize-%: setup
	cmake -S . -B build/$@ -G Ninja $(TOOLCHAIN) -DFP8_PYTHON=$(PY) -DFP8_BUILD_COMPILER=OFF \
	  -DCMAKE_BUILD_TYPE=Debug -DFP8_SANITIZE=$(SANITIZERS)
	cmake --build build/$@ -j $$(nproc)
	ctest --test-dir build/$@ --output-on-failure

docs: build
	cp build/include/fp8/dialect.md build/include/fp8/passes.md docs/

lint: build
	scripts/lint.sh

# The benchmarks check their results against the tests' reference.
bench: build setup-torch
	@PYTHONPATH=python:test:test/python/support $(PY) -m benchmarks
	@$(TORCH_PY) -m benchmarks.pytorch
	@$(TORCH_PY) -m benchmarks.serving

# A Python whose JAX and PyTorch can use a GPU.
GPU_PYTHON ?= python3

gpu-kit: build
	cmake --build build --target fp8-opt-kit
	PYTHONPATH=python:test:test/python/support $(PY) -m gpu_check.generate build/gpu-kit.tar.gz

gpu-check: gpu-kit
	rm -rf build/gpu-kit && tar -xzf build/gpu-kit.tar.gz -C build
	$(GPU_PYTHON) build/gpu-kit $(ARGS)
