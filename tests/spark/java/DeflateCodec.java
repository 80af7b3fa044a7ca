import java.io.InputStream;
import java.io.OutputStream;
import java.util.zip.DeflaterOutputStream;
import java.util.zip.InflaterInputStream;
import org.apache.spark.SparkConf;
import org.apache.spark.io.CompressionCodec;

/** A user's codec whose streams cannot be joined: its reader stops after the first. */
public final class DeflateCodec implements CompressionCodec {
    public DeflateCodec(SparkConf conf) {}

    @Override
    public OutputStream compressedOutputStream(OutputStream output) {
        return new DeflaterOutputStream(output);
    }

    @Override
    public InputStream compressedInputStream(InputStream input) {
        return new InflaterInputStream(input);
    }
}
