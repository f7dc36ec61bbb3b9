# Builds the Parquet plug-in, for parquet.mk. Arrow's libraries lie beside it, here and when installed.

PLUGINS := $(BUILD)/lib/sounder
SOURCE := common/data/io/parquet

$(PLUGINS)/libsounder-parquet.so: $(SOURCE)/plugin.cpp $(SOURCE)/plugin.h common/data/io/arrow_abi.h \
		$(PLUGINS)/libarrow.$(ARROW_SONAME) $(PLUGINS)/libparquet.$(ARROW_SONAME)
	@echo "c++ $<"
	@$(CXX) -std=c++20 -O2 -I. -isystem $(ARROW)/include -Wall -Wextra $(if $(WERROR),-Werror) -fPIC -fvisibility=hidden \
		-c $< -o $(BUILD)/parquet-plugin.o
	@$(CXX) -shared -Wl,-z,defs,-rpath,'$$ORIGIN' -o $@ $(BUILD)/parquet-plugin.o $(filter %.$(ARROW_SONAME),$^)

$(PLUGINS)/%.$(ARROW_SONAME): $(ARROW)/%.$(ARROW_SONAME)
	@mkdir -p $(@D)
	@ln -f $< $@ 2>/dev/null || cp $< $@
