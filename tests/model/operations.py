"""Draws operations on the whole tree, steered by the model towards states that matter."""

import zlib
from errno import EEXIST

from model.actual import Actual
from model.content import content, some_size
from model.expected import Expected
from model.reference import Shuffle
from model.search import Scenario, outcome

PLACES = [("a", "s"), ("a", "t"), ("b", "s")]
EXECUTORS = ["e", "f"]
HEADERS = ["k,v\n", "k,v\n", '"k","v"\n', "k,v\r\n"]
MAPS = PARTITIONS = 5


class Dealer:
    """Each method in WEIGHTS yields a few related steps on the shuffle at `self.at`."""

    def __init__(self, chance):
        self.chance, self.model = chance, Expected()
        self.recipes = {}  # The steps that last wrote each map, so that it can be written again.

    def deal(self, count):
        steps = []
        while len(steps) < count:
            self.at = self.chance.choice(PLACES)
            app = self.model.apps.get(self.at[0])
            self.shuffle = app and app.shuffles.get(self.at[1])
            (action,) = self.chance.choices(list(WEIGHTS), list(WEIGHTS.values()))
            if not self.shuffle:
                self.shuffle = Shuffle()
                action = action if self.rarely() else Dealer.new_shuffle
            elif not self.rarely():
                action = self.groundwork(action)
            for step in action(self):
                outcome(self.model, step)
                steps.append(step)
        return steps[:count]

    def groundwork(self, action):
        """The action, or one that gives such actions something to act on."""
        needs_attempt = action in (
            Dealer.write,
            Dealer.use_file,
            Dealer.use_folder,
            Dealer.slice,
            Dealer.commit,
        )
        if needs_attempt and not self.live_attempts():
            action = Dealer.begin
        if action in (Dealer.begin, Dealer.whole_map) and not self.missing_maps():
            return self.pick(Dealer.view, Dealer.read, Dealer.remove_some, Dealer.remove_much)
        return action

    def live_attempts(self):
        return [key for key, each in self.shuffle.attempts.items() if each.failure != EEXIST]

    def missing_maps(self):
        numbers = range(self.shuffle.settings.get("maps", MAPS))
        return [number for number in numbers if number not in self.shuffle.maps]

    def rarely(self):
        return self.chance.random() < 0.07

    def pick(self, *choices):
        return self.chance.choice(choices)

    def below(self, setting, limit):
        return self.chance.randrange(
            limit if self.rarely() else self.shuffle.settings.get(setting, limit)
        )

    def some_bytes(self):
        return self.chance.randrange(1000), some_size(self.chance)

    def some_map(self):
        if self.shuffle.maps and not self.rarely():
            return self.pick(*self.shuffle.maps)
        return self.below("maps", MAPS)

    def some_attempt(self, private=False):
        keys = self.shuffle.attempts if self.chance.random() < 0.15 else self.live_attempts()
        keys = [key for key in keys if key[1] or not private]
        if keys and not self.rarely():
            return self.pick(*keys)
        return self.below("maps", MAPS), self.pick("x", "y")

    def partition_name(self):
        extension = ".csv" if self.at[1] == "t" else ""
        return f"{self.below('partitions', PARTITIONS)}{extension}"

    def folder_name(self):
        return "p=null/" if self.rarely() else f"p={self.below('partitions', PARTITIONS)}/"

    def name_in(self, folder):
        return f"{folder}part-{self.pick(1, 9, 10)}{'.csv' if self.at[1] == 't' else ''}"

    def folder_of(self, key):
        attempt = self.shuffle.attempts.get(key)
        folders = sorted(name for name in attempt.files if name[-1] == "/") if attempt else []
        return self.pick(*folders) if folders and not self.rarely() else self.folder_name()

    def table(self):
        rows = [f"{self.chance.randrange(100)},x" for _ in range(self.pick(0, 1, 3))]
        text = self.pick(*HEADERS[:3]) + "\n".join(rows) + self.pick("", "\n") * bool(rows)
        return text.replace("\n", "\r\n") if self.rarely() else text

    def file_name(self, key):
        if self.folder_of(key) in getattr(self.shuffle.attempts.get(key), "files", ()):
            return self.pick(self.name_in(self.folder_of(key)), self.partition_name())
        if self.rarely():
            return self.pick("notes", "1.tmp", "01", "2.csv", "3", ".state", ".state", ".data")
        return self.partition_name()

    def file_of(self, key):
        attempt = self.shuffle.attempts.get(key)
        names = (
            sorted(attempt.files.keys() - {".index", ".checksums", ".header"}) if attempt else []
        )
        names = [name for name in names if name[-1] != "/"]
        return self.pick(*names) if names and not self.rarely() else self.file_name(key)

    def selection(self):
        partitions = sorted(self.below("partitions", PARTITIONS) for _ in range(self.pick(1, 1, 2)))
        chosen = sorted({self.some_map() for _ in range(self.pick(0, 0, 1, 3))})
        return self.at, partitions[0], partitions[-1], tuple(chosen)

    def new_shuffle(self):
        yield "make_shuffle", self.at
        for name in self.chance.sample(["maps", "partitions"], self.pick(0, 1, 2, 2)):
            yield "configure", self.at, name, self.chance.randint(1, MAPS)
        if self.chance.random() < 0.5:
            yield "configure", self.at, "header", self.pick("inline", "none")

    def configure(self):
        name = self.pick("maps", "maps", "partitions", "key", "job.input", "header")
        value = self.pick("inline", "none") if name == "header" else self.chance.randint(1, MAPS)
        yield "configure", self.at, name, value

    def begin(self):
        numbers = self.missing_maps()
        number = self.pick(*numbers) if numbers and not self.rarely() else self.below("maps", MAPS)
        self.key = number, self.pick("x", "y", "z", "")
        yield "begin", self.at, self.key, self.pick(None, None, *EXECUTORS)

    def library_recipe(self):
        folders = dict.fromkeys(self.folder_name() for _ in range(self.pick(1, 2)))
        names = dict.fromkeys(self.name_in(each) for each in folders for _ in range(3))
        files = [("write_text", name, self.table()) for name in names]
        return [("make_folder", folder) for folder in folders] + files

    def recipe(self):
        """Files for one map: a file a partition, or .data and .index; at times with more."""
        runs = [(self.partition_name(), *self.some_bytes()) for _ in range(self.pick(0, 1, 2, 4))]
        if self.chance.random() < 0.6:
            files = [("write", *run) for run in {run[0]: run for run in runs}.values()]
            if files and self.chance.random() < 0.4:
                _, name, *data = files[0]
                algorithm = self.pick("crc32", "adler32")
                value = getattr(zlib, algorithm)(content(*data)) + self.rarely()
                line = f"{name.partition('.')[0]} {algorithm}:{value:x}\n"
                files.append(("write_text", ".checksums", line))
        else:
            total = sum(size for *_, size in runs) + self.rarely()
            index = "".join(f"{name} {size}\n" for name, _, size in runs)
            files = [
                ("write", ".data", self.some_bytes()[0], total),
                ("write_text", ".index", index),
            ]
        if self.chance.random() < 0.2:
            files.append(
                ("write_text", ".header", "other\n" if self.rarely() else self.pick(*HEADERS))
            )
        return files

    def whole_map(self):
        yield from self.begin()
        place = self.at, self.key[0]
        if place not in self.recipes or not self.shuffle.first_blocks or self.rarely():
            is_inline = self.at[1] == "t" and self.shuffle.settings.get("header") == "inline"
            by_library = self.chance.random() < (0.8 if is_inline else 0.2)
            self.recipes[place] = self.library_recipe() if by_library else self.recipe()
        for operation, *arguments in self.recipes[place]:
            yield operation, self.at, self.key, *arguments
        if self.chance.random() < 0.8:
            yield self.commit_of(self.key)

    def commit_of(self, key):
        return "commit", self.at, key, self.pick(".commit", "rename") if key[1] else ".commit"

    def write(self):
        operation, key = self.pick("write", "append"), self.some_attempt()
        yield operation, self.at, key, self.file_name(key), *self.some_bytes()

    def use_file(self):
        key = self.some_attempt(private=True)
        operation = self.pick("read_file", "read_file", "unlink_file", "rename_file")
        name, new_name = self.file_of(key), self.file_name(key)
        if operation != "rename_file":
            yield operation, self.at, key, name
        elif name != new_name:  # Else the kernel answers without asking.
            yield operation, self.at, key, name, new_name

    def use_folder(self):
        key = self.some_attempt(private=True)
        folder, new_folder = self.folder_of(key), self.folder_name()
        yield self.pick(
            ("make_folder", self.at, self.some_attempt(), new_folder),
            ("make_folder", self.at, key, new_folder),
            ("list_folder", self.at, key, folder),
            ("remove_folder", self.at, key, folder),
        )
        if folder != new_folder and self.chance.random() < 0.3:
            yield "rename_folder", self.at, key, folder, new_folder

    def slice(self):
        yield self.pick("checkpoint", "rollback"), self.at, self.some_attempt()

    def commit(self):
        yield self.commit_of(self.some_attempt())

    def abort(self):
        key = self.pick(*self.shuffle.attempts, self.some_attempt())
        yield "abort", self.at, key, self.pick(".abort", "rmdir", "rm -r") if key[1] else ".abort"

    def reading(self):
        return self.pick(
            ("read_block", self.at, self.some_map(), self.partition_name()),
            ("reduce", *self.selection()),
            ("reduce", *self.selection()),
            ("read_block", self.at, self.some_map(), self.partition_name()),
            ("get", self.at[0], self.pick("p", "q")),
        )

    def read(self):
        yield self.reading()

    def hold(self):
        slot = self.chance.randrange(6)
        yield "finish", slot
        yield "hold", slot, *self.reading()

    def view(self):
        at, first, last, chosen = self.selection()
        yield self.pick(
            ("sizes", at, first, last, chosen),
            ("by_partition", at, first, chosen),
            ("reduce_all", at),
            ("read_header", at, self.some_map()),
            ("announced", at),
        )

    def inspect(self):
        yield self.pick(
            ("descriptor", self.at, self.below("maps", MAPS)),
            ("attempt_status", self.at, self.some_attempt(private=True)),
            ("shuffle_status", self.at),
            ("settings", self.at),
            ("tree",),
        )

    def loose(self):
        app, draft, name = self.at[0], self.pick(".p", ".q"), self.pick("p", "q")
        yield self.pick(
            ("draft", app, draft, *self.some_bytes()),
            ("put", app, draft, name),
            ("remove_loose", app, name),
        )

    def executor(self):
        operation = self.pick("register", "register", "register", "release_executor")
        yield operation, self.at[0], self.pick(*EXECUTORS)

    def remove_some(self):
        yield self.pick(
            ("remove_block", self.at, self.some_map(), self.partition_name()),
            ("remove_map", self.at, self.some_map(), self.pick(".release", "rm -r", "rmdir")),
        )

    def remove_much(self):
        if self.rarely():
            yield "remove_app", self.at[0], self.pick(".release", "rm -r")
        else:
            yield "remove_shuffle", self.at, self.pick(".release", "rm -r", "rmdir")

    def restart(self):
        yield "restart", self.pick(True, True, False)
        yield ("tree",)


WEIGHTS = {
    Dealer.configure: 3,
    Dealer.begin: 3,
    Dealer.whole_map: 10,
    Dealer.write: 12,
    Dealer.use_file: 6,
    Dealer.use_folder: 5,
    Dealer.slice: 7,
    Dealer.commit: 5,
    Dealer.abort: 4,
    Dealer.read: 14,
    Dealer.hold: 3,
    Dealer.view: 10,
    Dealer.inspect: 10,
    Dealer.loose: 5,
    Dealer.executor: 3,
    Dealer.remove_some: 6,
    Dealer.remove_much: 1,
    Dealer.restart: 0.5,
}

TREE = Scenario("tree", lambda chance, count: Dealer(chance).deal(count), Expected, Actual)
