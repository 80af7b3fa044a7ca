"""Files in a private attempt are ordinary files."""

import mmap
import os
import stat
from errno import EEXIST, ENOENT

import pytest
from harness import attempt, create, refused, status
from support import KIB, MIB, append, contents, disk_usage, ls, noise, opened, shell, writing


@pytest.fixture
def private(mount):
    return attempt(mount.shuffle(), 0)


def assert_commits_as(private, wanted):
    assert contents(private) == wanted
    assert {name: (private / name).stat().st_size for name in wanted} == {
        name: len(content) for name, content in wanted.items()
    }
    create(private / ".commit")
    assert contents(private.parent / "0") == wanted


def test_any_name_is_listed_until_it_is_removed(private):
    names = ["scratch", ".hidden", "part-0.tmp", "a b", "é", "x" * 255]
    for name in names:
        (private / name).write_text(name)
    assert contents(private) == {name: name.encode() for name in names}
    for name in names:
        (private / name).unlink()
    assert_commits_as(private, {})


def test_reopen_and_append(private):
    for line in range(50):
        append(private / str(line % 2), b"%d\n" % line)
    assert_commits_as(
        private, {str(p): b"".join(b"%d\n" % n for n in range(p, 50, 2)) for p in (0, 1)}
    )


def test_create_close_and_reopen_before_writing(private):
    create(private / "0")
    (private / "0").write_bytes(b"a longer first draft")
    (private / "0").write_bytes(b"final")
    with refused(EEXIST):
        (private / "0").open("x")
    assert_commits_as(private, {"0": b"final"})


def test_seek_and_overwrite(private):
    wanted = bytearray(noise(300 * KIB))
    with writing(private / "0") as fd:
        os.write(fd, wanted)
        for offset, size in [(0, 4), (4095, 2), (70_000, 100_000), (300 * KIB - 1, 10)]:
            os.fsync(fd)
            wanted[offset : offset + size] = noise(size, offset)
            os.pwrite(fd, noise(size, offset), offset)
    assert_commits_as(private, {"0": wanted})


def test_bytes_cut_off_come_back_as_zeros(private):
    (private / "0").write_bytes(b"x" * 20_000)
    os.truncate(private / "0", 5)
    os.truncate(private / "0", 10_000)
    assert_commits_as(private, {"0": b"xxxxx".ljust(10_000, b"\0")})


def test_holes_read_as_zeros_and_take_no_space(mount, private):
    with writing(private / "0") as fd:
        os.pwrite(fd, b"end", 16 * MIB)
    assert_commits_as(private, {"0": bytes(16 * MIB) + b"end"})
    assert disk_usage(mount) < 4 * MIB


def test_posix_fallocate_extends_a_file(private):
    with writing(private / "0") as fd:
        os.write(fd, b"start")
        os.posix_fallocate(fd, 0, 10_000)
    assert_commits_as(private, {"0": b"start".ljust(10_000, b"\0")})


def test_a_shared_mapping_outlives_its_descriptor(private):
    with writing(private / "0") as fd:
        os.ftruncate(fd, 100_000)
        mapping = mmap.mmap(fd, 100_000)
    mapping[:] = noise(100_000)
    mapping.close()
    assert_commits_as(private, {"0": noise(100_000)})


def test_two_descriptors_see_each_other(private):
    with writing(private / "0") as first, opened(private / "0", os.O_WRONLY) as second:
        os.write(first, b"aaaa")
        os.pwrite(second, b"bb", 3)
        assert os.pread(first, 10, 0) == b"aaabb"
    assert_commits_as(private, {"0": b"aaabb"})


def test_rename_replaces(private):
    (private / "0").write_bytes(b"old")
    (private / "0.tmp").write_bytes(b"newer")
    with opened(private / "0") as old:
        (private / "0.tmp").rename(private / "0")
        assert os.read(old, 10) == b"old"
    assert_commits_as(private, {"0": b"newer"})


def test_a_file_renamed_while_open_takes_the_later_writes(private):
    with writing(private / "draft") as fd:
        os.write(fd, b"one ")
        (private / "draft").rename(private / "5")
        os.write(fd, b"two")
    assert_commits_as(private, {"5": b"one two"})


def test_an_unlinked_file_works_until_closed_and_is_not_committed(private):
    with writing(private / "0") as fd:
        (private / "0").unlink()
        os.write(fd, noise(50_000))
        os.fsync(fd)
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
        assert os.pread(fd, 60_000, 0) == noise(50_000)
        assert ls(private) == []
    with refused(ENOENT):
        (private / "0").unlink()
    assert_commits_as(private, {})


def test_chmod_and_utimes_are_kept(private):
    path = private / "0"
    path.write_bytes(b"x")
    path.chmod(0o640)
    os.utime(path, (1_000_000_000, 1_200_000_000))
    assert (stat.S_IMODE(path.stat().st_mode), path.stat().st_mtime) == (0o640, 1_200_000_000)
    assert_commits_as(private, {"0": b"x"})


def test_fsync_of_a_file_or_its_folder_commits_nothing(private):
    with writing(private / "0") as fd, opened(private) as folder:
        os.write(fd, b"x")
        os.fsync(fd)
        os.fdatasync(fd)
        os.fsync(folder)
    assert ls(private.parent) == []
    assert_commits_as(private, {"0": b"x"})


def test_many_files_written_in_turn(private):
    files = [(private / str(partition)).open("wb", buffering=0) for partition in range(200)]
    for turn in range(3):
        for partition, file in enumerate(files):
            file.write(noise(3000, partition * 3 + turn))
    for file in files:
        file.close()
    wanted = {str(p): b"".join(noise(3000, p * 3 + turn) for turn in range(3)) for p in range(200)}
    assert status(private)["bytes_written"] == dict.fromkeys(wanted, 9000)
    assert_commits_as(private, wanted)


def test_mv_takes_a_file_to_another_attempt_or_to_a_draft(private):
    other, blocks = attempt(private.parent, 1), private.parent.parent / ".blocks"
    shell(
        "echo a > 0; echo b > 1; mv 0 $A/5; mv 1 $B/.b; mv $B/.b $B/b", private, A=other, B=blocks
    )
    assert (contents(other), contents(blocks)) == ({"5": b"a\n"}, {"b": b"b\n"})
    assert_commits_as(private, {})


def test_no_file_is_set_user_id_or_set_group_id(mount):
    file = attempt(mount.shuffle(), 0) / "0"
    os.close(os.open(file, os.O_WRONLY | os.O_CREAT, 0o6700))
    assert file.stat().st_mode & 0o7777 == 0o700
    file.chmod(0o6750)
    assert file.stat().st_mode & 0o7777 == 0o750
