# The CUDA plug-in and its tests; the Makefile includes it. `make NVCC=` leaves the plug-in out.

# An nvcc from before CUDA 11.8 does not know sm_90, and is passed over.
ifeq ($(origin NVCC),undefined)
NVCC := $(if $(SANITIZE),,$(shell nvcc --list-gpu-arch 2>/dev/null | grep -q compute_90 && command -v nvcc))
endif
CUDA_HOME ?= $(abspath $(dir $(realpath $(NVCC)))..)
CUDA_TARGETS ?= -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=[sm_90,compute_90]
PLUGIN := lib/sounder/libsounder-cuda.so
CUDA_SOURCES := $(addprefix common/model/backend/cuda/,context.c plugin.c operations.cu)
PLUGIN_SOURCES := $(CUDA_SOURCES) $(addprefix common/base/,array.c error.c text.c)

# These need no library: the models, the portable CPU code, and the test's own matrix product.
AGREEMENT_SOURCES := $(wildcard tests/gpu/*.c) \
	$(filter-out $(addprefix %/,outputs.c own_model.c pulls.c),$(wildcard common/model/*.c common/model/graph/*.c)) \
	$(addprefix common/,model/backend/cpu.c data/batch.c data/dedup.c) \
	$(addprefix common/store/,gradient.c optimizer.c schema.c shard.c) $(filter common/simd/%,$(COMMON))

BARE_C = $(CC) $(LANGUAGE) $(CFLAGS) $(SANITIZER) $(FILE_FLAGS) $(WARNINGS) -fPIC -fvisibility=hidden -MMD -MP
bare = $(patsubst %,$(BUILD)/$(1)/%.o,$(basename $(2)))

.PHONY: test-gpu
all: $(if $(NVCC),$(BUILD)/$(PLUGIN))

$(BUILD)/cuda/%.o: %.c
	@echo "cc $<"
	@mkdir -p $(@D)
	@$(BARE_C) -isystem $(CUDA_HOME)/include -c $< -o $@

$(BUILD)/cuda/%.o: %.cu
	@echo "nvcc $<"
	@mkdir -p $(@D)
	@$(NVCC) -std=c++17 -O2 -I. --extended-lambda $(CUDA_TARGETS) -Werror all-warnings \
		-Xcompiler -fPIC,-fvisibility=hidden -MMD -MP -c $< -o $@

NVCC_LINK = mkdir -p $(@D) && $(NVCC) $(CUDA_TARGETS) -o $@ $^ -lcublas -lm \
	-Xlinker -rpath,$(CUDA_HOME)/lib64

$(BUILD)/$(PLUGIN): $(call bare,cuda,$(PLUGIN_SOURCES))
	@echo "link $@"
	@$(NVCC_LINK) -shared -Xlinker --no-undefined

$(BUILD)/cuda/agreement: $(call bare,cuda,$(PLUGIN_SOURCES) $(AGREEMENT_SOURCES))
	@$(NVCC_LINK)

test-gpu: $(if $(NVCC),$(BUILD)/cuda/agreement) ## check the CUDA back end on a GPU, and time it; it needs only nvcc
	@test -n '$(NVCC)' || { echo 'No nvcc of CUDA 11.8 or later is on the PATH.' >&2; false; }
	$< --time

# ---- The same source, against an emulation of CUDA ----

EMULATION := tests/gpu/emulation
EMULATED := $(call bare,emulated,$(PLUGIN_SOURCES) $(EMULATION)/emulation.cpp)
EMULATED_CXX = mkdir -p $(@D) && $(CXX) -std=c++17 -I. -I$(EMULATION) $(library_cflags) $(CFLAGS) $(SANITIZER) \
	-Wall -Wextra -Werror -Wno-missing-field-initializers -fPIC -fvisibility=hidden -MMD -MP
EMULATED_LINK = mkdir -p $(@D) && $(CXX) $(SANITIZER) -pthread -o $@ $^ -lopenblas
EMULATED_PROGRAMS := $(PROGRAMS:$(BUILD)/%=$(BUILD)/emulated/%) $(BUILD)/emulated/$(PLUGIN)

$(BUILD)/emulated/%.o: %.c
	@mkdir -p $(@D)
	@$(BARE_C) -I$(EMULATION) -c $< -o $@

$(BUILD)/emulated/%.o: %.cu | $(BUILD)/has-test-packages
	@$(EMULATED_CXX) -x c++ -c $< -o $@

$(BUILD)/emulated/%.o: %.cpp | $(BUILD)/has-test-packages
	@$(EMULATED_CXX) -c $< -o $@

$(BUILD)/emulated/$(PLUGIN): $(EMULATED)
	@$(EMULATED_LINK) -shared

$(BUILD)/emulated/agreement: $(EMULATED) $(call bare,emulated,$(AGREEMENT_SOURCES))
	@$(EMULATED_LINK)

# A program finds the plug-in from its own path.
$(BUILD)/emulated/bin/%: $(BIN)/%
	@install -D $< $@

-include $(patsubst %.o,%.d,$(EMULATED) $(call bare,emulated,$(AGREEMENT_SOURCES)) \
	$(call bare,cuda,$(PLUGIN_SOURCES) $(AGREEMENT_SOURCES)))
