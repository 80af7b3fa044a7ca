"""Large reads and writes go round the page cache, which changes no byte and spares small ones."""

import mmap
import os

import pytest
from harness import attempt, commit, create, requests
from support import KIB, MIB, append, contents, noise, opened, read, writing

BLOCKS = {str(partition): noise(MIB + 300 * KIB + partition, partition) for partition in range(3)}


def in_pieces(path, size):
    with opened(path) as fd:
        return b"".join(iter(lambda: os.read(fd, size), b""))


def write_in_pieces(path, content, size):
    with path.open("wb", buffering=0) as file:
        for start in range(0, len(content), size):
            file.write(content[start : start + size])


@pytest.fixture
def shuffle(mount):
    """A shuffle whose programs have so far written and read only in large calls."""
    path = mount.shuffle(durability="process")
    for number in range(3):
        commit(path, number, BLOCKS)
        for name, block in BLOCKS.items():
            assert in_pieces(path / str(number) / name, MIB) == block
    return path


def test_the_daemon_has_learnt_to_go_round_the_cache(mount, shuffle):
    with (attempt(shuffle, 3) / "0").open("wb", buffering=0) as file:
        before = requests(mount, "write")
        file.write(bytes(64 * KIB))
        assert requests(mount, "write") > before


def test_every_way_of_reading_gives_the_same_bytes(shuffle, tmp_path):
    for path, wanted in [("0/1", BLOCKS["1"]), (".reduce/1@0-2", BLOCKS["1"] * 3)]:
        with opened(shuffle / path) as fd, writing(tmp_path / "copy") as copy:
            with mmap.mmap(fd, 0, mmap.MAP_SHARED, mmap.PROT_READ) as mapping:
                assert mapping[:] == wanted
                assert in_pieces(shuffle / path, 100_001) == wanted
            while os.sendfile(copy, fd, None, MIB):
                pass
            assert os.pread(fd, 7, len(wanted) - 3) == wanted[-3:]
        assert read(tmp_path / "copy") == wanted
    assert in_pieces(shuffle / "1/1", 5000) == BLOCKS["1"]


def test_direct_and_cached_writers_of_one_file_see_each_other(shuffle):
    private, wanted = attempt(shuffle, 3), bytearray(noise(200 * KIB))
    with (private / "0").open("wb", buffering=0) as first, writing(private / "0") as second:
        first.write(wanted)
        assert os.pread(second, MIB, 0) == wanted
        with mmap.mmap(second, 0) as mapping:
            mapping[5000:5006] = wanted[5000:5006] = b"mapped"
        os.pwrite(second, b"cached", len(wanted))
        os.pwrite(first.fileno(), b"direct", 5003)
        os.pwrite(first.fileno(), b"end", len(wanted) + 6)
        wanted[5003:5009] = b"direct"
        wanted += b"cachedend"
        assert os.pread(second, MIB, 0) == wanted
    append(private / "0", b"more")
    create(private / ".commit")
    assert contents(shuffle / "3") == {"0": wanted + b"more"}


def test_small_writes_are_gathered_again_from_the_next_file_on(mount, shuffle):
    private, content = attempt(shuffle, 3), noise(50_000)
    write_in_pieces(private / "0", content, 100)
    before = requests(mount, "write")
    write_in_pieces(private / "1", content, 100)
    assert 0 < requests(mount, "write") - before < 25
    create(private / ".commit")
    assert contents(shuffle / "3") == {"0": content, "1": content}


def test_small_reads_are_gathered_again_from_the_next_file_on(mount, shuffle):
    assert in_pieces(shuffle / ".reduce/0@0", 4 * KIB) == BLOCKS["0"]
    before = requests(mount, "read")
    assert in_pieces(shuffle / ".reduce/1@0", 512) == BLOCKS["1"]
    assert 0 < requests(mount, "read") - before < 50


def test_small_reads_in_a_new_shuffle_are_gathered_from_the_start(mount):
    shuffle = mount.shuffle()
    commit(shuffle, 0, BLOCKS)
    assert in_pieces(shuffle / "0/0", 512) == BLOCKS["0"]
    assert 0 < requests(mount, "read") < 50
