# libsounder and libsounder-score; the Makefile includes it.

LIBRARY_NAMES := sounder sounder-score
SONAME_VERSION := 1
LIBRARY_FILES := $(foreach name,$(LIBRARY_NAMES),$(addprefix lib/lib$(name),.a .so .so.$(SONAME_VERSION)))

# What each needs, by pkg-config's names.
sounder-score_NEEDS := jansson yaml-0.1 libutf8proc libisal libzstd
sounder_NEEDS := $(sounder-score_NEEDS) grpc gpr libprotobuf-c libcrypto

all: $(LIBRARY_FILES:%=$(BUILD)/%)

# The part of common/ that knows neither gRPC nor protobuf. `make lint` checks that serving/ needs no more.
NETWORKED := common/rpc/% common/cluster/% common/daemon/% \
	$(addprefix common/checkpoint/,export.c handler.c reshape.c restore.c)
$(BUILD)/liboffline.a: $(call objects,$(filter-out $(NETWORKED),$(COMMON)))

$(BUILD)/objects/libsounder.o: $(call objects,$(LIBRARY) $(API)) $(BUILD)/libtrainer.a $(BUILD)/libcommon.a
$(BUILD)/objects/libsounder.o: OWN := $(addprefix sounder_,connect declare declare_from pull push wait save finish close listen)
$(BUILD)/objects/libsounder-score.o: $(call objects,$(SERVING) $(API)) $(BUILD)/liboffline.a
$(BUILD)/objects/libsounder-score.o: OWN := $(addprefix sounder_,score score_heads score_arrow scorer_open scorer_heads scorer_swap scorer_close)

# One object of all that the entry points reach, in which only they are global.
$(LIBRARY_NAMES:%=$(BUILD)/objects/lib%.o):
	@$(LD) -r --gc-sections $(OWN:%=--require-defined=%) -o $@ $^
	@objcopy $(OWN:%=--keep-global-symbol=%) --strip-unneeded $@

$(BUILD)/lib/lib%.a: $(BUILD)/objects/lib%.o
	@mkdir -p $(@D)
	@rm -f $@ && $(AR) rcs $@ $^

# gRPC's threads outlive a dlclose().
$(BUILD)/lib/lib%.so.$(SONAME_VERSION): $(BUILD)/objects/lib%.o
	@echo "link $@"
	@mkdir -p $(@D)
	@$(CC) $(SANITIZER) $(LDFLAGS) -shared -pthread -Wl,-soname,$(@F),--as-needed,-z,nodelete \
		$(if $(SANITIZE),,-z defs) -o $@ $^ $$(pkg-config --libs $($*_NEEDS)) -ldl -lm

$(BUILD)/lib/lib%.so: $(BUILD)/lib/lib%.so.$(SONAME_VERSION)
	@ln -sf $(<F) $@

# The examples, and the libraries' own test and benchmarks, see only sounder.h and a static library.
EXAMPLES := $(BUILD)/examples/factorisation/factorise $(BUILD)/examples/serving/score
SCORING_PROGRAMS := $(BUILD)/tests/system/score_under_load $(BUILD)/tests/bench/scoring
TRAINING_PROGRAMS := $(BUILD)/tests/bench/many_tables
$(filter %/factorise,$(EXAMPLES)) $(TRAINING_PROGRAMS): $(BUILD)/lib/libsounder.a
$(filter %/score,$(EXAMPLES)) $(SCORING_PROGRAMS): $(BUILD)/lib/libsounder-score.a
$(BUILD)/lint/examples/%.tidy: FILE_FLAGS := -Icommon/api

$(EXAMPLES) $(SCORING_PROGRAMS) $(TRAINING_PROGRAMS): $(BUILD)/%: %.c
	@mkdir -p $(@D)
	@$(LINK) $(LANGUAGE) -Icommon/api $(WARNINGS)
