package org.apache.spark.shuffle.shufflefs;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.InterruptedIOException;
import java.nio.file.AccessDeniedException;
import java.nio.file.FileAlreadyExistsException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.concurrent.TimeUnit;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** A mount's conventions: how to tell that it is there, its verbs, and its reasons. */
final class Mount {
    /** A line of .errors is "TIME PATH: ERRNO: cause; remedy". The group is its path. */
    private static final Pattern REFUSAL = Pattern.compile("\\S+ (/.*?): E[A-Z0-9]+: ");
    private static final String SHARING =
        "mount it as that user, or with -o allow_other and then chmod 1777 the mount point";

    final Path root;

    Mount(Path root) {
        this.root = root.toAbsolutePath().normalize();
    }

    /** Throws unless a daemon serves this very folder. Only a mount's root has .help. */
    void check() throws IOException {
        String problem;
        try {
            Files.newByteChannel(root.resolve(".help")).close();
            return;
        } catch (NoSuchFileException e) {
            problem = "is not a shufflefs mount; run: shufflefs mount STORE " + root;
        } catch (AccessDeniedException e) {
            problem = "is closed to user " + System.getProperty("user.name") + "; " + SHARING;
        } catch (IOException e) {
            problem = "is a dead mount, or no mount (" + e.getMessage() + "); mount it again";
        }
        throw new IOException("shufflefs: spark.shufflefs.mount=" + root + " " + problem);
    }

    void await(long seconds) throws IOException {
        long start = System.nanoTime();
        while (true) {
            try {
                check();
                return;
            } catch (IOException e) {
                if (System.nanoTime() - start > TimeUnit.SECONDS.toNanos(seconds)) {
                    throw e;
                }
            }
            try {
                Thread.sleep(100);
            } catch (InterruptedException e) {
                Thread.currentThread().interrupt();
                throw new InterruptedIOException("interrupted while waiting for " + root);
            }
        }
    }

    /** Adds the latest reason that .errors gives for a refusal under this path. */
    IOException explain(Path path, IOException failure) {
        String reason;
        try {
            reason = latestRefusal("/" + root.relativize(path));
        } catch (IOException e) {
            reason = " (cannot read .errors: " + e + ")";
        }
        return new IOException("shufflefs: " + path + ": " + failure + reason, failure);
    }

    /** Only a line's path counts, since its cause may name any other. */
    private String latestRefusal(String path) throws IOException {
        String latest = "";
        byte[] errors = Files.readAllBytes(root.resolve(".errors"));
        for (String line : new String(errors, UTF_8).split("\n")) {
            Matcher refusal = REFUSAL.matcher(line);
            if (refusal.lookingAt() && (refusal.group(1) + "/").startsWith(path + "/")) {
                latest = " (" + line + ")";
            }
        }
        return latest;
    }

    /** The kernel refuses a user who may not write the top folder, so .errors has no reason. */
    void ensureApplication(Path folder) throws IOException {
        try {
            ensureFolder(folder);
        } catch (AccessDeniedException e) {
            throw new IOException("user " + System.getProperty("user.name")
                + " may not add an application to " + root + "; " + SHARING, e);
        }
    }

    static void ensureFolder(Path folder) throws IOException {
        try {
            Files.createDirectory(folder);
        } catch (FileAlreadyExistsException e) {
            // Another task or executor made it.
        }
    }

    static void write(Path file, CharSequence text) throws IOException {
        Files.write(file, text.toString().getBytes(UTF_8));
    }

    static void act(Path folder, String verb) throws IOException {
        Files.newOutputStream(folder.resolve(verb)).close();
    }

    static void release(Path folder) throws IOException {
        try {
            act(folder, ".release");
        } catch (NoSuchFileException e) {
            // Another executor released it, or nothing was ever written on this host.
        }
    }
}
