# The library that the crash tests preload into the daemon. It is never built with a sanitizer: it
# sits in front of one.
SHIM_SOURCES := $(wildcard tests/crash/shim_*.c)

$(BUILD)/shim.so: $(SHIM_SOURCES) tests/crash/shim.h
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) -U_FORTIFY_SOURCE -std=gnu11 -pthread $(WARNINGS) -O2 -g -fPIC -shared \
	    -fno-builtin -fno-omit-frame-pointer -o $@ $(SHIM_SOURCES) -ldl
