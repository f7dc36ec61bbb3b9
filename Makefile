# `make help` lists the targets. SANITIZE=address,undefined or SANITIZE=thread builds in a folder of
# its own; WERROR=1 makes warnings errors.

comma := ,
BUILD := build$(if $(SANITIZE),/$(subst $(comma),-,$(SANITIZE)))
BIN := $(BUILD)/bin
PYTHON ?= /usr/bin/python3
JOBS ?= $(shell nproc)
MAKEFLAGS += --jobs=$(JOBS) --no-builtin-rules --no-print-directory
export PYTHON

# ---- Flags ----

# pkg-config is asked on first use, so that `make deps demo` sees what `deps` has just installed.
LIBRARIES := grpc libprotobuf-c libuv zlib libisal libzstd jansson yaml-0.1 libutf8proc libcrypto libsystemd libmicrohttpd gnutls
library_cflags = $(eval library_cflags := $$(patsubst -I%,-isystem %,$$(shell \
	pkg-config --cflags-only-I $(LIBRARIES) openblas)))$(library_cflags)
library_libs = $(eval library_libs := $$(shell pkg-config --libs $(LIBRARIES)))$(library_libs)

CFLAGS ?= -O2 -g
# -ffp-contract=off keeps a * b + c two roundings everywhere, which the same-bits promise needs.
LANGUAGE := -std=c11 -D_GNU_SOURCE -I. -isystem $(BUILD)/generated -ffp-contract=off -fno-math-errno
WARNINGS := -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wstrict-prototypes -Wmissing-prototypes \
	-Wvla -Wformat=2 $(if $(WERROR),-Werror)
SANITIZER := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
# The libraries are made of the same objects as the programs.
PLACEMENT := -fPIC -fno-semantic-interposition -fvisibility=hidden -ffunction-sections -fdata-sections
COMPILE = $(CC) $(LANGUAGE) $(PLACEMENT) $(library_cflags) $(CPPFLAGS) $(CFLAGS) $(SANITIZER) $(FILE_FLAGS) -pthread
LINK = $(CC) $(CFLAGS) $(SANITIZER) $(LDFLAGS) -pthread -Wl,--as-needed -o $@ $^ $(library_libs) -ldl -lm

AVX512 := -mavx512f -mavx512vl -mavx512dq -mavx512bw
%/simd/portable.o %/backend/cpu.o %/data/dedup.o %/prepared_row.o: FILE_FLAGS := -O3
%/simd/avx2.o %/simd/avx2.tidy %/criteo_avx2.o %/criteo_avx2.tidy: FILE_FLAGS := -O3 -mavx2
%/simd/avx512.o %/simd/avx512.tidy: FILE_FLAGS := -O3 $(AVX512)
%/simd/matmul_avx2.o %/simd/matmul_avx2.tidy: FILE_FLAGS := -mavx2 -mfma
%/simd/matmul_avx512.o %/simd/matmul_avx512.tidy: FILE_FLAGS := $(AVX512)
%/simd/matmul_avx512_bf16.o %/simd/matmul_avx512_bf16.tidy: FILE_FLAGS := $(AVX512) -mavx512bf16

# ---- Sources ----

X86_SOURCES := $(wildcard common/simd/*avx*.c)
API := $(wildcard common/api/*.c)
# Only gRPC calls its accept4(), so the linker would not take it from an archive.
ACCEPT := common/daemon/accept.c
COMMON := $(filter-out $(API) $(ACCEPT) $(if $(filter x86_64,$(shell uname -m)),,$(X86_SOURCES)), \
	$(wildcard common/*/*.c common/*/*/*.c))
PSERVER_MAIN := pserver/main.c $(ACCEPT)
PSERVER := $(filter-out $(PSERVER_MAIN),$(wildcard pserver/*.c))
CLI := $(wildcard cli/*.c)
LIBRARY := $(wildcard trainer/library/*.c)
TRAINER := $(filter-out $(LIBRARY),$(wildcard trainer/*/*.c))
SERVING := $(wildcard serving/*.c)
SERVER := $(wildcard serving/server/*.c)
PRODUCT := $(COMMON) $(API) $(PSERVER) $(TRAINER) $(LIBRARY) $(SERVING) $(SERVER) $(CLI) $(PSERVER_MAIN) trainer/main.c
TEST_SOURCES := $(wildcard tests/*/*.c)
PROTO := $(patsubst %.proto,$(BUILD)/generated/%.pb-c,$(wildcard proto/*.proto))
PROGRAMS := $(BIN)/pserver $(BIN)/trainer $(BIN)/sounder
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))

objects = $(patsubst %.c,$(BUILD)/objects/%.o,$(1))

# ---- Build ----

.PHONY: all help deps system-deps lint-deps demo docs clean test test-unit test-system test-oracle test-cluster soak fuzz bench bench-scale \
	bench-endless bench-saves bench-scoring bench-serving bench-modes bench-models bench-trainers bench-latency bench-parquet bench-auto bench-peers format lint lint-structure lint-python
.SECONDARY:
.DELETE_ON_ERROR:

all: $(PROGRAMS) ## build pserver, trainer and sounder into build/bin, and the libraries into build/lib

help: ## list the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-12s %s\n", $$1, $$2 }' \
		$(filter-out %.d,$(MAKEFILE_LIST))

system-deps:
	@.ci/packages install build test

# tritonclient[grpc,http], in a release that works with Debian's grpcio, protobuf and NumPy.
TRITON_CLIENT := tritonclient==2.45.0 python-rapidjson==1.20 geventhttpclient==2.0.2 gevent==24.11.1 \
	greenlet==3.1.1 zope.event==5.0 zope.interface==7.2 brotli==1.1.0 certifi==2024.8.30 six==1.16.0

deps: system-deps arrow ## install what the build and the tests need (from Debian and PyPI)
	@test -d build/python/tensorboard || \
		$(PYTHON) -m pip install --quiet --no-deps --upgrade --target build/python \
		safetensors 'pyarrow<21' absl-py 'tensorboard<2.20' || \
		echo 'Without PyPI, the tests of safetensors, Parquet and TensorBoard are skipped.'
	@test -d build/python/triton/tritonclient || \
		$(PYTHON) -m pip install --quiet --no-deps --upgrade --target build/python/triton \
		$(TRITON_CLIENT) || echo 'Without PyPI, the tests of sounder serve are skipped.'

lint-deps: | $(filter deps,$(MAKECMDGOALS)) ## install what `make lint` needs
	@.ci/packages install lint arm64

$(BUILD)/has-%-packages: .ci/packages | $(filter deps lint-deps,$(MAKECMDGOALS))
	@.ci/packages check $*
	@mkdir -p $(@D) && touch $@

$(BUILD)/generated/%.pb-c.c $(BUILD)/generated/%.pb-c.h: %.proto | $(BUILD)/has-build-packages
	@mkdir -p $(BUILD)/generated
	protoc --c_out=$(BUILD)/generated $<

%.pb-c.o: %.pb-c.c Makefile
	@$(COMPILE) -c $< -o $@

$(BUILD)/objects/%.o: %.c $(PROTO:=.h) Makefile
	@echo "cc $<"
	@mkdir -p $(@D)
	@$(COMPILE) $(WARNINGS) -MMD -MP -c $< -o $@

$(BUILD)/libcommon.a: $(call objects,$(COMMON)) $(PROTO:=.o)
$(BUILD)/libpserver.a: $(call objects,$(PSERVER))
$(BUILD)/libtrainer.a: $(call objects,$(TRAINER))
$(BUILD)/libserving.a: $(call objects,$(SERVING) $(SERVER))
$(BUILD)/%.a:
	@rm -f $@ && $(AR) rcs $@ $^

$(BIN)/pserver: $(call objects,$(PSERVER_MAIN)) $(BUILD)/libpserver.a $(BUILD)/libcommon.a
$(BIN)/trainer: $(call objects,trainer/main.c) $(BUILD)/libtrainer.a $(BUILD)/libcommon.a
$(BIN)/sounder: $(call objects,$(CLI) $(ACCEPT)) $(BUILD)/libserving.a $(BUILD)/libtrainer.a $(BUILD)/libcommon.a
$(PROGRAMS):
	@echo "link $@"
	@mkdir -p $(@D)
	@$(LINK)

demo: all ## train on synthetic data with 2 pservers and 2 trainers
	@mkdir -p build/demo
	$(BIN)/sounder synth --examples 200000 --seed 1 --output build/demo/train.tsv
	$(BIN)/sounder synth --examples 20000 --seed 2 --output build/demo/test.tsv
	$(BIN)/sounder run --config examples/demo.env

docs: $(BIN)/sounder ## rewrite docs/options.md from the options table
	$(BIN)/sounder options > docs/options.md

clean: ## remove build/
	rm -rf build

include common/data/io/parquet/parquet.mk
include common/model/backend/cuda/cuda.mk
include packaging/library.mk
include packaging/install.mk
include packaging/wheel.mk

# ---- Tests ----

$(call objects,$(TEST_SOURCES)): | $(BUILD)/has-test-packages

$(BUILD)/tests/%: $(BUILD)/objects/tests/%.o $(BUILD)/libpserver.a $(BUILD)/libtrainer.a \
		$(BUILD)/libserving.a $(BUILD)/libcommon.a
	@mkdir -p $(@D)
	@$(LINK) -lcmocka

$(BUILD)/tests/%.so: tests/%.c
	@mkdir -p $(@D)
	@$(CC) $(LANGUAGE) $(CFLAGS) $(WARNINGS) -shared -fPIC $< -o $@

$(BUILD)/generated/sounder_pb2.py: proto/sounder.proto $(PROTO:=.h)
	protoc -Iproto --python_out=$(@D) $<

# gRPC and OpenBLAS are not instrumented, so ThreadSanitizer cannot judge what they do inside.
export TSAN_OPTIONS ?= ignore_noninstrumented_modules=1 halt_on_error=1

SYSTEM_TEST_NEEDS := all $(EMULATED_PROGRAMS) $(BUILD)/emulated/agreement \
	 $(BUILD)/generated/sounder_pb2.py $(BUILD)/has-test-packages \
	$(BUILD)/tests/system/count_allocations.so $(BUILD)/tests/system/known_gradients \
	$(BUILD)/tests/system/large_exchange $(BUILD)/tests/system/slow_disk.so $(EXAMPLES) \
	$(BUILD)/tests/system/score_under_load $(BUILD)/tests/system/late_name.so
# Each program's output is printed in one piece.
RUN_UNIT_TESTS = @printf '%s\n' $(UNIT_TESTS) | xargs -n 1 -P $(JOBS) \
	sh -c 'output=$$("$$0" 2>&1); status=$$?; printf "%s\n" "$$output"; exit $$status'
RUN_SYSTEM_TESTS = BUILD_DIR=$(BUILD) SANITIZE=$(SANITIZE) $(PYTHON) -m pytest -q -rs -n 4 \
	-p no:cacheprovider tests/system $(PYTEST_FLAGS)

test: $(UNIT_TESTS) $(SYSTEM_TEST_NEEDS) ## run every test
	$(RUN_UNIT_TESTS)
	$(RUN_SYSTEM_TESTS)

test-unit: $(UNIT_TESTS) ## run the unit tests (cmocka)
	$(RUN_UNIT_TESTS)

test-system: $(SYSTEM_TEST_NEEDS) ## run the system tests (pytest; PYTEST_FLAGS='-k NAME' picks some)
	$(RUN_SYSTEM_TESTS)

test-oracle: all $(BUILD)/tests/oracle/run_graph ## check the models and optimizers against PyTorch, which it installs
	@.ci/packages install oracle
	BUILD_DIR=$(BUILD) $(PYTHON) -m pytest -q -n 2 -p no:cacheprovider tests/oracle $(PYTEST_FLAGS)

test-cluster: $(PROGRAMS) ## run systemd, Slurm, mpirun and the packages in namespaces (as root; it installs them)
	@[ "$$(id -u)" != 0 ] || .ci/packages install cluster deb
	BUILD_DIR=$(BUILD) $(PYTHON) -m pytest -q -rs -n 3 -p no:cacheprovider tests/cluster $(PYTEST_FLAGS)

soak: $(SYSTEM_TEST_NEEDS) ## run the longest tests, and random jobs under random faults (SOAK_FLAGS='--seed N --seconds S')
	$(RUN_SYSTEM_TESTS) -m soak
	BUILD_DIR=$(BUILD) $(PYTHON) tests/soak/soak.py $(SOAK_FLAGS)

FUZZ_SECONDS ?= 60
FUZZ_FORMATS := any criteo csv slot multislot ctr libsvm libffm vw jsonl
FUZZ_TARGETS ?= fuzz-checkpoint fuzz-safetensors fuzz-request fuzz-model fuzz-serve-http \
	fuzz-serve-grpc $(FUZZ_FORMATS:%=fuzz-data-%)

fuzz: ## fuzz the readers of data, model files, checkpoints, safetensors and requests (FUZZ_SECONDS each; FUZZ_FLAGS go to libFuzzer)
	@.ci/packages install fuzz
	@$(MAKE) CC=clang SANITIZE=address,undefined,fuzzer-no-link \
		CPPFLAGS=-DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION $(FUZZ_TARGETS)

$(BUILD)/tests/fuzz/%: LDFLAGS += -fsanitize=fuzzer
# No target uses these unrolled kernels, and clang takes minutes to instrument them.
$(if $(findstring fuzzer,$(SANITIZE)),%/matmul_avx2.o %/matmul_avx512.o %/matmul_avx512_bf16.o): SANITIZER :=

RUN_FUZZER = mkdir -p $(BUILD)/$@/corpus && cd $(BUILD)/$@ && FUZZ_FORMAT=$* $(CURDIR)/$< \
	-max_total_time=$(FUZZ_SECONDS) -close_fd_mask=2 -verbosity=0 -print_final_stats=1 $(FUZZ_FLAGS) corpus

fuzz-data-%: $(BUILD)/tests/fuzz/data
	$(RUN_FUZZER) $(CURDIR)/tests/fixtures/formats $(CURDIR)/tests/fixtures/format-1 -max_len=2048

fuzz-model: $(BUILD)/tests/fuzz/model
	$(RUN_FUZZER) $(CURDIR)/examples/models $(CURDIR)/tests/fixtures/model-files -max_len=4096

fuzz-serve-%: export FUZZ_FIXTURES := $(CURDIR)/tests/fixtures
fuzz-serve-%: $(BUILD)/tests/fuzz/serve_%
	$(RUN_FUZZER) -max_len=4096

fuzz-checkpoint: $(BUILD)/tests/fuzz/checkpoint
	$(RUN_FUZZER) $(CURDIR)/tests/fixtures/format-1 $(CURDIR)/tests/fixtures/incremental

fuzz-%: $(BUILD)/tests/fuzz/%
	$(RUN_FUZZER) $(CURDIR)/tests/fixtures/format-1

bench: all $(BUILD)/tests/bench/matmul ## time three workloads beside their matrix products
	$(PYTHON) tests/bench/bench.py $(BUILD) $(BENCH_FLAGS)

bench-scale: all $(BUILD)/tests/bench/table ## measure start-up, memory, 32 trainers and slow links (as root)
	$(PYTHON) tests/bench/scale.py $(BUILD) $(BENCH_FLAGS)

bench-endless: all ## stream 50M ids through limited pservers, and soak them for 20 minutes
	$(PYTHON) tests/bench/endless.py $(BUILD) $(BENCH_FLAGS)

bench-saves: all ## measure the pause of a save, deltas and restores, at 20M embeddings
	$(PYTHON) tests/bench/saves.py $(BUILD) $(BENCH_FLAGS)

bench-scoring: all $(BUILD)/tests/bench/scoring ## measure libsounder-score's latency
	tests/bench/scoring.sh $(BUILD)

bench-serving: all $(BUILD)/tests/bench/scoring $(BUILD)/tests/bench/serving_load ## measure sounder serve's speed, and its latency while deltas arrive
	$(PYTHON) tests/bench/serving.py $(BUILD) $(BENCH_FLAGS)

bench-modes: all ## measure each mode's AUC, speed and traffic (TRAIN=... TEST=...)
	$(PYTHON) tests/bench/modes.py $(BUILD) --train '$(TRAIN)' --test '$(TEST)' $(BENCH_FLAGS)

bench-models: all ## measure each head of some model files (TRAIN=... TEST=... BENCH_FLAGS='A.yaml B.yaml')
	$(PYTHON) tests/bench/model_files.py $(BUILD) --train '$(TRAIN)' --test '$(TEST)' $(BENCH_FLAGS)

bench-trainers: all ## measure each mode's AUC on 2 to 32 trainers (TRAIN=... TEST=...)
	$(PYTHON) tests/bench/trainers.py $(BUILD) --train '$(TRAIN)' --test '$(TEST)' $(BENCH_FLAGS)

bench-latency: all ## measure 16 async trainers' AUC and speed behind a slow link
	$(PYTHON) tests/bench/latency.py $(BUILD) $(BENCH_FLAGS)

bench-parquet: all ## time criteo-small from Parquet beside plain text
	$(PYTHON) tests/bench/parquet.py $(BUILD) $(BENCH_FLAGS)

bench-auto: all ## compare --auto with LightGBM and logistic regression (REAL_DATA=...)
	$(PYTHON) tests/bench/auto.py $(BUILD) --data '$(REAL_DATA)' $(BENCH_FLAGS)

bench-peers: all ## time Sounder beside TensorFlow, PyTorch, Vowpal Wabbit and Paddle (PEERS_DIR=...)
	$(PYTHON) tests/bench/bench_peers.py $(BUILD) $(BENCH_FLAGS)

include tests/release.mk
include tests/python/python.mk

# ---- Lint ----

C_FILES := $(shell find common pserver trainer serving cli tests examples -name '*.[ch]' -o -name '*.inc' -o -name '*.cu*' \
	-o -name '*.cpp')
ARM64_SOURCES := $(filter-out $(X86_SOURCES),$(wildcard common/simd/*.c))

format: ## lay out the C code
	@clang-format -i $(C_FILES)

# How far the analyser follows each function's paths. Its own default, 225000, takes six times as long.
ANALYZER_STEPS ?= 30000
ANALYZER := -Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_STEPS)

$(BUILD)/lint/%.tidy: %.c $(PROTO:=.h) .clang-tidy | $(BUILD)/has-lint-packages
	@echo "lint $<"
	@mkdir -p $(@D)
	@$(COMPILE) $(WARNINGS) -Werror -MMD -MP -MT $@ -MF $@.d -c $< -o /dev/null
	@$(if $(filter tests/%,$<),true,clang-tidy --quiet $< -- $(LANGUAGE) $(library_cflags) \
		$(FILE_FLAGS) $(ANALYZER) > $@.log 2>&1 || { cat $@.log; false; })
	@touch $@

$(BUILD)/lint/common/model/backend/cuda/%.tidy: FILE_FLAGS := -I$(EMULATION)

LINTED := $(PRODUCT) $(TEST_SOURCES) $(wildcard examples/*/*.c) $(filter %.c,$(CUDA_SOURCES))

TIDIED := $(patsubst %.c,$(BUILD)/lint/%.tidy,$(LINTED))

lint-structure: $(call objects,$(PRODUCT)) ## check that includes and calls point one way
	@.ci/check-structure $^

RUFF_VERSION := 0.17.5
RUFF := build/ruff-$(RUFF_VERSION)/bin/ruff

$(RUFF): | $(BUILD)/has-lint-packages
	$(PYTHON) -m pip install --quiet --upgrade --target $(@D:/bin=) ruff==$(RUFF_VERSION)

lint-python: $(RUFF) $(BUILD)/has-lint-packages ## check the Python code with ruff and mypy
	$(RUFF) check --quiet python packaging tests examples .ci/check-structure
	$(PYTHON) -m mypy --cache-dir $(BUILD)/mypy python packaging tests/bench examples

lint: lint-structure lint-python $(TIDIED) $(BUILD)/has-arm64-packages ## check that, layout, warnings and scripts
	@clang-format --dry-run --Werror $(C_FILES)
	for source in $(ARM64_SOURCES); do \
		aarch64-linux-gnu-gcc $(LANGUAGE) -O2 $(WARNINGS) -Werror -c $$source -o /dev/null || exit; done
	shellcheck .ci/run .ci/packages packaging/make-deb packaging/postinst \
		$(shell find examples tests -name '*.sh')

-include $(TIDIED:=.d) $(patsubst %.o,%.d,$(call objects,$(PRODUCT) $(TEST_SOURCES)))
