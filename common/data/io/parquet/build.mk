# Builds the Parquet plug-in, for parquet.mk. Arrow's libraries lie beside it, here and when installed.

PLUGINS := $(BUILD)/lib/sounder
SOURCE := common/data/io/parquet
OBJECTS := $(patsubst %.cpp,$(BUILD)/objects/%.o,$(wildcard $(SOURCE)/*.cpp))

$(PLUGINS)/libsounder-parquet.so: $(OBJECTS) $(PLUGINS)/libarrow.$(ARROW_SONAME) $(PLUGINS)/libparquet.$(ARROW_SONAME)
	@echo "link $@"
	@$(CXX) -shared -Wl,-z,defs,-rpath,'$$ORIGIN' -o $@ $^

$(BUILD)/objects/%.o: %.cpp $(wildcard $(SOURCE)/*.h $(SOURCE)/*.mk) common/data/io/arrow_abi.h
	@echo "c++ $<"
	@mkdir -p $(@D)
	@$(CXX) -std=c++20 -O3 -I. -isystem $(ARROW)/include -Wall -Wextra $(if $(WERROR),-Werror) \
		-fPIC -fvisibility=hidden -c $< -o $@

$(PLUGINS)/%.$(ARROW_SONAME): $(ARROW)/%.$(ARROW_SONAME)
	@mkdir -p $(@D)
	@ln -f $< $@ 2>/dev/null || cp $< $@
