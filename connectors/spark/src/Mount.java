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

/** A mount's conventions: how to tell that it is there, its verbs, and its reasons. */
final class Mount {
    final Path root;

    Mount(Path root) {
        this.root = root.toAbsolutePath().normalize();
    }

    /** Throws unless a daemon serves this very folder. Only a mount's root has .errors. */
    void check() throws IOException {
        String problem;
        try {
            Files.newByteChannel(root.resolve(".errors")).close();
            return;
        } catch (NoSuchFileException e) {
            problem = "is not a shufflefs mount; run: shufflefs mount STORE " + root;
        } catch (AccessDeniedException e) {
            problem = "is closed to user " + System.getProperty("user.name")
                + "; mount it as that user, or with -o allow_other";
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
        String reason = "";
        try {
            String name = " /" + root.relativize(path);
            byte[] errors = Files.readAllBytes(root.resolve(".errors"));
            for (String line : new String(errors, UTF_8).split("\n")) {
                if (line.contains(name + "/") || line.contains(name + ":")) {
                    reason = " (" + line + ")";
                }
            }
        } catch (IOException e) {
            reason = " (the mount does not answer)";
        }
        return new IOException("shufflefs: " + path + ": " + failure + reason, failure);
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
