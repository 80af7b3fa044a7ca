import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;

/** {@code Copy bytes|stream FROM TO...} copies each pair, and prints "ok" or "failed" for it. */
public final class Copy {
    private Copy() {}

    public static void main(String[] arguments) {
        for (int i = 1; i < arguments.length; i += 2) {
            try {
                copy(arguments[0], arguments[i], arguments[i + 1]);
                System.out.println("ok");
            } catch (IOException failure) {
                System.out.println("failed");
            }
        }
    }

    private static void copy(String way, String from, String to) throws IOException {
        if (way.equals("bytes")) {
            Files.write(Path.of(to), Files.readAllBytes(Path.of(from)));
            return;
        }
        try (var input = new FileInputStream(from);
                var output = new FileOutputStream(to)) {
            input.transferTo(output);
        }
    }
}
