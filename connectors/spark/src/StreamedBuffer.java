package org.apache.spark.shuffle.shufflefs;

import io.netty.handler.stream.ChunkedStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import org.apache.spark.network.buffer.ManagedBuffer;

/** Bytes that Spark takes for a block, and that are read from the mount as they are needed. */
abstract class StreamedBuffer extends ManagedBuffer {
    interface Source {
        int read(long offset, byte[] bytes, int start, int most) throws IOException;
    }

    /** A stream of part of the source. Closing it releases the buffer. */
    final InputStream stream(Source source, long from, long length) {
        return new InputStream() {
            private final byte[] single = new byte[1];
            private long done;

            @Override
            public int read() throws IOException {
                return read(single, 0, 1) < 0 ? -1 : single[0] & 0xff;
            }

            /** Reads all that was asked for, as a file would: some decoders count on it. */
            @Override
            public int read(byte[] bytes, int start, int most) throws IOException {
                int wanted = (int) Math.min(most, length - done);
                for (int got = 0; got < wanted;) {
                    int part = source.read(from + done, bytes, start + got, wanted - got);
                    got += part;
                    done += part;
                }
                return wanted == 0 && most > 0 ? -1 : wanted;
            }

            @Override
            public int available() {
                return (int) Math.min(Integer.MAX_VALUE, length - done);
            }

            @Override
            public void close() {
                release();
            }
        };
    }

    @Override
    public final ByteBuffer nioByteBuffer() throws IOException {
        try (InputStream input = createInputStream()) {
            return ByteBuffer.wrap(input.readAllBytes());
        }
    }

    @Override
    public final ManagedBuffer retain() {
        return this;
    }

    /** Overrides a method that Spark 3.5 lacks. */
    public final Object convertToNettyForSsl() throws IOException {
        return new ChunkedStream(createInputStream(), 64 << 10);
    }
}
