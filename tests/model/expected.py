"""The outcome that each operation should have. actual.py does the same ones on a mount.

`at` is (application, shuffle) and `key` is (map, tag).
"""

from errno import (
    EAGAIN,
    EBUSY,
    ECANCELED,
    EEXIST,
    EINVAL,
    ENODATA,
    ENOENT,
    ENOTEMPTY,
    EPERM,
    ERANGE,
    ESTALE,
)

from model.content import content
from model.reference import CONTROL_FILES, Application, Attempt, Shuffle
from model.search import Refused


def existing(table, key):
    if key not in table:
        raise Refused(ENOENT)
    return table[key]


class Expected:
    def __init__(self, _folder=None):
        self.apps = {}
        self.readers = {}

    def close(self):
        self.readers.clear()

    def restart(self, _kill):
        self.readers.clear()
        for app in self.apps.values():
            app.drafts.clear()
            for shuffle in app.shuffles.values():
                if not shuffle.extensions_in_use():
                    shuffle.extension = ""
                for attempt in shuffle.attempts.values():
                    attempt.failure = attempt.failure or ECANCELED

    def _shuffle(self, at):
        return existing(existing(self.apps, at[0]).shuffles, at[1])

    def _attempt(self, at, key, *also):
        shuffle = self._shuffle(at)
        if not key[1] and key[0] in shuffle.maps:
            raise Refused(EPERM, EEXIST, *also)
        return existing(shuffle.attempts, key)

    # Applications, shuffles and executors

    def make_shuffle(self, at):
        self.apps.setdefault(at[0], Application()).shuffles.setdefault(at[1], Shuffle())

    def configure(self, at, name, value):
        shuffle = self._shuffle(at)
        if shuffle.attempted and shuffle.settings.get(name) != value:
            if name not in ("maps", "key", "header") or name in shuffle.settings:
                raise Refused(EBUSY)
            if name == "maps" and max(shuffle.maps, default=0) >= value:
                raise Refused(ERANGE)
            if value == "inline" and any(
                each.extension and any(each.blocks.values()) and not each.header
                for each in shuffle.maps.values()
            ):
                raise Refused(EBUSY)
        shuffle.settings[name] = value
        shuffle.note_completion()

    def settings(self, at):
        return {name: str(value) for name, value in self._shuffle(at).settings.items()}

    def remove_shuffle(self, at, way):
        if self._shuffle(at).maps and way == "rmdir":
            raise Refused(ENOTEMPTY)
        del self.apps[at[0]].shuffles[at[1]]

    def remove_app(self, app, _way):
        existing(self.apps, app)
        del self.apps[app]

    def register(self, app, executor):
        if executor in existing(self.apps, app).executors:
            raise Refused(EEXIST)
        self.apps[app].executors.add(executor)

    def release_executor(self, app, executor):
        if executor not in existing(self.apps, app).executors:
            raise Refused(ENOENT)
        self.apps[app].executors.remove(executor)
        for shuffle in self.apps[app].shuffles.values():
            shuffle.maps = {n: m for n, m in shuffle.maps.items() if m.executor != executor}
            for attempt in shuffle.attempts.values():
                if attempt.executor == executor:
                    attempt.failure = attempt.failure or ECANCELED

    # Attempts

    def begin(self, at, key, executor):
        shuffle = self._shuffle(at)
        if key in shuffle.attempts or (not key[1] and key[0] in shuffle.maps):
            raise Refused(EEXIST)
        attempt = shuffle.attempts[key] = Attempt()
        shuffle.attempted.add(key[0])
        if key[0] in shuffle.maps:
            attempt.failure = EEXIST
        elif executor:
            if executor not in self.apps[at[0]].executors:
                raise Refused(EINVAL, ENOENT)
            attempt.executor = executor

    def _holder(self, at, key, name):
        """The open attempt, if it has the folder that the name is in."""
        folder, slash, own_name = name.partition("/")
        attempt = self._attempt(at, key, *([ENOENT] if own_name else []))
        if attempt.failure:
            raise Refused(ECANCELED, *([ENOENT, EEXIST] if slash else []))
        if own_name:
            existing(attempt.files, folder + slash)
        return attempt

    def make_folder(self, at, key, folder):
        # Unlike other calls, mkdir does not look again when the kernel has an ended attempt's name.
        shuffle = getattr(self.apps.get(at[0]), "shuffles", {}).get(at[1])
        if not shuffle or key not in shuffle.attempts:
            raise Refused(ENOENT, ESTALE, EPERM)
        files = self._holder(at, key, folder).files
        if folder in files:
            raise Refused(EEXIST)
        if not key[1] and "null" in folder:
            raise Refused(EINVAL)
        files[folder] = b""

    def list_folder(self, at, key, folder):
        self.read_file(at, key, folder)
        names = self._attempt(at, key).files.keys() - {folder}
        return sorted(name.removeprefix(folder) for name in names if name.startswith(folder))

    def remove_folder(self, at, key, folder):
        if self.list_folder(at, key, folder):
            raise Refused(ENOTEMPTY)
        del self._attempt(at, key).files[folder]

    def rename_folder(self, at, key, folder, new_folder):
        names, files = self.list_folder(at, key, folder), self._attempt(at, key).files
        if new_folder in files:
            self.remove_folder(at, key, new_folder)
        for name in ["", *names]:
            files[new_folder + name] = files.pop(folder + name)

    def _store(self, at, key, name, change):
        attempt = self._holder(at, key, name)
        if not key[1] and name != ".state" and attempt.files.get(name):
            attempt.failure = ECANCELED
            raise Refused(EEXIST)
        attempt.files[name] = change(attempt.files.get(name, b""))

    def write(self, at, key, name, seed, size):
        self._store(at, key, name, lambda _: content(seed, size))

    def write_text(self, at, key, name, text):
        self._store(at, key, name, lambda _: text.encode())

    def append(self, at, key, name, seed, size):
        self._store(at, key, name, lambda old: old + content(seed, size))

    def read_file(self, at, key, name):
        attempt = self._attempt(at, key)
        if attempt.failure:
            raise Refused(ECANCELED, ENOENT)
        return existing(attempt.files, name)

    def rename_file(self, at, key, name, new_name):
        self.read_file(at, key, name)
        files = self._holder(at, key, new_name).files
        files[new_name] = files.pop(name)

    def unlink_file(self, at, key, name):
        self.read_file(at, key, name)
        del self._attempt(at, key).files[name]

    def attempt_status(self, at, key):
        attempt = self._attempt(at, key)
        if attempt.failure:
            return "failed"
        sizes = {name: len(data) for name, data in attempt.files.items() if name[-1] != "/"}
        listed = {name.partition("/")[0] for name in attempt.files.keys() - CONTROL_FILES}
        return sizes, attempt.checkpoints, sorted(listed)

    def checkpoint(self, at, key):
        attempt = self._attempt(at, key)
        if attempt.failure:
            raise Refused(attempt.failure, ECANCELED)
        attempt.saved = dict(attempt.files)
        attempt.checkpoints += 1

    def rollback(self, at, key):
        attempt = self._attempt(at, key)
        if attempt.failure == EEXIST:
            raise Refused(EEXIST, ECANCELED)
        attempt.files, attempt.failure = dict(attempt.saved), None

    def abort(self, at, key, _way):
        self._attempt(at, key)
        del self._shuffle(at).attempts[key]

    def commit(self, at, key, _way):
        self._attempt(at, key)
        self._shuffle(at).commit(*key, self.apps[at[0]].executors)

    # Committed maps

    def read_block(self, at, number, name):
        shuffle = self._shuffle(at)
        committed = existing(shuffle.maps, number)
        partition = int(name.partition(".")[0])
        if name != f"{partition}{shuffle.extension}" and shuffle.extensions_in_use():
            raise Refused(ENOENT)
        if partition in committed.removed:
            raise Refused(ENOENT, ENODATA)
        if partition < (committed.partitions or 0):
            return committed.blocks.get(partition, b"")
        return existing(committed.blocks, partition)

    def read_header(self, at, number):
        if not existing(self._shuffle(at).maps, number).header:
            raise Refused(ENOENT)
        return self._shuffle(at).header

    def remove_block(self, at, number, name):
        shuffle = self._shuffle(at)
        committed = existing(shuffle.maps, number)
        names = {f"{p}{shuffle.extension}": p for p in committed.present()}
        if name not in names:
            raise Refused(ENOENT, EPERM)
        committed.removed.add(names[name])

    def remove_map(self, at, number, way):
        shuffle = self._shuffle(at)
        if existing(shuffle.maps, number).present() and way == "rmdir":
            raise Refused(ENOTEMPTY)
        del shuffle.maps[number]

    def hold(self, slot, operation, *arguments):
        """Opens what a reading operation reads, and leaves the reading to `finish`."""
        self.readers[slot] = getattr(self, operation)(*arguments)

    def finish(self, slot):
        return self.readers.pop(slot, None)

    # Views

    def _select(self, at, first, last, chosen):
        shuffle = self._shuffle(at)
        outside = last >= shuffle.settings.get("partitions", last + 1)
        if outside or max(chosen, default=0) >= shuffle.settings.get("maps", 2**63):
            raise Refused(ENOENT, ERANGE, EAGAIN, ENODATA)
        return shuffle, shuffle.select(first, last, chosen)

    def reduce(self, at, first, last, chosen):
        shuffle, blocks = self._select(at, first, last, chosen)
        records = b"".join(shuffle.as_joined(data, chosen) for *_, data in blocks)
        return shuffle.header_in(chosen) + records

    def sizes(self, at, first, last, chosen):
        shuffle, blocks = self._select(at, first, last, chosen)
        lines = [(n, p, len(shuffle.as_joined(data, chosen))) for n, p, data in blocks]
        return b"".join(b"%d %d %d\n" % line for line in lines)

    def by_partition(self, at, partition, chosen):
        shuffle, blocks = self._select(at, partition, partition, chosen)
        return {f"{n}{shuffle.extension}": shuffle.header_in([n]) + data for n, _, data in blocks}

    def reduce_all(self, at):
        """As `cat .reduce/*` would."""
        shuffle = self._shuffle(at)
        shuffle.select(0, 100, ())
        written = sorted({p for each in shuffle.maps.values() for p in each.blocks})
        listed = range(shuffle.settings.get("partitions", 0)) or written
        if shuffle.extension == ".csv":
            with_records = [p for p in listed if shuffle.select(p, p, ())]
            listed = with_records or listed[:1]
        return {str(p): self.reduce(at, p, p, ()) for p in listed}

    def announced(self, at):
        shuffle = self._shuffle(at)
        return sorted(map(str, shuffle.maps)) + ["complete"] * shuffle.complete()

    # Reports

    def descriptor(self, at, number):
        shuffle = self._shuffle(at)
        if committed := shuffle.maps.get(number):
            lengths = {str(p): len(block) for p, block in committed.present().items()}
            return "committed", committed.executor, committed.tag, lengths
        executors = None, *self.apps[at[0]].executors
        for (other, _), attempt in shuffle.attempts.items():
            if other == number and attempt.failure != EEXIST and attempt.executor in executors:
                return "writing"
        return "released" if number in shuffle.attempted else "unknown"

    def shuffle_status(self, at):
        shuffle = self._shuffle(at)
        maps = shuffle.maps.values()
        return {
            "complete": shuffle.complete(),
            "committed_maps": len(maps),
            "removed_blocks": sum(len(each.removed) for each in maps),
            "bytes": sum(len(block) for each in maps for block in each.present().values()),
            "attempts": {
                f"{number}.{tag}".rstrip("."): "failed" if attempt.failure else "open"
                for (number, tag), attempt in shuffle.attempts.items()
            },
        }

    def tree(self):
        """Every listed path, with a file's size; and the mount's count of committed bytes."""
        paths = {}
        for app_name, app in self.apps.items():
            paths[app_name] = None
            for name, block in app.blocks.items():
                paths |= {f"{app_name}/.blocks": None, f"{app_name}/.blocks/{name}": len(block)}
            for name, shuffle in app.shuffles.items():
                paths[f"{app_name}/{name}"] = None
                for number, committed in shuffle.maps.items():
                    folder = f"{app_name}/{name}/{number}"
                    paths[folder] = None
                    for partition, block in committed.present().items():
                        paths[f"{folder}/{partition}{shuffle.extension}"] = len(block)
        return paths, sum(filter(None, paths.values()))

    # Blocks outside a shuffle

    def draft(self, app, name, seed, size):
        existing(self.apps, app).drafts[name] = content(seed, size)

    def put(self, app, draft, name):
        existing(existing(self.apps, app).drafts, draft)
        if name in self.apps[app].blocks:
            raise Refused(EEXIST)
        self.apps[app].blocks[name] = self.apps[app].drafts.pop(draft)

    def get(self, app, name):
        return existing(existing(self.apps, app).blocks, name)

    def remove_loose(self, app, name):
        self.get(app, name)
        del self.apps[app].blocks[name]
