# The program with which the tests read and write by each system call.
$(BUILD)/transfer: tests/kernel/transfer.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) -std=gnu11 $(WARNINGS) -O2 -g -o $@ $< -luring -laio

$(BUILD)/tests/kernel/Copy.class: tests/kernel/Copy.java
	javac -Xlint -Werror -d $(@D) $<
