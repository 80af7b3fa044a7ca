"""Client processes that race over a few shuffles, and are signalled and killed as they do.

A block's bytes follow from its map and partition, so any client can check whatever it reads.
"""

import contextlib
import errno
import functools
import json
import mmap
import multiprocessing
import os
import random
import shutil
import signal
import time

from harness import configure, create

MAPS, PARTITIONS = 4, 3
SHUFFLES = {
    "plain": "",
    "quick": "durability=process\n",
    "lz4": "compression=lz4\n",
    "zstd": "compression=zstd\ndurability=process\n",
}
EXECUTORS = ["one", "two"]
# The second application is released whenever it is idle, and its attempts expire almost at once.
BRIEF_SETTINGS = {"ttl": "0.05s", "attempt_ttl": "0.02s"}
# What a client may be told when another has got there first, or has removed what it works on.
RACES = "ENOENT EEXIST ECANCELED EAGAIN ENODATA ENOTEMPTY ESTALE EBUSY EINTR".split()
RACE_ERRORS = {getattr(errno, name) for name in RACES}
PROCESSES = multiprocessing.get_context("fork")


@functools.cache
def block(number, partition):
    draw = random.Random(number * PARTITIONS + partition)
    return draw.randbytes(97) * draw.choice([1, 40, 200, 1500])


def joined(partition):
    return b"".join(block(number, partition) for number in range(MAPS))


def store_file(path, content):
    try:
        path.write_bytes(content)
    except OSError as error:  # close may say only EIO of an attempt that lost meanwhile
        raise OSError(errno.ECANCELED if error.errno == errno.EIO else error.errno, "") from error


class Client:
    def __init__(self, app, seed):
        self.app, self.random = app, random.Random(seed)

    def write_map(self, shuffle, number, _):
        shuffle.mkdir(parents=True, exist_ok=True)
        (shuffle / ".config").write_text(f"maps={MAPS}\n{SHUFFLES[shuffle.name]}")
        attempt = shuffle / f"{number}.{self.random.getrandbits(64):x}"
        attempt.mkdir()
        try:
            if self.random.random() < 0.5:
                self.name_executor(attempt)
            for partition in range(PARTITIONS):
                store_file(attempt / str(partition), block(number, partition))
            if self.random.random() < 0.3:
                create(attempt / ".checkpoint")
                store_file(attempt / "0", b"to be rolled back")
                create(attempt / ".rollback")
            create(attempt / ".commit")
        except OSError:
            create(attempt / ".abort")
            raise

    def name_executor(self, attempt):
        executor = self.app / ".executors" / self.random.choice(EXECUTORS)
        executor.mkdir(exist_ok=True)
        try:
            configure(attempt, executor=executor.name)
        except OSError as error:  # EINVAL says that the executor has just been released
            if error.errno != errno.EINVAL:
                raise

    def read_block(self, shuffle, number, partition):
        assert (shuffle / str(number) / str(partition)).read_bytes() == block(number, partition)

    def map_block(self, shuffle, number, partition):
        with (shuffle / str(number) / str(partition)).open("rb") as file:
            with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapped:
                assert mapped[:] == block(number, partition)

    def reduce(self, shuffle, _, partition):
        content = (shuffle / ".reduce" / str(partition)).read_bytes()
        assert content == joined(partition)

    def wait(self, shuffle, *_):
        signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
        file = os.open(shuffle / ".wait", os.O_RDONLY)
        self.waiting = True
        try:
            assert set(os.read(file, 4096).split()) <= {b"complete", b"0", b"1", b"2", b"3"}
        finally:
            self.waiting = False
            signal.setitimer(signal.ITIMER_REAL, 0)
            os.close(file)

    def inspect(self, shuffle, number, _):
        assert (self.app.parent / ".metrics").read_text()
        assert set(os.listdir(shuffle)) <= set(map(str, range(MAPS)))
        for path in (shuffle / ".status", shuffle / ".descriptors" / str(number)):
            assert json.loads(path.read_bytes())

    def report(self, shuffle, number, _):
        executor = self.app / ".executors" / self.random.choice(EXECUTORS)
        folder = self.random.choice([self.app.parent, self.app, executor, shuffle / str(number)])
        found = json.loads((folder / ".status").read_bytes())
        assert all(value >= 0 for value in found.values() if isinstance(value, int)), found

    def list_partitions(self, shuffle, *_):
        names = sorted(os.listdir(shuffle / ".reduce"))
        assert names[0].startswith("INCOMPLETE") or names == list(map(str, range(PARTITIONS)))

    def change_settings(self, shuffle, number, _):
        configure(self.app, quota=f"{100 + number}G", ttl=f"{1 + number}h")
        assert "durability=" in (shuffle / ".config").read_text()
        os.utime(shuffle)
        os.utime(shuffle / str(number))

    def outlive_ttl(self, shuffle, number, partition):
        """Works in an application of few clients, so that the janitor finds it idle mid-step."""
        app = self.app.with_name(f"brief{self.random.randrange(8)}")
        app.mkdir(exist_ok=True)
        configure(app, **BRIEF_SETTINGS)
        attempt = app / shuffle.name / f"{number}.{self.random.getrandbits(64):x}"
        attempt.mkdir(parents=True)
        draft = app / ".blocks" / f".{attempt.name}"
        store_file(attempt / str(partition), block(number, partition))
        store_file(draft, block(number, partition))
        time.sleep(self.random.uniform(0, 0.06))
        create(attempt / ".commit")
        draft.rename(draft.with_name(attempt.name))
        assert draft.with_name(attempt.name).read_bytes() == block(number, partition)

    def release_executor(self, *_):
        create(self.app / ".executors" / self.random.choice(EXECUTORS) / ".release")

    def put(self, _, number, partition):
        draft = self.app / ".blocks" / f".{self.random.getrandbits(64):x}"
        name = draft.with_name(f"{number}-{partition}")
        with contextlib.suppress(FileNotFoundError):
            assert name.read_bytes() == block(number, partition)
            name.unlink()
        try:
            store_file(draft, block(number, partition))
            draft.rename(name)
        finally:
            draft.unlink(missing_ok=True)

    def release_map(self, shuffle, number, _):
        create(shuffle / str(number) / ".release")

    def remove_map(self, shuffle, number, _):
        shutil.rmtree(shuffle / str(number))

    def release_shuffle(self, shuffle, *_):
        create(shuffle / ".release")

    WEIGHTS = {
        write_map: 30,
        read_block: 15,
        map_block: 5,
        reduce: 20,
        wait: 3,
        inspect: 5,
        report: 5,
        list_partitions: 3,
        change_settings: 3,
        put: 5,
        outlive_ttl: 3,
        release_executor: 2,
        release_map: 4,
        remove_map: 1,
        release_shuffle: 2,
    }
    waiting = False

    def interrupt(self, *_):
        if self.waiting:
            self.waiting = False
            raise OSError(errno.EINTR, "")

    def run(self, successes, stopping):
        signal.signal(signal.SIGALRM, self.interrupt)
        signal.signal(signal.SIGUSR1, lambda *_: None)
        actions = list(self.WEIGHTS)
        while not stopping.value:
            (action,) = self.random.choices(actions, self.WEIGHTS.values())
            shuffle = self.app / self.random.choice(list(SHUFFLES))
            try:
                action(self, shuffle, *map(self.random.randrange, (MAPS, PARTITIONS)))
                successes[actions.index(action)] += 1
            except OSError as error:
                if error.errno not in RACE_ERRORS:
                    raise


def run_crowd(app, clients, seconds, seed):
    """Runs for `seconds`, and on until each action has succeeded. Returns how often each did."""
    draw = random.Random(seed)
    # No locks: a killed client would take one with it. A lost increment does not matter.
    successes, stopping = PROCESSES.RawArray("q", len(Client.WEIGHTS)), PROCESSES.RawValue("b")

    def start():
        client = PROCESSES.Process(
            target=Client(app, draw.random()).run, args=(successes, stopping)
        )
        client.start()
        return client

    def reap(client):
        client.join(60)
        assert client.exitcode is not None, "a client hangs"
        assert client.exitcode in (0, -signal.SIGKILL, -signal.SIGUSR1), "a client failed"

    app.mkdir(exist_ok=True)
    crowd, end = [start() for _ in range(clients)], time.monotonic() + seconds
    try:
        while time.monotonic() < end or not all(successes):
            assert time.monotonic() < end + 60, f"an action never succeeds: {list(successes)}"
            time.sleep(0.02)
            victim = draw.randrange(clients)
            if draw.random() < 0.2 or not crowd[victim].is_alive():
                crowd[victim].kill()
                reap(crowd[victim])
                crowd[victim] = start()
                continue
            for number in draw.choice([[signal.SIGUSR1], [signal.SIGSTOP, signal.SIGCONT]]):
                os.kill(crowd[victim].pid, number)
                time.sleep(0.002)
        stopping.value = True
        for client in crowd:
            reap(client)
    finally:
        for client in crowd:
            client.kill()
    return {action.__name__: count for action, count in zip(Client.WEIGHTS, successes, strict=True)}
