# The Parquet plug-in; the Makefile includes it. It is built once `make deps` has fetched Arrow.

# Debian has no Arrow. Its makers' wheel holds the C++ libraries and headers, which need no Python.
ARROW_VERSION := 27.0.0
ARROW_SONAME := so.2700
ARROW ?= build/arrow-$(ARROW_VERSION)
PARQUET_PLUGIN := lib/sounder/libsounder-parquet.so
PARQUET_FILES := $(PARQUET_PLUGIN) $(addprefix lib/sounder/,libarrow.$(ARROW_SONAME) libparquet.$(ARROW_SONAME))

.PHONY: arrow parquet-if-fetched

arrow: | $(if $(filter deps,$(MAKECMDGOALS)),system-deps)
	@test -d $(ARROW) || { rm -rf $(ARROW).tmp && \
		$(PYTHON) -m pip install --quiet --no-deps --no-compile --only-binary :all: --target $(ARROW).tmp \
			pyarrow==$(ARROW_VERSION) && mkdir $(ARROW).tmp/kept && cd $(ARROW).tmp && \
		mv pyarrow/include pyarrow/libarrow.$(ARROW_SONAME) pyarrow/libparquet.$(ARROW_SONAME) \
			*.dist-info/licenses kept && cd $(CURDIR) && mv $(ARROW).tmp/kept $(ARROW) && rm -r $(ARROW).tmp; } || \
		echo 'Without PyPI there is no Arrow, so this build will not read Parquet.'

# Whether Arrow is there is known only once `deps` has run.
all: parquet-if-fetched
parquet-if-fetched: | $(filter deps,$(MAKECMDGOALS))
	@test ! -d $(ARROW) || $(MAKE) --silent -f common/data/io/parquet/build.mk $(PARQUET_FILES:%=$(BUILD)/%) \
		BUILD=$(BUILD) ARROW=$(ARROW) ARROW_SONAME=$(ARROW_SONAME) CXX='$(CXX)'
