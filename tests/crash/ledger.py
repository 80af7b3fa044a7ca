"""What the daemon has promised so far, and so what may be found after a crash.

An item is the path, from the mount's root, of a map or of a block in `.blocks`. It is in one of
three states: None, ("checkpoint", files) or ("committed", files).
"""

import contextlib
import os

from harness import create

TAG = ".try"


class Ledger:
    def __init__(self, clock=None):
        """With a clock the power may be cut, and then an answer binds only if it was synced."""
        self.clock, self.power_may_fail = clock or (lambda: 0), bool(clock)
        self.history = {}  # item: [(from when, the states allowed)], the intended state last

    def allowed(self, item, time=float("inf")):
        entries = [states for since, states in self.history.get(item, []) if since <= time]
        return entries[-1] if entries else [None]

    def watch(self, item):
        self.history.setdefault(item, [])

    def latest(self, item):
        return self.allowed(item)[-1]

    @contextlib.contextmanager
    def changing(self, items, state, synced=True):
        """While the block runs, or if it fails, the items may be in their old state or the new."""
        for item in items:
            self.watch(item)
            self.history[item].append((self.clock() + 1, [*self.allowed(item), state]))
        yield
        for item in items if synced or not self.power_may_fail else []:
            self.history[item].append((self.clock(), [state]))

    def check(self, root, time=float("inf")):
        """Asserts that each item is in a state allowed at `time`, and returns the states."""
        found = {item: observe(root / item) for item in self.history}
        for item, state in found.items():
            allowed = self.allowed(item, time)
            assert state in allowed, (
                f"{item} is {describe(state)}, not {' or '.join(map(describe, allowed))}"
            )
        return found

    def settle(self, root):
        """Checks, and from now on allows only what was found."""
        for item, state in self.check(root).items():
            self.history[item] = [(0, [state])]


def describe(state):
    return (
        f"{state[0]} { {name: len(data) for name, data in state[1].items()} }" if state else "gone"
    )


def read_files(folder):
    return {name: (folder / name).read_bytes() for name in os.listdir(folder)}


def observe(path):
    """The state of an item. It rolls an attempt back, as a writer that resumes would."""
    listed = path.parent.exists() and path.name in os.listdir(path.parent)
    if listed and path.parent.name == ".blocks":
        return "committed", {"": path.read_bytes()}
    if listed:
        blocks = read_files(path)
        for name, content in blocks.items():
            joined = (path.parent / ".reduce" / f"{name}@{path.name}").read_bytes()
            assert joined == content, f"{path}/{name} differs in .reduce"
        return "committed", blocks
    attempt = path.with_name(path.name + TAG)
    if not attempt.exists():
        return None
    create(attempt / ".rollback")
    files = read_files(attempt)
    with contextlib.suppress(FileNotFoundError):
        files[".state"] = (attempt / ".state").read_bytes()
    return ("checkpoint", files) if files else None
