"""Random writes, truncations and mappings in an attempt, and in a twin folder on the plain disk."""

import mmap
import os
import shutil
from errno import EBADF

from harness import create

from model.content import content, some_size
from model.search import Refused, Scenario

NAMES = ["0", "1", "2"]
SLOTS = 3


class Files:
    """The same system calls serve both sides. Subclasses supply the verbs."""

    def __init__(self, folder):
        self.folder = folder
        self.folder.mkdir(parents=True)
        self.descriptors, self.mappings = {}, {}

    def close(self):
        for slot in list(self.descriptors):
            self.close_slot(slot)

    def close_slot(self, slot):
        if slot in self.mappings:
            self.mappings.pop(slot).close()
        if slot in self.descriptors:
            os.close(self.descriptors.pop(slot))

    def _fd(self, slot):
        if slot not in self.descriptors:
            raise Refused(EBADF)
        return self.descriptors[slot]

    def open(self, slot, name, flags):
        self.close_slot(slot)
        self.descriptors[slot] = os.open(self.folder / name, os.O_CREAT | flags, 0o644)

    def write(self, slot, seed, size):
        return os.write(self._fd(slot), content(seed, size))

    def pwrite(self, slot, offset, seed, size):
        return os.pwrite(self._fd(slot), content(seed, size), offset)

    def pread(self, slot, offset, size):
        return os.pread(self._fd(slot), size, offset), os.fstat(self._fd(slot)).st_size

    def ftruncate(self, slot, size):
        os.ftruncate(self._fd(slot), size)

    def truncate(self, name, size):
        os.truncate(self.folder / name, size)

    def allocate(self, slot, offset, size):
        os.posix_fallocate(self._fd(slot), offset, size + 1)

    def copy_range(self, slot, name, offset, size, target_offset):
        with (self.folder / name).open("rb") as source:
            if os.path.sameopenfile(source.fileno(), self._fd(slot)):
                return
            while size and (
                moved := os.copy_file_range(
                    source.fileno(), self._fd(slot), size, offset, target_offset
                )
            ):
                offset, target_offset, size = offset + moved, target_offset + moved, size - moved

    def map(self, slot):
        if size := os.fstat(self._fd(slot)).st_size:
            self.mappings[slot] = mmap.mmap(self._fd(slot), size)

    def poke(self, slot, offset, seed, size):
        """Swaps bytes through the mapping, short of the file's end, past which is SIGBUS."""
        if slot not in self.mappings:
            raise Refused(EBADF)
        mapping = self.mappings[slot]
        end = min(len(mapping), mapping.size())
        start = offset % (end or 1)
        old = mapping[start : min(end, start + size)]
        mapping[start : start + len(old)] = content(seed, len(old))
        return old

    def evict(self, slot):
        """Sends the bytes to the daemon, and has later reads come from it."""
        if slot in self.mappings:
            self.mappings.pop(slot).close()
        self.write_back(self._fd(slot))
        os.posix_fadvise(self._fd(slot), 0, 0, os.POSIX_FADV_DONTNEED)

    def rename(self, name, new_name):
        os.rename(self.folder / name, self.folder / new_name)

    def unlink(self, name):
        os.unlink(self.folder / name)

    def everything(self, folder=None):
        return {path.name: path.read_bytes() for path in (folder or self.folder).iterdir()}


class PlainFiles(Files):
    def __init__(self, scratch):
        super().__init__(scratch / "twin")
        self.saved = {}

    def write_back(self, fd):
        pass

    def checkpoint(self):
        self.close()
        self.saved = self.everything()

    def rollback(self, _kill):
        self.close()
        shutil.rmtree(self.folder)
        self.folder.mkdir()
        for name, data in self.saved.items():
            (self.folder / name).write_bytes(data)

    def commit(self):
        self.close()
        committed, self.saved = self.everything(), {}
        self.rollback(False)
        return committed


class AttemptFiles(Files):
    def __init__(self, mount):
        super().__init__(mount.path / "app/s/0.twin")
        self.mount = mount

    def write_back(self, fd):
        os.fsync(fd)

    def checkpoint(self):
        self.close()
        create(self.folder / ".checkpoint")

    def rollback(self, kill):
        self.close()
        if kill:
            self.mount.restart(kill=True)
        create(self.folder / ".rollback")

    def commit(self):
        self.close()
        create(self.folder / ".commit")
        committed = self.everything(self.folder.with_name("0"))
        create(self.folder.with_name("0") / ".release")
        self.folder.mkdir()
        return committed


def some_step(chance):
    slot, name = chance.randrange(SLOTS), chance.choice(NAMES)
    offset, size, seed = some_size(chance), some_size(chance), chance.randrange(1000)
    flags = chance.choice(
        [os.O_RDWR] * 5 + [os.O_RDWR | os.O_TRUNC, os.O_WRONLY, os.O_WRONLY | os.O_APPEND]
    )
    weights = {
        ("open", slot, name, flags): 6,
        ("write", slot, seed, size): 12,
        ("pwrite", slot, offset, seed, size): 16,
        ("pread", slot, offset, size): 14,
        ("ftruncate", slot, size): 4,
        ("truncate", name, size): 2,
        ("allocate", slot, offset, size): 1,
        ("copy_range", slot, name, offset, size, some_size(chance)): 4,
        ("poke", slot, offset, seed, size): 12,
        ("evict", slot): 6,
        ("rename", name, chance.choice(NAMES)): 1,
        ("unlink", name): 1,
        ("everything",): 2,
        ("checkpoint",): 1,
        ("rollback", chance.random() < 0.2): 0.5,
        ("commit",): 0.4,
    }
    return chance.choices(list(weights), list(weights.values()))[0]


def steps(chance, count):
    """Opens or maps a slot first where a step would otherwise find nothing in it."""
    dealt, opened, mapped = [], set(), set()
    while len(dealt) < count:
        step = some_step(chance)
        operation, slot = (*step, None)[:2]
        if operation in ("checkpoint", "rollback", "commit"):
            opened, mapped = set(), set()
        elif isinstance(slot, int):
            if slot not in opened and operation != "open":
                dealt.append(("open", slot, chance.choice(NAMES), os.O_RDWR))
            opened.add(slot)
            if operation == "poke" and (slot not in mapped or chance.random() < 0.2):
                dealt.append(("map", slot))
                mapped.add(slot)
            if operation in ("open", "evict"):
                mapped.discard(slot)
        dealt.append(step)
    return dealt[: count - 1] + [("commit",)]


FILES = Scenario("files", steps, PlainFiles, AttemptFiles)
