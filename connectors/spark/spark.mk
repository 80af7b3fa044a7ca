# `make spark SPARK_HOME=DIR` builds the jar for that Spark. Without SPARK_HOME, it fetches each
# of SPARK_MINORS and builds a jar for each.
SPARK_MINORS ?= 3.5 4.0 4.1

.PHONY: spark
spark:
ifneq ($(SPARK_HOME),)
	@connectors/spark/build-jar "$(SPARK_HOME)" "$(BUILD)"
else
	@set -e; for minor in $(SPARK_MINORS); do \
	    home=$$(connectors/spark/fetch-spark $$minor); \
	    connectors/spark/build-jar "$$home" "$(BUILD)"; \
	done
endif
