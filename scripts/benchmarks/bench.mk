# The timed side of scripts/bench.
BENCH_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard scripts/benchmarks/worker/*.c))

.PHONY: bench-worker
bench-worker:
