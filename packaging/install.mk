# `make install` and `make uninstall`, which honour PREFIX, DESTDIR and the folders below.
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
MANDIR ?= $(PREFIX)/share/man
DOCDIR ?= $(PREFIX)/share/doc/shufflefs
UNITDIR ?= $(PREFIX)/lib/systemd/system
COMPLETIONDIR ?= $(PREFIX)/share/bash-completion/completions
INSTALL ?= install

MANUAL := README.md CHANGELOG.md $(wildcard docs/*.* docs/examples/*.*)

.PHONY: man install uninstall
man: $(BUILD)/shufflefs.1 $(BUILD)/shufflefs.5

$(BUILD)/shufflefs.1: SUMMARY := mount a shuffle filesystem, and run maps on it
$(BUILD)/shufflefs.1: docs/command.md docs/run.md docs/records.md
$(BUILD)/shufflefs.5: SUMMARY := the files under a mount of the shuffle filesystem
$(BUILD)/shufflefs.5: docs/filesystem.md
$(BUILD)/shufflefs.1 $(BUILD)/shufflefs.5: packaging/man-page
	@mkdir -p $(@D)
	packaging/man-page $(subst .,,$(suffix $@)) $(VERSION) '$(SUMMARY)' $(filter %.md,$^) >$@.new
	mv $@.new $@

# $(call installed_files,ACTION) runs ACTION SOURCE TARGET for each file. It is the one list that
# both installing and uninstalling go by.
define installed_files
$(call $1,$(BUILD)/shufflefs,$(BINDIR)/shufflefs)
$(call $1,$(BUILD)/shufflefs.1,$(MANDIR)/man1/shufflefs.1)
$(call $1,$(BUILD)/shufflefs.5,$(MANDIR)/man5/shufflefs.5)
$(call $1,packaging/shufflefs.bash,$(COMPLETIONDIR)/shufflefs)
$(call $1,packaging/shufflefs@.service,$(UNITDIR)/shufflefs@.service)
$(foreach file,$(MANUAL),$(call $1,$(file),$(DOCDIR)/$(file))
)
endef
install_file = $(INSTALL) -D -m $$(test -x $1 && echo 755 || echo 644) $1 '$(DESTDIR)$2'
remove_file = rm -f '$(DESTDIR)$2'

install: all man
	@$(call installed_files,install_file)
	@sed -i 's|@BINDIR@|$(BINDIR)|' '$(DESTDIR)$(UNITDIR)/shufflefs@.service'
	@echo 'Installed $(DESTDIR)$(BINDIR)/shufflefs; see man shufflefs'

uninstall:
	@$(call installed_files,remove_file)
	@test ! -d '$(DESTDIR)$(DOCDIR)' || find '$(DESTDIR)$(DOCDIR)' -type d -empty -delete
