package org.apache.spark.shuffle.shufflefs;

import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.channels.WritableByteChannel;
import java.nio.file.Path;
import java.util.TreeMap;
import org.apache.spark.network.buffer.ManagedBuffer;
import org.apache.spark.network.util.AbstractFileRegion;
import org.apache.spark.storage.ShuffleBlockId;

/**
 * The blocks of one partition that another host has asked for, cut from one joined view so that
 * they need no open each. A range of partitions is in one piece only within a map, so it is served
 * alone. Bytes are read as the socket takes them: a slow peer holds one window, not its request.
 */
final class ServedRequest {
    private static final int WINDOW_BYTES = 128 << 10;

    private final Application application;
    private final int shuffleId;
    private final int start;
    private final int end;
    /** By map id. This protects it, and the fields of the chunks. */
    private final TreeMap<Long, Chunk> chunks = new TreeMap<>();
    private boolean sealed;
    private IOException failure;

    ServedRequest(Application application, ShuffleBlockId first, int end) {
        this.application = application;
        this.end = end;
        shuffleId = first.shuffleId();
        start = first.reduceId();
    }

    /** Returns null if the block does not belong with the others, or sending has begun. */
    synchronized ManagedBuffer tryAdd(ShuffleBlockId first, int blockEnd) {
        boolean alike =
            first.shuffleId() == shuffleId && first.reduceId() == start && blockEnd == end;
        boolean room = chunks.isEmpty() || end - start == 1 && !chunks.containsKey(first.mapId());
        if (sealed || !alike || !room) {
            return null;
        }
        Chunk chunk = new Chunk();
        chunks.put(first.mapId(), chunk);
        return chunk;
    }

    /** Finds where each chunk lies, when the first is needed. */
    private synchronized void seal() throws IOException {
        if (!sealed) {
            sealed = true;
            Path shuffle = application.shuffle(shuffleId);
            long[] mapIds = chunks.keySet().stream().mapToLong(Long::longValue).toArray();
            try {
                for (var view : JoinedView.cover(shuffle, start, end, mapIds, WINDOW_BYTES)) {
                    place(view);
                }
            } catch (IOException e) {
                failure = application.mount.explain(shuffle, e);
            }
        }
        if (failure != null) {
            throw failure;
        }
    }

    private void place(JoinedView view) throws IOException {
        SharedView shared = new SharedView(view);
        for (long mapId : view.mapIds) {
            Chunk chunk = chunks.get(mapId);
            chunk.shared = shared;
            shared.users += chunk.released ? 0 : 1;
        }
        for (JoinedView.Block block : view.blocks()) {
            Chunk chunk = chunks.get(block.mapId);
            chunk.offset = block.offset - chunk.length;
            chunk.length += block.length;
        }
    }

    private static final class SharedView {
        final JoinedView view;
        int users;

        SharedView(JoinedView view) {
            this.view = view;
        }
    }

    private final class Chunk extends StreamedBuffer {
        private SharedView shared;
        private long offset;
        private long length;
        private boolean released;

        @Override
        public long size() {
            try {
                seal();
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
            return length;
        }

        @Override
        public InputStream createInputStream() throws IOException {
            seal();
            return stream(shared.view::read, offset, length);
        }

        @Override
        public Object convertToNetty() throws IOException {
            seal();
            return new Region(shared.view, offset, length);
        }

        @Override
        public ManagedBuffer release() {
            synchronized (ServedRequest.this) {
                if (!released && shared != null && --shared.users == 0) {
                    shared.view.close();
                }
                released = true;
            }
            return this;
        }
    }

    private static final class Region extends AbstractFileRegion {
        private final JoinedView view;
        private final long offset;
        private final long length;
        private long sent;

        Region(JoinedView view, long offset, long length) {
            this.view = view;
            this.offset = offset;
            this.length = length;
        }

        @Override
        public long transferTo(WritableByteChannel target, long position) throws IOException {
            long part = position < length ? view.send(offset + position, length - position, target)
                                          : 0;
            sent += part;
            return part;
        }

        @Override
        public long position() {
            return 0;
        }

        @Override
        public long count() {
            return length;
        }

        @Override
        public long transferred() {
            return sent;
        }

        /** Spark releases the chunk itself. */
        @Override
        protected void deallocate() {}
    }
}
