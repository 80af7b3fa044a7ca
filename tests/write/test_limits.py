"""Each limit of fs/base/limits.h: just inside it things work, and past it they are refused.

The daemon runs under caps on memory and CPU time, which kill it if a refusal is not cheap.
"""

import errno
import os
import zlib

import pytest
from harness import attempt, commit, create, refused, status
from load.effort import MIB, SOAK, capped, sized

TIB = 1 << 40


@pytest.fixture
def mount(mounts):
    return mounts("durability=process", **capped(DATA=512 * MIB, CPU=sized(20, 200)))


@pytest.fixture
def shuffle(mount):
    return mount.shuffle()


def assert_says(mount, text):
    assert text in mount.errors().splitlines()[-1]


def test_map_numbers(mount, shuffle):
    last = 2**63 - 1
    commit(shuffle, last, {0: b"x"})
    assert (shuffle / ".reduce" / f"0@{last}").read_bytes() == b"x"
    with refused(errno.EINVAL):
        (shuffle / f"{last + 1}.a").mkdir()
    assert_says(mount, "2^63")
    with refused(errno.EAGAIN):
        (shuffle / ".reduce" / f"0@0-{last}").read_bytes()


def test_the_largest_declarations_cost_nothing(mount):
    shuffle = mount.shuffle(maps=2**63 - 1, partitions=2**24)
    commit(shuffle, 0, {5: b"x"})
    assert status(shuffle)["missing_maps"] == [[1, 2**63 - 2]]
    assert (shuffle / ".reduce" / f"0-{2**24 - 1}@0").read_bytes() == b"x"
    for line in (f"maps={2**63}\n", f"partitions={2**24 + 1}\n"):
        with refused(errno.EINVAL):
            (shuffle.parent / ".config").write_text(line)


def test_partition_numbers(mount, shuffle):
    commit(shuffle, 0, {2**24 - 1: b"x"})
    assert os.listdir(shuffle / "0") == [str(2**24 - 1)]
    for partition in (2**24, 2**64, 10**100):
        with refused(errno.ERANGE):
            commit(shuffle, 1, {partition: b"x"})
        assert_says(mount, "16777215")


def test_names_and_extensions(mount):
    shuffle = mount.shuffle("s" * 255, "a" * 255)
    with refused(errno.ENAMETOOLONG):
        (mount.path / ("a" * 256)).mkdir()
    with refused(errno.EINVAL):
        commit(shuffle, 0, {"0." + "e" * 63: b"x"})
    commit(shuffle, 0, {"0." + "e" * 62: b"x"})
    mount.restart()
    assert os.listdir(shuffle / "0") == ["0." + "e" * 62]


def test_open_attempts(mount, shuffle):
    for number in range(10_000):
        (shuffle / f"{number}.a").mkdir()
    with refused(errno.EMLINK):
        attempt(shuffle, 10_000)
    assert_says(mount, "10000 attempts")
    create(shuffle / "0.a" / ".abort")
    commit(shuffle, 10_000, {0: b"x"})


def test_files_in_an_attempt(mount, shuffle):
    """Only a long run goes all the way to the limit."""
    path, count = attempt(shuffle, 0), sized(5000, 2**20)
    for partition in range(count):
        create(f"{path}/{partition}")
    assert len(os.listdir(path)) == count
    if SOAK:
        with refused(errno.EMLINK):
            create(path / "another")
        assert_says(mount, "1048576 files")


def test_file_size_with_holes(mount, shuffle):
    path = attempt(shuffle, 0)
    with (path / "0").open("wb") as file:
        os.pwrite(file.fileno(), b"end", TIB - 4)
    create(path / ".commit")
    with (shuffle / "0" / "0").open("rb") as file:
        assert os.pread(file.fileno(), 100, TIB - 6) == b"\0\0end"
    assert status(shuffle)["stored_bytes"] < MIB
    path = attempt(shuffle, 1, {0: b""})
    with refused(errno.EFBIG):
        os.truncate(path / "0", TIB)
    assert_says(mount, "1 TiB")
    with refused(errno.ECANCELED):
        create(path / ".commit")


@pytest.mark.parametrize("algorithm", ["crc32c", "crc32", "adler32"])
def test_a_checksum_over_huge_holes_is_quick(shuffle, algorithm):
    path = attempt(shuffle, 0, {0: b"x", ".checksums": f"0 {algorithm}:0\n".encode()})
    os.truncate(path / "0", TIB - 1)
    with refused(errno.EBADMSG):
        create(path / ".commit")


def test_a_repeated_checksum_is_checked_once(shuffle):
    block = os.urandom(16 * MIB)
    line = b"0 adler32:%x\n" % zlib.adler32(block)
    commit(shuffle, 0, {0: block, ".checksums": line * 100_000})
    assert len(status(shuffle / "0")["checksums"]) == 1


def test_runs_in_a_map(mounts):
    """A commit holds 16 bytes for each run, in an array that doubles."""
    mount = mounts(**capped(DATA=1280 * MIB, CPU=60))
    path = attempt(mount.shuffle(), 0, {".index": b"0 0\n" * (2**25 + 1)})
    with refused(errno.EFBIG):
        create(path / ".commit")
    assert_says(mount, "33554432 runs")
    os.truncate(path / ".index", 4 * sized(2**20, 2**25))
    create(path / ".commit")


def test_config_size(mount, shuffle):
    lines = [f"key.{number}={'v' * 1000}\n" for number in range(300)]
    (shuffle / ".config").write_text("".join(lines[:250]))
    with refused(errno.EFBIG):
        (shuffle / ".config").write_text("".join(lines[250:]))
    assert_says(mount, "262144 bytes")
    assert (shuffle / ".config").read_text().count("key.") == 250


def test_line_length(mount, shuffle):
    line = "a.b=" + "v" * (65536 - 4)
    (shuffle / ".config").write_text(line + "\n")
    assert line in (shuffle / ".config").read_text()
    with refused(errno.EINVAL):
        (shuffle / ".config").write_text(line + "v\n")
    with refused(errno.EINVAL):
        commit(shuffle, 0, {".index": b"0" * 10 * MIB})
    assert_says(mount, "65536 bytes")


@pytest.mark.parametrize(
    "name, limit", [(".index", 2**30), (".checksums", 2**30), (".header", MIB)]
)
def test_control_file_sizes(mount, shuffle, name, limit):
    path = attempt(shuffle, 0, {0: b"x", name: b"#" * 100})
    os.truncate(path / name, limit + 1)
    with refused(errno.EFBIG):
        create(path / ".commit")
    assert_says(mount, f"{name} is larger than {limit}")
    os.truncate(path / name, limit if name == ".header" else 100)
    create(path / ".commit")
