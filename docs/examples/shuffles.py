"""All that a Python program needs to write a shuffle. It uses ordinary files and nothing else."""

import contextlib
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path


def declare(shuffle: Path, maps: int, partitions: int) -> None:
    """Every mapper may call this. Other numbers than those of an earlier attempt give EBUSY."""
    # On a bare mount point everything below would succeed, and promise nothing.
    if not (shuffle.parent.parent / ".status").exists():
        raise SystemExit(f"{shuffle} is not MOUNT/APP/SHUFFLE on a live shufflefs mount")
    shuffle.mkdir(parents=True, exist_ok=True)
    (shuffle / ".config").write_text(f"maps={maps}\npartitions={partitions}\n")


def act(folder: Path, verb: str) -> None:
    """A verb acts when it is created, and a refusal comes back from open."""
    (folder / verb).open("w").close()


@contextlib.contextmanager
def attempt(shuffle: Path, map_number: int) -> Iterator[Path]:
    """Gives a private folder, and commits it as the map unless the block raises."""
    folder = Path(tempfile.mkdtemp(prefix=f"{map_number}.", dir=shuffle))
    try:
        yield folder
        act(folder, ".commit")
    except BaseException:
        act(folder, ".abort")
        raise


def partition_of(key: str, partitions: int) -> int:
    """Not hash(), which differs from one Python process to the next."""
    return zlib.crc32(key.encode()) % partitions
