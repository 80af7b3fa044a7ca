package org.apache.spark.shuffle.shufflefs;

import io.netty.buffer.ByteBuf;
import org.apache.spark.network.util.NettyUtils;

/** Buffers for system calls, from Spark's network pool: Java would copy one on the heap first. */
final class DirectBuffers {
    private DirectBuffers() {}

    static ByteBuf take(int bytes) {
        return NettyUtils.getSharedPooledByteBufAllocator(true, false).directBuffer(bytes, bytes);
    }
}
