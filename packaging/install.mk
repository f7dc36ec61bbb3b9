# Installing and packing; the Makefile includes it.

PREFIX ?= /usr/local
VERSION := $(shell sed -n 's/.*SOUNDER_VERSION "\(.*\)"/\1/p' common/base/version.h)
ROOT = $(DESTDIR)$(PREFIX)
NAMES := $(notdir $(PROGRAMS))
DOCUMENTS := README.md $(wildcard docs/*.md proto/*.proto) $(shell find examples -type f -not -name '*.pyc')
INSTALLED = $(NAMES:%=bin/%) $(NAMES:%=share/man/man1/%.1) \
	$(NAMES:%=share/bash-completion/completions/%) lib/sysusers.d/sounder.conf $(PLUGIN) \
	$(PARQUET_FILES) $(LIBRARY_FILES) $(LIBRARY_NAMES:%=lib/pkgconfig/%.pc) include/sounder.h \
	$(addprefix lib/systemd/system/,pserver@.service trainer@.service sounder-serve.service sounder.target)

# $(call put,PATH) writes standard input to that path under the prefix.
put = install -D -m 644 /dev/stdin '$(ROOT)'/$(1)

.PHONY: install uninstall deb

install: all ## install under PREFIX (/usr/local) and DESTDIR; it starts nothing
	@install -D -t '$(ROOT)/bin' $(PROGRAMS)
	@test ! -e $(BUILD)/$(PLUGIN) || install -D -m 644 $(BUILD)/$(PLUGIN) '$(ROOT)/$(PLUGIN)'
	@test ! -d $(ARROW) || { install -D -m 644 -t '$(ROOT)/lib/sounder' $(PARQUET_FILES:%=$(BUILD)/%) && \
		install -D -m 644 -t '$(ROOT)/share/doc/sounder-parquet/arrow' $(ARROW)/licenses/*; }
	@install -d '$(ROOT)/lib' && cp -d --remove-destination $(LIBRARY_FILES:%=$(BUILD)/%) '$(ROOT)/lib'
	@$(call put,include/sounder.h) < common/api/sounder.h
	@set -e; $(foreach name,$(LIBRARY_NAMES),sed -e 's|@PREFIX@|$(PREFIX)|; s|@NAME@|$(name)|' \
		-e "s|@VERSION@|$(VERSION)|; s|@NEEDS@|$$(pkg-config --libs $($(name)_NEEDS))|" \
		packaging/library.pc.in | $(call put,lib/pkgconfig/$(name).pc);)
	@[ -n '$(DESTDIR)' ] || [ "$$(id -u)" != 0 ] || PATH=$$PATH:/sbin ldconfig
	@set -e; for name in $(NAMES); do \
		$(BIN)/sounder options --man | $(call put,share/man/man1/$$name.1); \
		$(BIN)/sounder options --bash | $(call put,share/bash-completion/completions/$$name); done
	@set -e; for unit in pserver/pserver@ trainer/trainer@ serving/server/sounder-serve; do \
		sed 's|@BINDIR@|$(PREFIX)/bin|' $$unit.service.in packaging/service.conf | \
		$(call put,lib/systemd/system/$$(basename $$unit).service); done
	@$(call put,lib/systemd/system/sounder.target) < packaging/sounder.target
	@$(call put,lib/sysusers.d/sounder.conf) < packaging/sysusers.conf
	@set -e; for file in $(DOCUMENTS); do \
		install -D -m $$(test -x $$file && echo 755 || echo 644) $$file '$(ROOT)'/share/doc/sounder/$$file; done
	@echo 'installed under $(ROOT)'

uninstall: ## remove what install put there
	cd '$(ROOT)' && rm -f $(INSTALLED) && rm -rf share/doc/sounder share/doc/sounder-parquet

deb: all ## pack build/sounder_VERSION_ARCH.deb, and sounder-parquet beside it
	@.ci/packages install deb
	@rm -rf $(BUILD)/deb
	@$(MAKE) install PREFIX=/usr DESTDIR=$(BUILD)/deb/debian/sounder
	@packaging/make-deb $(BUILD)/deb $(VERSION)
