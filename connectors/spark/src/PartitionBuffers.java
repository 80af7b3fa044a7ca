package org.apache.spark.shuffle.shufflefs;

import java.io.IOException;
import java.io.OutputStream;
import java.util.Arrays;
import org.apache.spark.TaskContext;
import org.apache.spark.memory.MemoryConsumer;
import org.apache.spark.memory.MemoryMode;

/**
 * Gathers bytes by partition, in memory that Spark grants. A partition leaves as a run when it has
 * enough for one, and all do when memory is short. A run may end anywhere, even within a record.
 */
final class PartitionBuffers extends MemoryConsumer {
    interface RunSink {
        void accept(int partition, byte[] bytes, int length) throws IOException;
    }

    private static final int FIRST_BYTES = 256;
    private static final int RUN_BYTES = 256 << 10;
    /** Memory is asked for in these steps. One is always allowed, so a starved task goes on. */
    private static final long STEP_BYTES = 1 << 20;

    private final Thread owner = Thread.currentThread();
    private final RunSink sink;
    private final byte[][] buffers;
    private final int[] lengths;
    private long heldBytes;
    private long peakBytes;

    PartitionBuffers(TaskContext task, int partitions, RunSink sink) {
        super(task.taskMemoryManager(), MemoryMode.ON_HEAP);
        this.sink = sink;
        buffers = new byte[partitions][];
        lengths = new int[partitions];
    }

    /** A stream into whichever partition its field names. */
    final class Stream extends OutputStream {
        private final byte[] single = new byte[1];
        int partition;

        Stream(int partition) {
            this.partition = partition;
        }

        @Override
        public void write(int value) throws IOException {
            single[0] = (byte) value;
            write(single, 0, 1);
        }

        @Override
        public void write(byte[] bytes, int offset, int length) throws IOException {
            for (int done = 0; done < length;) {
                if (buffers[partition] == null || lengths[partition] == buffers[partition].length) {
                    makeRoom(partition, length - done);
                }
                byte[] buffer = buffers[partition];
                int part = Math.min(length - done, buffer.length - lengths[partition]);
                System.arraycopy(bytes, offset + done, buffer, lengths[partition], part);
                lengths[partition] += part;
                done += part;
            }
        }
    }

    private void makeRoom(int partition, int wanted) throws IOException {
        int full = lengths[partition];
        if (full == RUN_BYTES) {
            emit(partition);
            return;
        }
        int size = (int) Math.min(RUN_BYTES, Math.max(FIRST_BYTES, 2L * full + wanted));
        if (!reserve(size - full)) {
            drain();
        }
        // Asking for memory can end in a drain too, by way of another consumer's spill.
        byte[] kept = buffers[partition];
        buffers[partition] = kept == null ? new byte[size] : Arrays.copyOf(kept, size);
        heldBytes += size - lengths[partition];
        peakBytes = Math.max(peakBytes, heldBytes);
    }

    private boolean reserve(int bytes) {
        if (heldBytes + bytes > getUsed() + STEP_BYTES) {
            acquireMemory(STEP_BYTES);
        }
        return heldBytes + bytes <= getUsed() + STEP_BYTES;
    }

    private void emit(int partition) throws IOException {
        if (lengths[partition] > 0) {
            sink.accept(partition, buffers[partition], lengths[partition]);
            lengths[partition] = 0;
        }
    }

    /** Sends on all that is held, and gives the memory back. */
    void drain() throws IOException {
        for (int partition = 0; partition < buffers.length; partition++) {
            emit(partition);
        }
        discard();
    }

    void discard() {
        Arrays.fill(buffers, null);
        Arrays.fill(lengths, 0);
        heldBytes = 0;
        freeMemory(getUsed());
    }

    long peakBytes() {
        return peakBytes;
    }

    /** Nothing here is locked, so only the task's own thread may take the memory away. */
    @Override
    public long spill(long wanted, MemoryConsumer trigger) throws IOException {
        if (trigger == this || Thread.currentThread() != owner) {
            return 0;
        }
        long freed = getUsed();
        drain();
        return freed;
    }
}
