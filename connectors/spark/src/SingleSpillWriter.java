package org.apache.spark.shuffle.shufflefs;

import java.io.DataInputStream;
import java.io.File;
import java.io.IOException;
import org.apache.spark.io.NioBufferedFileInputStream;
import org.apache.spark.shuffle.api.SingleSpillShuffleMapOutputWriter;

/** Takes a map that Spark has already written, and counted, as one file on its local disk. */
final class SingleSpillWriter implements SingleSpillShuffleMapOutputWriter {
    private final Application application;
    private final int shuffleId;
    private final long mapId;

    SingleSpillWriter(Application application, int shuffleId, long mapId) {
        this.application = application;
        this.shuffleId = shuffleId;
        this.mapId = mapId;
    }

    @Override
    public void transferMapSpillFile(File spill, long[] lengths, long[] checksums)
        throws IOException {
        Attempt attempt = new Attempt(application, shuffleId, mapId, lengths.length, false);
        byte[] bytes = new byte[64 << 10];
        try (DataInputStream input = new DataInputStream(new NioBufferedFileInputStream(spill))) {
            for (int partition = 0; partition < lengths.length; partition++) {
                attempt.select(partition);
                for (long left = lengths[partition]; left > 0; left -= bytes.length) {
                    int part = (int) Math.min(left, bytes.length);
                    input.readFully(bytes, 0, part);
                    attempt.write(bytes, 0, part);
                }
            }
        }
        attempt.commit(checksums);
        MapOutputWriter.reportWriteTime(attempt);
    }
}
