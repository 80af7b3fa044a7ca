package org.apache.spark.shuffle.shufflefs;

import org.apache.spark.ShuffleDependency;
import org.apache.spark.scheduler.MapStatus;
import org.apache.spark.scheduler.MapStatus$;
import org.apache.spark.shuffle.checksum.RowBasedChecksum;
import org.apache.spark.storage.BlockManagerId;

/** Since Spark 4.1, a map's status may sum its records, to tell whether a rerun gave the same. */
final class MapStatusBuilder {
    private final RowBasedChecksum[] checksums;

    MapStatusBuilder(ShuffleDependency<?, ?, ?> dependency) {
        checksums = dependency.rowBasedChecksums();
    }

    void add(int partition, Object key, Object value) {
        if (checksums.length > 0) {
            checksums[partition].update(key, value);
        }
    }

    MapStatus build(BlockManagerId location, long[] lengths, long mapId) {
        long checksum = RowBasedChecksum.getAggregatedChecksumValue(checksums);
        return MapStatus$.MODULE$.apply(location, lengths, mapId, checksum);
    }
}
