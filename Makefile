PREFIX ?= $(HOME)/.local
# `make CUDA=12` builds for CUDA 12 drivers on a machine that has none, or a newer one. It is remembered.
CUDA :=
LANGEVIN := target/release/langevin
PYTHON_BIN := $(CURDIR)/.tools/python/bin
export PATH := $(PYTHON_BIN):$(PATH)

# With the whole workspace's features, the binary, the tests and the wheel share one build of the engine.
CARGO_FLAGS := --release --locked --workspace

.PHONY: build wheel package stubs demo test test-cuda lint install bundle bench toolchain

build: toolchain
	cargo build $(CARGO_FLAGS) --bins

wheel: toolchain .tools/wheel.installed
	rm -f dist/langevin-*.whl
	MATURIN_NO_MISSING_BUILD_BACKEND_WARNING=1 "$(PYTHON_BIN)/maturin" build --release --out dist

# Installs the Python package into .tools/python, whose requirements hold its dependencies.
package: wheel .tools/test.installed
	"$(PYTHON_BIN)/pip" install --quiet --disable-pip-version-check --force-reinstall --no-deps dist/langevin-*.whl

stubs: package
	"$(PYTHON_BIN)/python" scripts/write_keywords.py

toolchain:
	@scripts/set-up.sh $(CUDA)

.tools/%.installed: requirements/%.txt | toolchain
	test -x "$(PYTHON_BIN)/pip" || python3 -m venv .tools/python
	"$(PYTHON_BIN)/pip" install --quiet --disable-pip-version-check --no-compile -r $<
	touch $@

demo: build
	mkdir -p demo
	$(LANGEVIN) sample --particles 1e6 --force -o demo/figure1.h5
	$(LANGEVIN) plot demo/figure1.h5 -o demo/figure1.png
	$(LANGEVIN) train --data synthetic --method sgd --step-size 0.032 --batch 32 --steps 60 --force -o demo/sgd.h5
	$(LANGEVIN) plot demo/sgd.h5 -o demo/sgd.png
	$(LANGEVIN) train --data synthetic --method large-noise --step-size 0.032 --batch 32 --covariance 0.002 --steps 60 \
		--force -o demo/large-noise.h5
	$(LANGEVIN) plot demo/large-noise.h5 -o demo/large-noise.png
	@echo "The figures are in demo/. The networks saw synthetic images, not CIFAR-10."

# cargo ignores the tests that need a GPU or Slurm. The script runs those that this machine can.
test: package
	cargo test $(CARGO_FLAGS)
	"$(PYTHON_BIN)/python" scripts/hardware_tests.py
	"$(PYTHON_BIN)/python" -m pytest

test-cuda: export LANGEVIN_REQUIRE_CUDA = 1
test-cuda: package
	"$(PYTHON_BIN)/python" scripts/hardware_tests.py --only-gpu
	"$(PYTHON_BIN)/python" -m pytest -k cuda

lint: toolchain .tools/lint.installed
	cargo fmt --all --check
	cargo clippy $(CARGO_FLAGS) --all-targets -- -D warnings
	RUSTDOCFLAGS="-D warnings -D missing_docs" cargo doc $(CARGO_FLAGS) --no-deps --lib
	find kernels benches -name '*.cu' -o -name '*.cuh' | xargs clang-format --dry-run --Werror
	ruff format --check
	ruff check
	mypy
	shellcheck scripts/*.sh .ci/run

# The binary looks in ../lib/langevin for the CUDA libraries that the set-up fetched, so the checkout may go.
install: build
	mkdir -p "$(PREFIX)/bin" "$(PREFIX)/lib/langevin" "$(PREFIX)/share/bash-completion/completions"
	install -m 755 $(LANGEVIN) "$(PREFIX)/bin/"
	compiler=$$(sed -n 2p .tools/toolkit); \
	for library in "$${compiler%/bin/nvcc}"/lib/lib{nvrtc.so.1?,nvrtc-builtins.so.1?.?,cublas.so.1?,cublasLt.so.1?}; do \
		if [[ $$library == .tools/* && -e $$library ]]; then install -m 644 "$$library" "$(PREFIX)/lib/langevin/"; fi; done
	$(LANGEVIN) completions bash > "$(PREFIX)/share/bash-completion/completions/langevin"
install: SHELL := bash

# The programs share most of their bytes, which only the largest dictionary sees.
bundle: toolchain
	python3 scripts/bundle.py
	XZ_OPT=-9 tar -C dist -cJf dist/langevin.tar.xz langevin

bench: package .tools/bench.installed
	python3 scripts/bundle.py
	"$(PYTHON_BIN)/python" dist/langevin/benches/run.py --again --log dist/bench.jsonl
