""".wait announces maps as they commit."""

import contextlib
import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from errno import ENODATA
from pathlib import Path

import pytest
from harness import commit, create, eventually, refused
from support import configure, opened, read, shell


@contextlib.contextmanager
def cat(shuffle):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(["cat", shuffle / ".wait"], **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def await_state(process, state):
    def reached():
        return Path(f"/proc/{process.pid}/stat").read_text().rpartition(") ")[2][0] == state

    eventually(reached, f"process state {state}")


def test_each_map_is_announced_as_it_commits(mount):
    shuffle = mount.shuffle(maps=3)
    commit(shuffle, 2, {})
    with cat(shuffle) as waiter:
        assert waiter.stdout.readline() == b"2\n"
        commit(shuffle, 0, {0: b"x"})
        assert waiter.stdout.readline() == b"0\n"
        assert read(shuffle / ".reduce/0@0") == b"x"
        commit(shuffle, 1, {})
        assert (waiter.stdout.read(), waiter.wait(60)) == (b"1\ncomplete\n", 0)


def test_a_complete_shuffle_answers_at_once_in_reads_of_any_size(mount):
    shuffle = mount.shuffle(maps=12)
    for number in range(12):
        commit(shuffle, number, {})
    mount.restart(kill=True)
    wanted = b"".join(b"%d\n" % number for number in range(12)) + b"complete\n"
    with opened(shuffle / ".wait") as fd:
        assert b"".join(iter(lambda: os.read(fd, 1), b"")) == wanted
    assert read(shuffle / ".wait") == wanted
    assert shell('while read line; do echo "$line"; done < .wait', shuffle).stdout == wanted


def test_setting_maps_late_ends_the_wait(mount):
    shuffle = mount.shuffle()
    commit(shuffle, 0, {})
    with cat(shuffle) as waiter:
        assert waiter.stdout.readline() == b"0\n"
        configure(shuffle, maps=1)
        assert waiter.stdout.read() == b"complete\n"


@pytest.mark.parametrize(
    "removal", ["touch s/.release", "touch .release", "rm -r s", "touch s/0/.release", "rm -r s/0"]
)
def test_a_removal_ends_the_wait_with_enodata(mount, removal):
    shuffle = mount.shuffle(maps=2)
    commit(shuffle, 0, {0: b"x"})
    with cat(shuffle) as waiter:
        assert waiter.stdout.readline() == b"0\n"
        shell(removal, shuffle.parent)
        output, errors = waiter.communicate(timeout=60)
    assert (waiter.returncode, output) == (1, b"")
    assert os.strerror(ENODATA).encode() in errors


def test_an_announced_map_that_came_back_still_gives_enodata(mount):
    shuffle = mount.shuffle(maps=2)
    commit(shuffle, 0, {0: b"first"})
    with opened(shuffle / ".wait") as fd:
        assert os.read(fd, 100) == b"0\n"
        create(shuffle / "0/.release")
        commit(shuffle, 0, {0: b"second"})
        with refused(ENODATA):
            os.read(fd, 100)


def test_a_map_removed_before_it_was_announced_is_waited_for(mount):
    shuffle = mount.shuffle(maps=2)
    with opened(shuffle / ".wait") as fd:
        commit(shuffle, 0, {})
        create(shuffle / "0/.release")
        commit(shuffle, 1, {})
        assert os.read(fd, 100) == b"1\n"
        commit(shuffle, 0, {})
        assert b"".join(iter(lambda: os.read(fd, 100), b"")) == b"0\ncomplete\n"


def test_a_signal_stops_a_waiter(mount):
    shuffle = mount.shuffle(maps=2)
    commit(shuffle, 0, {})
    for number in (signal.SIGTERM, signal.SIGALRM, signal.SIGKILL):
        with cat(shuffle) as waiter:
            waiter.stdout.readline()
            await_state(waiter, "S")
            waiter.send_signal(number)
            assert waiter.wait(60) == -number


def test_stopping_and_continuing_loses_no_line(mount):
    shuffle = mount.shuffle(maps=20)
    with cat(shuffle) as waiter:
        for number in range(20):
            await_state(waiter, "S")
            waiter.send_signal(signal.SIGSTOP)
            if number % 2:
                await_state(waiter, "T")
            commit(shuffle, number, {})
            waiter.send_signal(signal.SIGCONT)
            assert waiter.stdout.readline() == b"%d\n" % number
        assert waiter.stdout.read() == b"complete\n"


def test_a_thousand_waiters_hold_no_worker_thread(mount):
    shuffle = mount.shuffle(maps=2)
    commit(shuffle, 0, {})
    waiting = threading.Semaphore(0)

    def wait():
        with (shuffle / ".wait").open("rb") as file:
            first = file.readline()
            waiting.release()
            return first + file.read()

    with ThreadPoolExecutor(1000) as pool:
        try:
            waiters = [pool.submit(wait) for _ in range(1000)]
            assert all(waiting.acquire(timeout=60) for _ in waiters)
            other = mount.shuffle("other", maps=1)
            commit(other, 0, {0: b"still serving"})
            assert read(other / ".reduce/0") == b"still serving"
            assert len(os.listdir(f"/proc/{mount.daemon.pid}/task")) < 100
        finally:
            commit(shuffle, 1, {})
    assert {waiter.result() for waiter in waiters} == {b"0\n1\ncomplete\n"}
