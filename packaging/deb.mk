# `make deb` builds $(BUILD)/shufflefs_VERSION_ARCH.deb, after `scripts/setup deb`.
.PHONY: deb
deb:
	packaging/build-deb $(BUILD) $(VERSION)
