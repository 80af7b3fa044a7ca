package org.apache.spark.shuffle.shufflefs;

import org.apache.spark.ShuffleDependency;
import org.apache.spark.scheduler.MapStatus;
import org.apache.spark.scheduler.MapStatus$;
import org.apache.spark.storage.BlockManagerId;

/** Before Spark 4.1, a map's status says nothing about its records. */
final class MapStatusBuilder {
    MapStatusBuilder(ShuffleDependency<?, ?, ?> dependency) {}

    void add(int partition, Object key, Object value) {}

    MapStatus build(BlockManagerId location, long[] lengths, long mapId) {
        return MapStatus$.MODULE$.apply(location, lengths, mapId);
    }
}
