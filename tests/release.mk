# Holds today's build to the last release; the Makefile includes it.

RELEASE_COMMIT := 2a95806
RELEASE_TREE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/sounder/release-$(RELEASE_COMMIT)

.PHONY: release-build compare-release bench-readers release-fixtures

# The tree gets its name only when it is whole.
$(RELEASE_TREE)/Makefile:
	@git cat-file -e '$(RELEASE_COMMIT)^{commit}' || \
		{ echo 'This needs the git history back to $(RELEASE_COMMIT).' >&2; false; }
	@mkdir -p $(dir $(RELEASE_TREE))
	partial=$$(mktemp -d $(RELEASE_TREE).XXXXXX) && \
		git archive $(RELEASE_COMMIT) | tar -x -C $$partial && mv -T $$partial $(RELEASE_TREE)

release-build: $(RELEASE_TREE)/Makefile
	@$(MAKE) -C $(RELEASE_TREE) all BUILD=build SANITIZE= NVCC=

compare-release: all release-build ## compare speed and model hashes with the last release's
	$(PYTHON) tests/bench/compare_release.py $(BUILD) $(RELEASE_TREE)/build $(BENCH_FLAGS)

bench-readers: all release-build ## measure many trainers' CPU time on few files, today and in that release
	$(PYTHON) tests/bench/readers.py $(BUILD) $(RELEASE_TREE)/build $(BENCH_FLAGS)

release-fixtures: release-build ## have the last release write its files in tests/fixtures anew
	BUILD_DIR=$(RELEASE_TREE)/build $(PYTHON) tests/system/write_release_fixtures.py
