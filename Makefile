# The front door. Each target first installs the packages that are missing on Debian, or names them elsewhere.
BUILD ?= build
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
FASHION_MNIST ?= /usr/share/datasets/fashion-mnist

.PHONY: all demo test lint format configure clean

all: configure
	cmake --build $(BUILD) -j $(JOBS) --target lazuli_executor

demo: configure
	@test -d $(FASHION_MNIST) || cmake/packages.sh demo
	cmake --build $(BUILD) -j $(JOBS) --target lazuli_executor fashion_mnist
	$(BUILD)/examples/fashion_mnist $(FASHION_MNIST) $(BUILD)/demo
	$(BUILD)/lazuli run $(BUILD)/demo/network.safetensors --data $(BUILD)/demo/test.safetensors

test: configure
	cmake --build $(BUILD) -j $(JOBS)
	ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure

lint: configure
	@cmake/packages.sh lint
	.ci/lint $(BUILD) $(JOBS)

format:
	@cmake/packages.sh lint
	git ls-files -co --exclude-standard '*.cc' '*.h' | xargs clang-format-19 -i

configure:
	@cmake/packages.sh build
	cmake -S . -B $(BUILD) $(CMAKE_FLAGS)

clean:
	rm -rf $(BUILD)
