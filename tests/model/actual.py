"""The operations of expected.py, done on a mount."""

import json
import os
import shutil
from errno import ENOENT

from harness import create, status

from model.content import content
from model.search import Refused


def read(path):
    """Reads a file, and reports a size that was not true as part of its content."""
    with open(path, "rb", buffering=0) as file:
        return read_open(file)


def read_open(file):
    size, data = os.fstat(file.fileno()).st_size, file.readall()
    return data if size == len(data) else (f"st_size is {size}", data)


def remove(path, way):
    if way == "rmdir":
        path.rmdir()
    elif way == "rm -r":
        shutil.rmtree(path)
    else:
        create(path / way)


def selection(first, last, chosen):
    name = str(first) if first == last else f"{first}-{last}"
    return name + "@" + ",".join(map(str, chosen)) if chosen else name


class Actual:
    def __init__(self, mount):
        self.mount, self.root = mount, mount.path
        self.readers = {}
        self.reading = read

    def close(self):
        while self.readers:
            self.readers.popitem()[1].close()

    def restart(self, kill):
        self.close()
        self.mount.restart(kill)

    def _shuffle(self, at):
        return self.root.joinpath(*at)

    def _attempt(self, at, key):
        return self._shuffle(at) / f"{key[0]}.{key[1]}".rstrip(".")

    def _committed(self, at, number):
        """Keeps operations meant for a map away from an attempt that is written in its place."""
        if str(number) not in os.listdir(self._shuffle(at)):
            raise Refused(ENOENT)
        return self._shuffle(at) / str(number)

    # Applications, shuffles and executors

    def make_shuffle(self, at):
        self._shuffle(at).mkdir(parents=True, exist_ok=True)

    def configure(self, at, name, value):
        (self._shuffle(at) / ".config").write_text(f"{name}={value}\n")

    def settings(self, at):
        lines = read(self._shuffle(at) / ".config").decode().splitlines()
        pairs = [line.split("=") for line in lines]
        return {
            name: value
            for name, value in pairs
            if name in ("maps", "partitions", "key", "header", "job.input")
        }

    def remove_shuffle(self, at, way):
        remove(self._shuffle(at), way)

    def remove_app(self, app, way):
        remove(self.root / app, way)

    def register(self, app, executor):
        (self.root / app / ".executors" / executor).mkdir()

    def release_executor(self, app, executor):
        create(self.root / app / ".executors" / executor / ".release")

    # Attempts

    def begin(self, at, key, executor):
        path = self._attempt(at, key)
        path.mkdir()
        if executor and status(path)["state"] == "open":
            (path / ".config").write_text(f"executor={executor}\n")

    def write(self, at, key, name, seed, size):
        (self._attempt(at, key) / name).write_bytes(content(seed, size))

    def write_text(self, at, key, name, text):
        (self._attempt(at, key) / name).write_text(text)

    def append(self, at, key, name, seed, size):
        with (self._attempt(at, key) / name).open("ab") as file:
            file.write(content(seed, size))

    def read_file(self, at, key, name):
        return read(self._attempt(at, key) / name)

    def rename_file(self, at, key, name, new_name):
        (self._attempt(at, key) / name).rename(self._attempt(at, key) / new_name)

    def unlink_file(self, at, key, name):
        self.read_file(at, key, name)
        (self._attempt(at, key) / name).unlink()

    def make_folder(self, at, key, folder):
        (self._attempt(at, key) / folder).mkdir()

    def list_folder(self, at, key, folder):
        path = self._attempt(at, key)
        if status(path)["state"] != "open":
            raise Refused(ENOENT)
        return sorted(os.listdir(path / folder))

    def remove_folder(self, at, key, folder):
        self.list_folder(at, key, folder)
        (self._attempt(at, key) / folder).rmdir()

    def rename_folder(self, at, key, folder, new_folder):
        self.list_folder(at, key, folder)
        self.rename_file(at, key, folder, new_folder)

    def attempt_status(self, at, key):
        path = self._attempt(at, key)
        found = status(path)
        if found["state"] != "open":
            return found["state"]
        return found["bytes_written"], found["checkpoints"], sorted(os.listdir(path))

    def checkpoint(self, at, key):
        create(self._attempt(at, key) / ".checkpoint")

    def rollback(self, at, key):
        create(self._attempt(at, key) / ".rollback")

    def abort(self, at, key, way):
        remove(self._attempt(at, key), way)

    def commit(self, at, key, way):
        if way == "rename":
            self._attempt(at, key).rename(self._shuffle(at) / str(key[0]))
        else:
            create(self._attempt(at, key) / way)

    # Committed maps

    def read_block(self, at, number, name):
        return self.reading(self._shuffle(at) / str(number) / name)

    def read_header(self, at, number):
        return read(self._committed(at, number) / ".header")

    def remove_block(self, at, number, name):
        (self._committed(at, number) / name).unlink()

    def remove_map(self, at, number, way):
        remove(self._committed(at, number), way)

    def hold(self, slot, operation, *arguments):
        self.reading = lambda path: open(path, "rb", buffering=0)
        try:
            file = getattr(self, operation)(*arguments)
        finally:
            self.reading = read
        self.finish(slot)
        self.readers[slot] = file

    def finish(self, slot):
        if slot not in self.readers:
            return None
        with self.readers.pop(slot) as file:
            return read_open(file)

    # Views

    def reduce(self, at, *selected):
        return self.reading(self._shuffle(at) / ".reduce" / selection(*selected))

    def sizes(self, at, *selected):
        return read(self._shuffle(at) / ".sizes" / selection(*selected))

    def by_partition(self, at, partition, chosen):
        folder = self._shuffle(at) / ".by-partition" / selection(partition, partition, chosen)
        return {path.name: read(path) for path in folder.iterdir()}

    def reduce_all(self, at):
        return {path.stem: read(path) for path in (self._shuffle(at) / ".reduce").iterdir()}

    def announced(self, at):
        """Reads as many lines of .wait as it can give without blocking."""
        found = status(self._shuffle(at))
        with (self._shuffle(at) / ".wait").open() as file:
            lines = sorted(file.readline().strip() for _ in range(found["committed_maps"]))
            return lines + (file.read().split() if found["complete"] else [])

    # Reports

    def descriptor(self, at, number):
        found = json.loads(read(self._shuffle(at) / ".descriptors" / str(number)))
        if found["state"] != "committed":
            return found["state"]
        place, tag = found["stores_local_resources_on"], found["attempt"] or ""
        return "committed", place, tag, found["partition_lengths"]

    def shuffle_status(self, at):
        found = status(self._shuffle(at))
        wanted = {
            key: found[key] for key in ("complete", "committed_maps", "removed_blocks", "bytes")
        }
        return {**wanted, "attempts": {each["name"]: each["state"] for each in found["attempts"]}}

    def tree(self):
        paths = {}
        for parent, folders, files in os.walk(self.root):
            for name in folders + files:
                path = os.path.join(parent, name)
                size = os.stat(path).st_size if name in files else None
                paths[os.path.relpath(path, self.root)] = size
        return paths, status(self.root)["bytes"]

    # Blocks outside a shuffle

    def draft(self, app, name, seed, size):
        (self.root / app / ".blocks" / name).write_bytes(content(seed, size))

    def put(self, app, draft, name):
        (self.root / app / ".blocks" / draft).rename(self.root / app / ".blocks" / name)

    def get(self, app, name):
        return self.reading(self.root / app / ".blocks" / name)

    def remove_loose(self, app, name):
        (self.root / app / ".blocks" / name).unlink()
