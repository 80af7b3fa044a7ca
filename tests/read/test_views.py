""".by-partition, .sizes, ranges and map sets, and how every view refuses."""

import os
import time
from errno import EAGAIN, EINVAL, ENODATA, ENOENT, ERANGE

import pytest
from harness import commit, create, refused, status
from support import configure, contents, explained, ls, read, shell


@pytest.fixture
def grid(mount):
    """Twelve maps of three partitions, in which map 5 wrote nothing to partition 1."""
    shuffle = mount.shuffle(maps=12, partitions=3)
    for number in range(12):
        blocks = {f"{p}.csv": row(number, p) if (number, p) != (5, 1) else b"" for p in range(3)}
        commit(shuffle, number, {**blocks, ".header": b"map,p"})
    return shuffle


def row(number, partition):
    return b"%d,%d" % (number, partition)


def rows(partitions, maps):
    return b"map,p\n" + b"".join(
        row(number, p) + b"\n" for p in partitions for number in maps if (number, p) != (5, 1)
    )


def test_by_partition_has_each_non_empty_block_after_the_header(grid):
    assert os.listdir(grid / ".by-partition") == ["0", "1", "2"]
    maps = [number for number in range(12) if number != 5]
    assert os.listdir(grid / ".by-partition/1") == [f"{number:02}.csv" for number in maps]
    for name in ("3", "03", "3.csv", "0003.csv"):
        path = grid / ".by-partition/01" / name
        assert read(path).splitlines() == [b"map,p", b"3,1"]
        assert path.stat().st_size == len(read(path))


def test_sizes_give_each_blocks_length_as_it_lies_in_reduce(grid):
    lines = [
        f"{n} {p} {len(row(n, p)) + 1}\n" for p in (1, 2) for n in range(12) if (n, p) != (5, 1)
    ]
    assert (grid / ".sizes/1").read_text() == "".join(lines[:11])
    assert (grid / ".sizes/1-2").read_text() == "".join(lines)
    assert (grid / ".sizes/01-2@4-5,10").read_text() == "4 1 4\n10 1 5\n4 2 4\n5 2 4\n10 2 5\n"
    assert len(ls(grid / ".sizes")) == 3


def test_partition_ranges_and_map_sets(grid):
    for name, partitions, maps in [
        ("0-2", range(3), range(12)),
        ("1-1.csv", [1], range(12)),
        ("1@0-5", [1], range(6)),
        ("2@3,8,10-11", [2], [3, 8, 10, 11]),
        ("00-01@04-06.csv", [0, 1], [4, 5, 6]),
        ("1@5", [1], [5]),
    ]:
        path = grid / ".reduce" / name
        assert (read(path), path.stat().st_size) == (rows(partitions, maps), len(read(path))), name
    assert ls(grid / ".by-partition/1@4-6,11") == ["04.csv", "06.csv", "11.csv"]


def test_names_that_select_nothing_sensible_never_read_as_data(grid):
    malformed = ["x", "2-1", "1-", "-1", "1@", "1@3,2", "1@2,2", "1@0-3,2", "1@3-2", "1@1,", "@1"]
    for view in (".reduce", ".sizes"):
        for name in [*malformed, "1@2@3", "0-3", "1@12", "1@0-12", f"1@{2**64}", str(2**32)]:
            with refused(ENOENT, EINVAL, ERANGE):
                read(grid / view / name)
    with refused(ENOENT, EINVAL):
        ls(grid / ".by-partition/0-1")


def test_only_the_chosen_maps_need_to_have_committed(mount):
    shuffle = mount.shuffle()
    for number in (3, 4, 2**40):
        commit(shuffle, number, {0: b"<%d>" % number})
    assert read(shuffle / f".reduce/0@3-4,{2**40}") == b"<3><4><%d>" % 2**40
    assert list(contents(shuffle / ".by-partition/0@4").values()) == [b"<4>"]
    for name in ("0", "0@3-5", f"0@3-{2**62}"):
        with refused(EAGAIN):
            read(shuffle / ".reduce" / name)
    assert ls(shuffle / ".by-partition/0@3-5") == ["INCOMPLETE"]


def assert_views_refuse(mount, shuffle, code, marker):
    listed = ls(shuffle / ".reduce")
    assert listed == [marker] if status(shuffle)["blocks"] else marker in listed
    assert ls(shuffle / ".by-partition/0") == listed
    assert ls(shuffle / ".by-partition") == ["INCOMPLETE"]
    assert ls(shuffle / ".by-partition/INCOMPLETE") == listed
    (sizes_marker,) = ls(shuffle / ".sizes")
    assert sizes_marker.startswith("INCOMPLETE")
    names = [".reduce/0", ".reduce/0-1", ".sizes/0", ".by-partition/0/0", f".sizes/{sizes_marker}"]
    names += [f"{view}/{marker}" for view in (".reduce", ".by-partition/INCOMPLETE")]
    for name in (*names, f".by-partition/0/{marker}"):
        assert (shuffle / name).stat().st_size == 1, name
        with explained(mount, code, name):
            os.open(shuffle / name, os.O_RDONLY)
    for pattern in (".reduce/*", ".sizes/*", ".by-partition/*/*", ".by-partition/0/*"):
        result = shell(f"shopt -s nullglob; cat {pattern}", shuffle, check=False)
        assert (result.returncode, result.stdout) == (1, b""), pattern


def test_an_incomplete_shuffle_refuses_at_open(mount):
    shuffle = mount.shuffle(partitions=2)
    assert_views_refuse(mount, shuffle, EAGAIN, "INCOMPLETE")
    commit(shuffle, 0, {"0.csv": b"a\n"})
    assert_views_refuse(mount, shuffle, EAGAIN, "INCOMPLETE.csv")
    configure(shuffle, maps=2)
    assert_views_refuse(mount, shuffle, EAGAIN, "INCOMPLETE.csv")
    assert shell("cat */0.csv", shuffle).stdout == b"a\n"
    commit(shuffle, 1, {"0.csv": b"b\n"})
    assert contents(shuffle / ".reduce") == {"0.csv": b"a\nb\n"}
    assert contents(shuffle / ".by-partition") == {"0/0.csv": b"a\n", "0/1.csv": b"b\n"}


def test_a_map_removed_from_a_complete_shuffle(mount):
    shuffle = mount.shuffle(maps=2, partitions=2)
    for number in (0, 1):
        commit(shuffle, number, {"0.csv": b"%d\n" % number})
    create(shuffle / "1/.release")
    assert_views_refuse(mount, shuffle, ENODATA, "INCOMPLETE.csv")
    mount.restart(kill=True)
    assert_views_refuse(mount, shuffle, ENODATA, "INCOMPLETE.csv")
    assert read(shuffle / ".reduce/0@0") == b"0\n"


def test_a_map_removed_before_the_shuffle_was_complete_is_only_missing(mount):
    shuffle = mount.shuffle(maps=2, partitions=2)
    commit(shuffle, 0, {0: b"first try"})
    create(shuffle / "0/.release")
    commit(shuffle, 1, {0: b"b"})
    assert_views_refuse(mount, shuffle, EAGAIN, "INCOMPLETE")
    commit(shuffle, 0, {0: b"a"})
    assert read(shuffle / ".reduce/0") == b"ab"


def test_a_removed_block_fails_the_views_that_need_it_and_no_others(mount, grid):
    (grid / "3/1.csv").unlink()
    for _ in range(2):
        for name in (".reduce/1", ".reduce/0-2", ".reduce/1@3", ".sizes/1", ".by-partition/1/3"):
            with explained(mount, ENODATA, name):
                read(grid / name)
        for pattern in (".reduce/*", ".by-partition/1/*", ".by-partition/*/*"):
            assert shell(f"cat {pattern}", grid, check=False).returncode == 1, pattern
        assert read(grid / ".reduce/2") == rows([2], range(12))
        assert read(grid / ".reduce/1@0-2,4") == rows([1], [0, 1, 2, 4])
        mount.restart(kill=True)


@pytest.mark.parametrize("set_in", [".", ".."])
def test_a_view_that_was_read_with_no_maps_follows_a_later_count(mount, set_in):
    shuffle = mount.shuffle()
    configure(shuffle / set_in, maps=0)
    assert read(shuffle / ".reduce/0") == b""
    configure(shuffle / set_in, maps=2)
    for number in (0, 1):
        for name in (".reduce/0", ".sizes/0"):
            with refused(EAGAIN):
                read(shuffle / name)
        commit(shuffle, number, {0: b"%d" % number})
    assert read(shuffle / ".reduce/0") == b"01"
    assert ls(shuffle / ".by-partition/0") == ["0", "1"]


@pytest.mark.parametrize("history", ["nothing", "an empty map", "a released map"])
def test_a_pattern_with_an_extension_fails_before_any_block_has_committed(mount, history):
    shuffle = mount.shuffle(maps=2)
    if history != "nothing":
        commit(shuffle, 0, {"0.psv": b"x"} if history == "a released map" else {})
    extensions = ["csv", "tsv", "txt", "jsonl.zst", "csv.gz", "gz", "bin", "parquet", "arrow"]
    if history == "a released map":
        create(shuffle / "0/.release")
        extensions.append("psv")
    for folder in (".reduce", ".by-partition/*", ".by-partition/3"):
        for extension in extensions:
            result = shell(f"shopt -s nullglob; cat {folder}/*.{extension}", shuffle, check=False)
            assert (result.returncode, result.stdout) == (1, b""), (folder, extension)
            assert b"temporarily unavailable" in result.stderr


def test_a_views_time_is_that_of_its_newest_commit(mount):
    shuffle = mount.shuffle(maps=2)

    def times(*names):
        return {(shuffle / name).stat().st_mtime_ns for name in names}

    for number in (1, 0):
        commit(shuffle, number, {0: b"x"})
        time.sleep(0.02)
    for _ in range(2):
        assert times(".reduce/0", ".reduce/7", ".sizes/0", ".by-partition/0/0") == times("0/0")
        assert times(".reduce/0@1", ".by-partition/0/1") == times("1/0") != times("0/0")
        mount.restart()
    create(shuffle / "1/.release")
    commit(shuffle, 1, {0: b"x"})
    assert times(".reduce/0") == times("1/0")
