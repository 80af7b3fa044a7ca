"""What a mount should hold, in memory: attempts, maps and the rules of a commit."""

import dataclasses
import zlib
from errno import (
    EAGAIN,
    EBADMSG,
    ECANCELED,
    EEXIST,
    EINVAL,
    ENODATA,
    ERANGE,
)

from model.search import Refused

CONTROL_FILES = {".state", ".data", ".index", ".checksums", ".header"}


def fresh(kind):
    return dataclasses.field(default_factory=kind)


@dataclasses.dataclass
class Attempt:
    executor: str | None = None
    partitions: int | None = None
    files: dict = fresh(dict)
    saved: dict = fresh(dict)
    checkpoints: int = 0
    failure: int | None = None  # What .commit gives.


@dataclasses.dataclass
class Map:
    tag: str
    executor: str | None
    partitions: int | None
    blocks: dict
    header: bytes
    extension: str
    scattering: list
    removed: set = fresh(set)

    def identity(self):
        """What a later commit of this map must repeat."""
        blocks = {(p, self.extension): data for p, data in self.blocks.items() if data}
        return self.header, blocks, self.scattering

    def present(self):
        return {p: block for p, block in self.blocks.items() if p not in self.removed}


@dataclasses.dataclass
class Application:
    shuffles: dict = fresh(dict)
    executors: set = fresh(set)
    blocks: dict = fresh(dict)
    drafts: dict = fresh(dict)


def split_partition(name):
    number, dot, extension = name.partition(".")
    if not number.isdigit() or name.endswith(".tmp"):
        raise Refused(EINVAL)
    return int(number), dot + extension


def blocks_of(files):
    """The blocks that these files would commit, and their extensions."""
    blocks, extensions, offset = {}, set(), 0
    data = files.get(".data", b"")
    for line in files.get(".index", b"").decode().splitlines():
        name, length = line.split()
        partition, extension = split_partition(name)
        blocks[partition] = blocks.get(partition, b"") + data[offset : offset + int(length)]
        extensions.add(extension)
        offset += int(length)
    if offset != len(data):
        raise Refused(EINVAL)
    for name in files.keys() - CONTROL_FILES:
        partition, extension = split_partition(name)
        if partition in blocks:
            raise Refused(EINVAL)
        blocks[partition] = files[name]
        extensions.add(extension)
    return blocks, extensions


def scattering_of(files):
    """The runs of an .index that is out of order: a later commit must lay them out alike."""
    lines = map(str.split, files.get(".index", b"").decode().splitlines())
    runs = [(split_partition(name)[0], length) for name, length in lines]
    return [] if runs == sorted(runs, key=lambda run: run[0]) else runs


def checksums_of(files):
    """Each line of .checksums as (partition, function, value)."""
    lines = map(str.split, files.get(".checksums", b"").decode().replace(":", " ").splitlines())
    return [(int(p), getattr(zlib, algorithm), int(value, 16)) for p, algorithm, value in lines]


@dataclasses.dataclass
class Shuffle:
    settings: dict = fresh(dict)
    attempts: dict = fresh(dict)  # By (map, tag); the tag is "" for one written in place.
    maps: dict = fresh(dict)
    attempted: set = fresh(set)
    first_blocks: dict = fresh(dict)  # What each map held when the shuffle became complete.
    extension: str = ""  # That of the last commit; it binds others only while such a map remains.

    @property
    def header(self):
        return max((each.header for each in self.maps.values()), default=b"")

    def extensions_in_use(self):
        return {self.extension for each in self.maps.values() if each.blocks}

    def complete(self):
        return len(self.maps) == self.settings.get("maps")

    def note_completion(self):
        if self.complete() and not self.first_blocks:
            self.first_blocks = {n: each.identity() for n, each in self.maps.items()}

    def commit(self, number, tag, executors):
        attempt = self.attempts[number, tag]
        if attempt.failure:
            raise Refused(attempt.failure, *([EEXIST] if number in self.maps else []))
        partitions = attempt.partitions or self.settings.get("partitions")
        try:
            blocks, extensions = blocks_of(attempt.files)
        except Refused:
            raise Refused(EINVAL, ERANGE) from None
        header = attempt.files.get(".header", b"")
        checksums = checksums_of(attempt.files)
        highest = max([0, *blocks, *(partition for partition, *_ in checksums)])
        faults = {
            EINVAL: len(extensions | self.extensions_in_use()) > 1
            or len({header, self.header} - {b""}) > 1,
            ERANGE: number >= self.settings.get("maps", number + 1)
            or (partitions and highest >= partitions),
            EBADMSG: any(compute(blocks.get(p, b"")) != value for p, compute, value in checksums),
        }
        if any(faults.values()):
            raise Refused(*(code for code, applies in faults.items() if applies))
        extension = extensions.pop() if extensions else self.extension
        scattering = scattering_of(attempt.files)
        output = Map(tag, attempt.executor, partitions, blocks, header, extension, scattering)
        differs = self.first_blocks and self.first_blocks[number] != output.identity()
        if differs or attempt.executor not in (None, *executors):
            attempt.failure = ECANCELED
            raise Refused(ECANCELED)
        self.extension = extension
        self.maps[number] = output
        del self.attempts[number, tag]
        self.attempts.pop((number, ""), None)
        for (other, _), rival in self.attempts.items():
            if other == number:
                rival.failure = EEXIST
        self.note_completion()

    def as_joined(self, block):
        is_text = self.extension == ".csv"
        return block + b"\n" if is_text and block and not block.endswith(b"\n") else block

    def select(self, first, last, chosen):
        """The non-empty blocks that a view needs, as (map, partition, bytes) in its order."""
        numbers = chosen or range(self.settings.get("maps", 0))
        partitions = range(first, last + 1)
        codes = set() if chosen or "maps" in self.settings else {EAGAIN}
        for number in numbers:
            if number not in self.maps:
                codes.add(ENODATA if self.first_blocks else EAGAIN)
            elif self.maps[number].removed.intersection(partitions):
                codes.add(ENODATA)
        if codes:
            raise Refused(*codes)
        return [
            (number, partition, block)
            for partition in partitions
            for number in numbers
            if (block := self.maps[number].blocks.get(partition))
        ]
