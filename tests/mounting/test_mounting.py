"""shufflefs mount and umount, and what they say when they cannot."""

import contextlib
import os
import signal
import sqlite3
import subprocess
from pathlib import Path

import pytest
from harness import commit, metric, run, status
from support import contents, ls, noise, read, store_snapshot


def mounted(path):
    return f" {path} " in Path("/proc/self/mountinfo").read_text()


def assert_refuses(mount, *words, options=None):
    result = run("mount", mount.store, mount.path, *(["-o", options] if options else []))
    assert result.returncode not in (0, -signal.SIGABRT, -signal.SIGSEGV)
    assert all(word in result.stderr for word in words), result.stderr
    assert "Sanitizer" not in result.stderr
    assert not mounted(mount.path)


def test_a_background_mount_serves_on_return_and_umount_frees_the_store(mounts):
    mount = mounts(start=False)
    for number in range(3):
        result = run("mount", "store", "mnt", cwd=mount.path.parent)
        assert (result.returncode, result.stderr) == (0, "")
        commit(mount.shuffle(str(number)), 0, {0: b"x"})
        assert len(contents(mount.path)) == number + 1
        assert run("umount", "mnt/", cwd=mount.path.parent).returncode == 0
        assert ls(mount.path) == []
    assert {"meta.db", "data"} <= set(ls(mount.store))


def test_paths_with_spaces_commas_and_missing_parents(mounts, tmp_path):
    mount = mounts(start=False, store=tmp_path / "a b,c" / "d'e\\f?g")
    mount.path = tmp_path / "g h,i" / "j\\k"
    commit(mount.start().shuffle(), 0, {0: b"x"})
    assert contents(mount.restart(kill=True).path) == {"app/s/0/0": b"x"}


def test_fuses_own_options_are_passed_on(mounts):
    mount = mounts("noexec", "noatime")
    flags = os.statvfs(mount.path).f_flag
    assert flags & os.ST_NOEXEC and flags & os.ST_NOATIME


def test_the_generic_options_of_mount_pass(mounts):
    options = """strictatime nostrictatime relatime norelatime atime diratime nodiratime lazytime
        nolazytime nosymfollow symfollow iversion noiversion nomand silent loud dirsync async"""
    assert mounts(*options.split()).serves()


@pytest.mark.parametrize("name", ["app", ".config"])
def test_a_mount_point_that_is_not_empty(mounts, name):
    mount = mounts(start=False)
    mount.path.mkdir()
    (mount.path / name).write_bytes(b"written too early")
    assert_refuses(mount, "not empty", name)
    assert (mount.path / name).read_bytes() == b"written too early"
    assert not mount.store.exists()


def test_files_under_a_dead_mount_are_not_hidden_again(mount):
    mount.stop()
    covered = os.open(mount.path, os.O_PATH)
    mount.start().kill()
    os.mkdir("early", dir_fd=covered)
    os.close(covered)
    assert_refuses(mount, "not empty", "early")


def test_a_folder_that_cannot_be_made_gives_the_true_cause(mounts, tmp_path):
    (tmp_path / "file").touch()
    assert_refuses(mounts(start=False, store=tmp_path / "file/a/b"), "file/a: Not a directory")


@pytest.mark.parametrize("way", ["fusermount3", signal.SIGTERM, signal.SIGINT])
def test_other_ways_to_stop(mount, way):
    commit(mount.shuffle(), 0, {0: b"x"})
    if way == "fusermount3":
        subprocess.run(["fusermount3", "-u", mount.path], timeout=60, check=True)
    else:
        mount.daemon.send_signal(way)
    assert mount.daemon.wait(60) == 0, mount.log_text()
    assert not mounted(mount.path)
    assert contents(mount.start().path) == {"app/s/0/0": b"x"}


def test_umount_clears_a_dead_mount(mount):
    mount.kill()
    assert run("umount", mount.path).returncode == 0
    assert not mounted(mount.path)


def test_umount_refuses_what_is_not_a_mount_point_of_ours(mount, tmp_path):
    for path in (tmp_path, tmp_path / "missing", mount.shuffle()):
        result = run("umount", path)
        assert result.returncode != 0 and str(path) in result.stderr
    assert mount.serves()


def test_a_store_that_another_daemon_has(mount, mounts):
    assert_refuses(mounts(start=False, store=mount.store), str(mount.store), "in use")
    commit(mount.shuffle(), 0, {0: b"unharmed"})


def test_a_live_mount_is_not_covered_or_cleared(mount, tmp_path):
    for store in (mount.store, tmp_path / "another"):
        result = run("mount", store, mount.path)
        assert result.returncode != 0 and result.stderr
        assert status(mount.path)["pid"] == mount.daemon.pid


def test_a_folder_that_is_not_a_store_is_left_alone(mounts):
    mount = mounts(start=False)
    (mount.store / "data").mkdir(parents=True)
    (mount.store / "data/thesis.tex").write_bytes(b"years of work")
    assert_refuses(mount, str(mount.store))
    assert contents(mount.store) == {"data/thesis.tex": b"years of work"}


def test_another_programs_database_is_left_alone(mounts):
    mount = mounts(start=False)
    mount.store.mkdir()
    with contextlib.closing(sqlite3.connect(mount.store / "meta.db")) as database:
        database.execute("CREATE TABLE recipes (name)")
    before = store_snapshot(mount)
    assert_refuses(mount, "not a", "store")
    assert store_snapshot(mount) == before


def test_a_newer_store_is_refused_untouched(mount):
    commit(mount.shuffle(), 0, {0: b"x"})
    mount.stop()
    with contextlib.closing(sqlite3.connect(mount.store / "meta.db")) as database:
        database.execute("PRAGMA user_version = 1000")
    before = store_snapshot(mount)
    assert_refuses(mount, "newer")
    assert store_snapshot(mount) == before


def test_bad_options_are_named(mounts):
    mount = mounts(start=False)
    for option in "compression=gzip quota=lots log_level=loud reserve=x cache=1 colour=red".split():
        assert_refuses(mount, option.partition("=")[0], options=option)


def test_the_cache_keeps_to_its_size(mounts):
    mount = mounts("cache=1M")
    shuffle = mount.shuffle(maps=40)
    blocks = {partition: bytes([partition]) * 1000 for partition in range(100)}
    for number in range(40):
        commit(shuffle, number, blocks)
    for partition, block in blocks.items():
        assert (shuffle / ".reduce" / str(partition)).read_bytes() == block * 40
    assert 0 < metric(mount, "cache_bytes") <= 1 << 20


def test_a_file_is_neither_a_store_nor_a_mount_point(mounts):
    for role in ("store", "path"):
        mount = mounts(start=False)
        getattr(mount, role).write_bytes(b"a file")
        assert_refuses(mount, str(getattr(mount, role)))


def test_a_store_inside_its_own_mount_point(mounts):
    mount = mounts(start=False)
    for store in (mount.path, mount.path / "store"):
        mount.store = store
        assert_refuses(mount, "store", "mount point")


def test_max_read_and_fsname(mounts):
    mount = mounts("max_read=65536", "fsname=scratch")
    shuffle = mount.shuffle()
    commit(shuffle, 0, {0: noise(300_000)})
    assert read(shuffle / "0/0") == noise(300_000)
    (line,) = [
        s for s in Path("/proc/self/mounts").read_text().splitlines() if f" {mount.path} " in s
    ]
    assert line.startswith("scratch ") and "max_read=65536" in line
