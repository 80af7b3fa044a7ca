# `make unit-tests` builds and runs every tests/unit/test_*.c. The folder's other files are
# helpers, linked into each.
UNIT_SOURCES := $(wildcard tests/unit/*.c)
UNIT_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(filter tests/unit/test_%,$(UNIT_SOURCES)))
UNIT_HELPERS := $(patsubst %.c,$(BUILD)/%.o,$(filter-out tests/unit/test_%,$(UNIT_SOURCES)))

.PHONY: unit-programs unit-tests
unit-programs: $(UNIT_PROGRAMS)

unit-tests: $(UNIT_PROGRAMS)
	@failed=0; for program in $^; do timeout 600 $$program || failed=1; done; exit $$failed

$(UNIT_PROGRAMS): %: %.o $(UNIT_HELPERS) $(LIBRARY_OBJECTS)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(ALL_LDLIBS) $(shell $(PKG_CONFIG) --libs cmocka)

-include $(UNIT_SOURCES:%.c=$(BUILD)/%.d)
