"""Where a shuffle can lie: on the bare disk, under a FUSE peer, or in shufflefs."""

import os
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from driver.bench import Bench
from driver.daemon import Mount
from driver.process import run


def evict(folder: Path) -> None:
    """Drops the pages of the files below `folder` from the page cache."""
    os.sync()
    for parent, _, names in os.walk(folder):
        for name in names:
            file = os.open(os.path.join(parent, name), os.O_RDONLY | os.O_NOATIME)
            os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)
            os.close(file)


class Site:
    """An empty folder for one run."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def make_cold(self) -> None:
        """Leaves none of the bytes in memory, the kernel's or a daemon's."""
        evict(self.folder)

    def requests(self) -> Counter[str]:
        """The FUSE requests since the last call, where they are counted."""
        return Counter()


class PeerSite(Site):
    def __init__(self, backing: Path, folder: Path, command: tuple[str, ...]) -> None:
        super().__init__(folder)
        self.backing, self.command = backing, command

    def mount(self) -> None:
        run(*self.command, self.backing, self.folder)

    def unmount(self) -> None:
        run("fusermount3", "-u", self.folder)

    def make_cold(self) -> None:
        self.unmount()
        self.mount()
        evict(self.backing)


class ShuffleFsSite(Site):
    def __init__(self, mount: Mount, folder: Path) -> None:
        super().__init__(folder)
        self.mount = mount
        self._start_counting()

    def _start_counting(self) -> None:
        before, self._counted = self.mount.requests(), self.mount.requests()
        self._cost_of_asking = self._counted - before

    def make_cold(self) -> None:
        self.mount.remount()
        evict(self.mount.store)
        self._start_counting()

    def requests(self) -> Counter[str]:
        before, self._counted = self._counted, self.mount.requests()
        return self._counted - before - self._cost_of_asking


def new_folder(parent: Path) -> Path:
    return Path(tempfile.mkdtemp(prefix="run-", dir=parent))


class Place(Protocol):
    @contextmanager
    def site(self, bench: Bench, durable: bool) -> Iterator[Site]: ...


class Disk:
    @contextmanager
    def site(self, bench: Bench, durable: bool) -> Iterator[Site]:
        yield Site(new_folder(bench.scratch))


@dataclass(frozen=True)
class Peer:
    command: tuple[str, ...]

    @contextmanager
    def site(self, bench: Bench, durable: bool) -> Iterator[Site]:
        assert not durable, "syncfs does not pass through a FUSE peer"
        site = PeerSite(new_folder(bench.scratch), new_folder(bench.scratch), self.command)
        site.mount()
        try:
            yield site
        finally:
            site.unmount()


@dataclass(frozen=True)
class ShuffleFs:
    compression: str = "none"
    encrypted: bool = False
    folder: str = "shuffle"  # in a new application

    @contextmanager
    def site(self, bench: Bench, durable: bool) -> Iterator[Site]:
        options = f"durability={'power' if durable else 'process'},compression={self.compression}"
        if self.encrypted:
            key = bench.scratch / "key"
            if not key.exists():
                key.touch(0o600)
                key.write_bytes(os.urandom(32))
            options += f",key_file={key}"
        mount = bench.mount(options)
        folder = new_folder(mount.path) / self.folder
        folder.mkdir(exist_ok=True)
        yield ShuffleFsSite(mount, folder)


def bindfs(options: str) -> Peer:
    common = "big_writes,max_write=131072,attr_timeout=3600,entry_timeout=3600,noatime"
    return Peer(("bindfs", "--no-allow-other", "--xattr-none", "-o", f"{common},{options}"))


def mergerfs(options: str) -> Peer:
    common = (
        "minfreespace=0,category.create=ff,category.action=ff,xattr=nosys,cache.statfs=3600,"
        "cache.open=3600,cache.attr=3600,cache.entry=3600,cache.readdir=true,noatime"
    )
    return Peer(("mergerfs", "-o", f"{common},{options}"))


# Which settings are fastest depends on the work, so each peer runs with and without the page
# cache, and a target is judged against the best of them all.
PEERS = {
    "bindfs": bindfs("multithreaded,kernel_cache"),
    "bindfs direct": bindfs("multithreaded,direct_io,splice_read,splice_write,splice_move"),
    "mergerfs": mergerfs("cache.files=full"),
    "mergerfs writeback": mergerfs("cache.files=full,cache.writeback=true"),
    "mergerfs direct": mergerfs("cache.files=off,splice_read,splice_write,splice_move"),
}
