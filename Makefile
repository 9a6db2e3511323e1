# The front door. Each target first installs the packages that are missing on Debian, or names them elsewhere.
MAKEFLAGS += --no-print-directory
BUILD ?= build
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
FASHION_MNIST ?= /usr/share/datasets/fashion-mnist
DEVICE ?= cuda
# A Python that has the packages of tests/peers/requirements.txt.
PEERS ?= $(BUILD)/peers/bin/python
# A Python that can build and test the package.
PYTHON ?= $(BUILD)/python-tools/bin/python
WORKLOADS ?=
SEED ?= 0
# Folders of tests/, or files in them without their ending: `make test ONLY="ops backends/kernels_test"`.
ONLY ?=
# With the option, a static library is compiled without waiting for those that it links.
configure_flags = -DCMAKE_OPTIMIZE_DEPENDENCIES=ON $(CMAKE_FLAGS)
comma := ,
SANITIZE ?= address,undefined
SANITIZED = $(BUILD)/$(subst $(comma),-,$(SANITIZE))
FUZZ ?= document safetensors npy table positions recipe nnue onnx
FUZZ_SECONDS ?= 600

.PHONY: all demo chess package test test-devices test-mpich test-sanitized test-release test-aarch64 fuzz bench
.PHONY: python configure-python wheel test-python test-exported-c
.PHONY: bench-scaling bench-onnx bench-embedding bench-ranks gpu-code gpu-check lint format modules configure clean

all: configure
	cmake --build $(BUILD) -j $(JOBS) --target lazuli_executor

demo: configure
	@test -d $(FASHION_MNIST) || cmake/packages.sh demo
	cmake --build $(BUILD) -j $(JOBS) --target lazuli_executor fashion_mnist
	$(BUILD)/examples/fashion_mnist $(FASHION_MNIST) $(BUILD)/demo
	$(BUILD)/lazuli run $(BUILD)/demo/network.safetensors --data $(BUILD)/demo/test.safetensors

chess: configure
	cmake --build $(BUILD) -j $(JOBS) --target lazuli_executor evaluate
	examples/chess/train.sh $(BUILD)/lazuli $(BUILD)/chess

package: all
	cd $(BUILD) && cpack

# The package can then be imported from $(BUILD)/python.
python: configure-python
	cmake --build $(BUILD) -j $(JOBS) --target lazuli_python lazuli_executor

wheel: $(PYTHON)
	$(PYTHON) -m pip wheel --no-deps --wheel-dir $(BUILD) .

# Each folder of tests has a program of its own, and the names of its tests start with the folder's.
only_programs = $(if $(ONLY),--target $(foreach name,$(ONLY),$(firstword $(subst /, ,$(name)))_tests))
only_tests = $(if $(ONLY),-R '^($(subst $() ,|,$(strip $(ONLY))))(/|$$)')

test:
	@cmake/packages.sh test
	@$(MAKE) modules
	cmake --build $(BUILD) -j $(JOBS) $(only_programs)
	ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure --no-tests=error -LE devices $(only_tests)

# The suite again on OpenCL and on the CUDA fake, as far as `make test` has left it out.
test-devices:
	@cmake/packages.sh test
	@$(MAKE) modules
	cmake --build $(BUILD) -j $(JOBS)
	ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure --no-tests=error -L devices

test-python: python
	PYTHONPATH=$(BUILD)/python LAZULI_EXECUTOR=$(abspath $(BUILD)/lazuli) $(PYTHON) -B -m pytest -q -p no:cacheprovider tests/python
	cd $(BUILD)/python && $(abspath $(PYTHON)) -m mypy --strict --cache-dir /dev/null -p lazuli

test-exported-c: all
	@cmake/packages.sh targets
	tests/export_c/compilers.sh $(BUILD)/lazuli

test-mpich: modules all
	@cmake/packages.sh mpich
	tests/package/mpich.sh $(BUILD)

# $(call sanitized,FOLDER,SANITIZERS) configures a build with clang.
sanitized = for group in build test clang; do cmake/packages.sh $$group || exit; done; \
  cmake -S . -B $(1) $(configure_flags) -DCMAKE_CXX_COMPILER=clang++-19 -DLAZULI_SANITIZE=$(2)

test-sanitized:
	@$(call sanitized,$(SANITIZED),$(SANITIZE))
	cmake --build $(SANITIZED) -j $(JOBS) $(only_programs)
	LAZULI_RANDOM_GRAPHS=$${LAZULI_RANDOM_GRAPHS:-50} ctest --test-dir $(SANITIZED) -j $(JOBS) --output-on-failure \
	  --no-tests=error $(only_tests)

fuzz:
	@$(call sanitized,$(BUILD)/fuzz,address$(comma)undefined$(comma)fuzzer-no-link)
	cmake --build $(BUILD)/fuzz -j $(JOBS) --target fuzzer
	cd $(BUILD)/fuzz && printf '%s\n' $(FUZZ) | xargs -P $(JOBS) -I {} env LAZULI_FUZZ={} tests/fuzz/fuzzer \
	  -max_total_time=$(FUZZ_SECONDS) -timeout=20 -rss_limit_mb=4096 -artifact_prefix={}- corpus-{}

test-release: all
	@cmake/packages.sh release
	tests/package/headers.sh $(BUILD) $(JOBS)
	tests/package/fetched.sh $(JOBS)

test-aarch64:
	@cmake/packages.sh build && cmake/packages.sh aarch64
	cmake -S . -B $(BUILD)/aarch64 --toolchain cmake/aarch64.cmake -DLAZULI_BUILD_EXAMPLES=OFF -DLAZULI_WERROR=ON
	cmake --build $(BUILD)/aarch64 -j $(JOBS) --target backends_tests ops_tests
	ctest --test-dir $(BUILD)/aarch64 -j $(JOBS) --output-on-failure -R '^(backends|ops)/'

bench: all $(PEERS)
	$(PEERS) -B tests/peers/bench.py $(BUILD)/lazuli $(WORKLOADS) --seed $(SEED) --chart $(BUILD)/speed.svg

bench-scaling: all $(PEERS)
	@cmake/packages.sh bench
	cmake --build $(BUILD) -j $(JOBS) --target span
	$(PEERS) -B tests/peers/scaling.py $(BUILD)/lazuli $(BUILD)/tests/span $(WORKLOADS)
	$(PEERS) -B tests/peers/sparse_adam.py $(BUILD)/lazuli

bench-onnx: all $(PEERS)
	cmake --build $(BUILD) -j $(JOBS) --target generate
	$(PEERS) -B tests/peers/onnx_layers.py $(BUILD)/lazuli
	$(PEERS) -B tests/peers/onnx_models.py $(BUILD)/lazuli $(BUILD)/models --tune
	$(PEERS) -B tests/peers/onnx_families.py $(BUILD)/lazuli $(BUILD)/models
	$(PEERS) -B tests/peers/onnx_races.py $(BUILD)/lazuli $(BUILD)/models
	$(PEERS) -B tests/peers/generation.py $(BUILD)/lazuli $(BUILD)/examples/generate $(BUILD)/models
	$(PEERS) -B tests/peers/sizes_and_types.py $(BUILD)/lazuli $(BUILD)/models

# The peers' Python has to be of the same version as $(PYTHON), and is if both were made here.
bench-embedding: python $(PEERS)
	PYTHONPATH=$(BUILD)/python $(PEERS) -B tests/peers/embedding_races.py $(BUILD)/lazuli --seed $(SEED)

bench-ranks: modules all $(PEERS)
	$(PEERS) -B tests/peers/ranks.py $(BUILD)/lazuli $(WORKLOADS)

$(BUILD)/peers/bin/python:
	@cmake/packages.sh bench
	python3 -m venv $(BUILD)/peers
	$@ -m pip install -q -r tests/peers/requirements.txt || { rm -rf $(BUILD)/peers; exit 1; }

gpu-code: modules $(PEERS)
	cmake --build $(BUILD) -j $(JOBS) --target lazuli_executor
	$(PEERS) -B tests/peers/gpu_code.py $(BUILD)/lazuli $(WORKLOADS)

gpu-check: modules
	cmake --build $(BUILD) -j $(JOBS) --target lazuli_executor ops_tests
	tests/gpu_check/bundle.sh $(BUILD)
	@if $(BUILD)/gpu-check/lazuli devices | grep -q '^$(DEVICE) *missing'; then \
	  $(BUILD)/gpu-check/lazuli devices; \
	  echo "Nothing was checked. Take $(BUILD)/gpu-check to a machine that has $(DEVICE), and run check.py in it."; \
	else $(BUILD)/gpu-check/check.py --device $(DEVICE) --out $(BUILD); fi

lint: modules
	@$(MAKE) configure-python
	@cmake/packages.sh lint
	.ci/lint $(BUILD) $(JOBS)

format:
	@cmake/packages.sh lint
	git ls-files -co --exclude-standard '*.c' '*.cc' '*.h' | xargs clang-format-19 -i

modules:
	@cmake/packages.sh opencl && cmake/packages.sh mpi
	@$(MAKE) configure

configure:
	@cmake/packages.sh build
	cmake -S . -B $(BUILD) $(configure_flags)

configure-python: $(PYTHON)
	@$(MAKE) configure CMAKE_FLAGS="$(CMAKE_FLAGS) -DLAZULI_BUILD_PYTHON=ON -DPython_EXECUTABLE=$(abspath $(PYTHON))"

$(BUILD)/python-tools/bin/python:
	@cmake/packages.sh python
	python3 -m venv $(BUILD)/python-tools
	$@ -m pip install -q -r tests/python/requirements.txt || { rm -rf $(BUILD)/python-tools; exit 1; }

clean:
	rm -rf $(BUILD)
