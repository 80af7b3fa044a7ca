"""A disk that keeps only what POSIX promises, replayed from the trace of a real daemon.

A change to a file is safe once a sync of that file, begun after it, has ended. A new or removed
name is safe only after such a sync of its folder. Anything else may be kept, dropped or torn, each
change on its own, which also gives every order in which they could have reached the disk.

An image of a disk is a dict from path to bytes, or to None for a folder.
"""

import collections
import enum
import os
import struct

SECTOR = 512
HEADER = struct.Struct("=5Q")
Kind = enum.IntEnum(
    "Kind", "CREATE MKDIR UNLINK WRITE TRUNCATE ALLOCATE SYNC_BEGIN SYNC_END SYNCFS_END SYNC_FAILED"
)
Event = collections.namedtuple("Event", "time kind inode number path data")


def read_trace(path):
    """The events, each timed by where it starts in the trace."""
    trace, events, time = path.read_bytes(), [], 0
    while time < len(trace):
        kind, inode, number, path_size, size = HEADER.unpack_from(trace, time)
        start = time + HEADER.size + path_size
        name = os.path.normpath(trace[time + HEADER.size : start].decode())
        events.append(Event(time, Kind(kind), inode, number, name, trace[start : start + size]))
        time = start + size
    return events


def read_image(folder):
    return {
        str(path.relative_to(folder)): None if path.is_dir() else path.read_bytes()
        for path in sorted(folder.rglob("*"))
    }


def write_image(folder, image):
    folder.mkdir(parents=True)
    for path, content in image.items():
        if content is None:
            (folder / path).mkdir()
        else:
            (folder / path).write_bytes(content)


class File:
    def __init__(self, content=b""):
        self.safe, self.pending = bytearray(content), []

    @staticmethod
    def apply(content, event):
        if event.kind == Kind.TRUNCATE:
            del content[event.number :]
        content.extend(bytes(max(0, event.number - len(content))))
        content[event.number : event.number + len(event.data)] = event.data

    def forget_writes(self):
        """After a failed sync Linux marks the pages clean, and no later sync writes them."""
        self.pending = [event for event in self.pending if event.kind != Kind.WRITE]

    def after_crash(self, random, keep, tear):
        content = self.safe.copy()
        for event in self.pending:
            if event.kind == Kind.WRITE and random.random() < tear:
                self.apply_torn(content, event, random)
            elif random.random() < keep:
                self.apply(content, event)
        return bytes(content)

    @staticmethod
    def apply_torn(content, event, random):
        """The file grows, by zeros or by rubbish, and only some of the sectors arrive."""
        start, end = event.number, event.number + len(event.data)
        content.extend(bytes(max(0, start - len(content))))
        content.extend(random.choice([bytes, random.randbytes])(max(0, end - len(content))))
        for sector in range(start - start % SECTOR, end, SECTOR):
            if random.random() < 0.7:
                first, last = max(sector, start), min(sector + SECTOR, end)
                content[first:last] = event.data[first - start : last - start]


Link = collections.namedtuple("Link", "time name node")


class Folder:
    def __init__(self):
        self.safe, self.pending = {}, []

    @staticmethod
    def apply(names, link):
        names[link.name] = link.node

    def after_crash(self, random, keep, _tear):
        names = self.safe.copy()
        for link in self.pending:
            if random.random() < keep:
                self.apply(names, link)
        return names


class Disk:
    def __init__(self, folder):
        """Starts from what `folder` holds, all of it safe."""
        self.folders, self.files, self.syncs = {".": Folder()}, {}, {}
        for path, content in read_image(folder).items():
            if content is None:
                node = self.folders[path] = Folder()
            else:
                node = self.files[(folder / path).stat().st_ino] = File(content)
            self.parent(path).safe[os.path.basename(path)] = node

    def parent(self, path):
        return self.folders[os.path.dirname(path) or "."]

    def link(self, event, node):
        self.parent(event.path).pending.append(Link(event.time, os.path.basename(event.path), node))
        return node

    def sync(self, node, end):
        while node.pending and node.pending[0].time < self.syncs[end.number]:
            node.apply(node.safe, node.pending.pop(0))

    def play(self, event):
        match event.kind:
            case Kind.CREATE:
                self.files[event.inode] = self.link(event, File())
            case Kind.MKDIR:
                self.folders[event.path] = self.link(event, Folder())
            case Kind.UNLINK:
                self.link(event, None)
            case Kind.SYNC_BEGIN:
                self.syncs[event.number] = event.time
            case Kind.SYNC_END:
                self.sync(self.folders.get(event.path) or self.files[event.inode], event)
            case Kind.SYNCFS_END:
                for node in (*self.folders.values(), *self.files.values()):
                    self.sync(node, event)
            case Kind.SYNC_FAILED:
                self.files.get(event.inode, File()).forget_writes()
            case _:
                self.files[event.inode].pending.append(event)

    def image(self, random, odds):
        """What a power cut leaves now. `odds(path)` gives the chances to keep and to tear."""
        image = {}

        def visit(path, node):
            left = node.after_crash(random, *odds(path))
            if isinstance(node, File):
                image[path] = left
                return
            image[path] = None
            for name, child in left.items():
                if child:
                    visit(os.path.normpath(f"{path}/{name}"), child)

        visit(".", self.folders["."])
        del image["."]
        return image
