"""What the crash tests share: a quick place for thousands of stores, and the check of one."""

import contextlib
import subprocess
import tempfile
from pathlib import Path


@contextlib.contextmanager
def memory_folder():
    """A folder in memory, where a sync costs nothing."""
    with tempfile.TemporaryDirectory(prefix="shufflefs-", dir="/dev/shm") as folder:
        yield Path(folder).resolve()


def key_option(folder):
    (folder / "key").write_bytes(bytes(range(32)))
    (folder / "key").chmod(0o600)
    return f"key_file={folder / 'key'}"


def fsck(mount, *arguments):
    keys = [word for each in mount.options if each.startswith("key_file") for word in ("-o", each)]
    command = [mount.program, "fsck", mount.store, *keys, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)


def assert_sound(mount):
    result = fsck(mount)
    assert result.returncode == 0, f"fsck: {result.stdout}{result.stderr}"
