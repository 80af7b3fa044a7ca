package org.apache.spark.shuffle.shufflefs;

import java.io.IOException;
import java.lang.reflect.Field;
import java.nio.ByteBuffer;
import org.apache.spark.serializer.Serializer;
import org.apache.spark.sql.catalyst.expressions.UnsafeRow;
import org.apache.spark.sql.execution.metric.SQLMetric;
import org.apache.spark.unsafe.Platform;

/**
 * Writes what Spark SQL's serializer would: a row's length, then its bytes. Flushing that
 * serializer's two streams after each row takes a good third of a map task's time.
 */
final class RowWriter {
    static final String SERIALIZER = "org.apache.spark.sql.execution.UnsafeRowSerializer";

    /** The serializer's count of row bytes, which adaptive execution plans by. It may be null. */
    private final SQLMetric dataSize;
    private final ByteBuffer record = ByteBuffer.allocate(4096);

    RowWriter(Serializer serializer) throws IOException {
        try {
            Field field = serializer.getClass().getDeclaredField("dataSize");
            field.setAccessible(true);
            dataSize = (SQLMetric) field.get(serializer);
        } catch (ReflectiveOperationException e) {
            throw new IOException("shufflefs: this Spark serializes rows in an unknown way; "
                + "set spark.shufflefs.bufferedWriter=false", e);
        }
    }

    void write(Object value, PartitionBuffers.Stream output) throws IOException {
        UnsafeRow row = (UnsafeRow) value;
        int size = row.getSizeInBytes();
        if (dataSize != null) {
            dataSize.add(size);
        }
        byte[] bytes = record.putInt(0, size).array();
        if (size <= bytes.length - Integer.BYTES) {
            row.writeToMemory(bytes, Platform.BYTE_ARRAY_OFFSET + Integer.BYTES);
            output.write(bytes, 0, Integer.BYTES + size);
        } else {
            output.write(bytes, 0, Integer.BYTES);
            row.writeToStream(output, bytes);
        }
    }
}
