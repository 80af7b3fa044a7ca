package org.apache.spark.shuffle.shufflefs;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.shuffle.BaseShuffleHandle;
import org.apache.spark.shuffle.BlockStoreShuffleReader;
import org.apache.spark.shuffle.ShuffleReadMetricsReporter;
import org.apache.spark.shuffle.ShuffleReader;
import org.apache.spark.shuffle.sort.SortShuffleManager;
import org.apache.spark.storage.BlockId;
import org.apache.spark.storage.BlockManagerId;
import org.apache.spark.storage.ShuffleBlockId;
import scala.Tuple2;
import scala.Tuple3;
import scala.collection.Iterator;
import scala.collection.Seq;
import scala.collection.mutable.ArrayBuffer;

/**
 * Spark's own reader, which fetches, decodes, aggregates and sorts, with the blocks that are on
 * this mount replaced by the parts of a joined read. Spark lists a block as id, size and map index.
 */
final class ShuffleFsReader {
    private ShuffleFsReader() {}

    static <K, C> ShuffleReader<K, C> of(Application application, BaseShuffleHandle<K, ?, C> handle,
        int startMap, int endMap, int start, int end, TaskContext task,
        ShuffleReadMetricsReporter metrics) {
        SparkEnv env = SparkEnv.get();
        int shuffleId = handle.shuffleId();
        LocalRead local = new LocalRead(application, shuffleId, start, end, metrics);
        local.closeWith(task);

        var sources =
            new ArrayBuffer<Tuple2<BlockManagerId, Seq<Tuple3<BlockId, Object, Object>>>>();
        var listed =
            env.mapOutputTracker().getMapSizesByExecutorId(shuffleId, startMap, endMap, start, end);
        while (listed.hasNext()) {
            var source = listed.next();
            if (application.sharesMountWith(source._1().executorId())) {
                addBlocks(local, source._1(), source._2().iterator());
            } else {
                sources.$plus$eq(source);
            }
        }

        boolean batched = SortShuffleManager.canUseBatchFetch(start, end, task);
        List<LocalRead.Part> parts =
            application.settings.joins(handle.dependency()) ? local.joined(batched) : local.split();
        var blocks = new ArrayBuffer<Tuple3<BlockId, Object, Object>>();
        Map<ShuffleBlockId, LocalRead.Part> partsById = new HashMap<>();
        for (LocalRead.Part part : parts) {
            partsById.put(part.id, part);
            blocks.$plus$eq(new Tuple3<>(part.id, part.size(), part.mapIndex));
        }
        sources.$plus$eq(new Tuple2<>(env.blockManager().blockManagerId(), blocks));

        ShuffleReader<K, C> reader = new BlockStoreShuffleReader<>(handle, sources.iterator(), task,
            metrics, new LocalDecoding(env, partsById), env.blockManager(), env.mapOutputTracker(),
            batched);
        return () -> BlockResolver.offering(partsById, reader::read);
    }

    private static void addBlocks(LocalRead local, BlockManagerId executor,
        Iterator<Tuple3<BlockId, Object, Object>> blocks) {
        while (blocks.hasNext()) {
            Tuple3<BlockId, Object, Object> block = blocks.next();
            local.add(executor, ((ShuffleBlockId) block._1()).mapId(), (Integer) block._3());
        }
    }
}
