"""The surroundings of one case: a scratch folder, its mounts, and their clean-up."""

import mmap
import os
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from driver.daemon import Mount

RECLAIM = "reclaim seconds"
PEAK_MEMORY = "peak MiB"
TOUCHED_BYTES = 3 << 29  # as much as a side fills, unless it touches more itself


def machine_is_busy() -> bool:
    """Whether other programs are using more than a quarter of a core."""

    def busy_ticks() -> int:
        ticks = Path("/proc/stat").read_text().split()[1:4]  # user, nice and system
        return sum(map(int, ticks))

    seconds, before = 0.15, busy_ticks()
    time.sleep(seconds)
    return (busy_ticks() - before) / os.sysconf("SC_CLK_TCK") > seconds / 4


def touch_free_memory(size: int = TOUCHED_BYTES) -> None:
    """A virtual machine's host takes back memory that lies free, and is slow to return it.

    That would be charged to whichever side follows a pause. What was freed last is used first.
    """
    with mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_HUGEPAGE)
        memory[:: mmap.PAGESIZE] = bytes(size // mmap.PAGESIZE)


class Bench:
    def __init__(self, program: Path, scratch: Path, seed: int, cleanup: ExitStack) -> None:
        self.program = program  # the build of shufflefs to run, as a daemon and as a client
        self.scratch = scratch  # on the disk under test; removed after the case
        self.seed = seed
        self.cleanup = cleanup  # unwound after the case, before the scratch folder goes
        self._mounts: dict[str, Mount] = {}
        self._mounts_in_use: set[Mount] = set()

    def mount(self, options: str = "", name: str = "") -> Mount:
        """A mount that lasts for the case. The same arguments give the same mount."""
        key = f"{name} {options}"
        if key not in self._mounts:
            folder = Path(tempfile.mkdtemp(prefix="shufflefs-", dir=self.scratch))
            self._mounts[key] = Mount(self.program, folder, options)
            self.cleanup.callback(self._mounts[key].unmount)
        self._mounts_in_use.add(self._mounts[key])
        return self._mounts[key]

    def mounts(self) -> list[Mount]:
        return list(self._mounts.values())

    def settle(self) -> dict[str, float]:
        """Lets background work end, so that it is not charged to whatever runs next.

        Returns the figures of the daemons used since the last call.
        """
        mounts, self._mounts_in_use = self._mounts_in_use, set()
        figures = {}
        if mounts:
            figures[RECLAIM] = sum(mount.await_reclaim() for mount in mounts)
            figures[PEAK_MEMORY] = max(mount.peak_memory_mib() for mount in mounts)
        os.sync()
        return figures
