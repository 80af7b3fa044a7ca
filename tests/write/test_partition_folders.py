"""Folders in an attempt, as data libraries write them."""

import gzip
import os
import shutil
import zlib
from errno import (
    EBADMSG,
    EBUSY,
    ECANCELED,
    EDQUOT,
    EEXIST,
    EFBIG,
    EINVAL,
    EIO,
    ENOENT,
    ENOTEMPTY,
    EPERM,
    ERANGE,
    EXDEV,
)

import pytest
from harness import attempt, commit, configure, create, refused, status
from support import (
    MIB,
    assert_commit_refused,
    assert_gone,
    contents,
    descriptor,
    explained,
    ls,
    noise,
    read,
    shell,
    writing,
)


def fill(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def commit_tree(shuffle, number, files):
    create(fill(attempt(shuffle, number), files) / ".commit")
    return contents(shuffle / str(number))


def test_a_folder_becomes_a_block_with_its_files_extension(mount):
    names = {
        "p=3/data_0.parquet": "3.parquet",
        "3/part-0.csv": "3.csv",
        "a=b=003/5039888fb7ad485dae26527571755ae1-0.parquet": "3.parquet",
        "=3/00000000.ARROW": "3.ARROW",
        "my key.id=3/part-0.c000.snappy.parquet": "3.parquet",
        "p=3/data_0.csv.gz": "3.csv.gz",
        "p=3/part-00000": "3",
    }
    packed = gzip.compress(b"a\n")
    for number, (name, block) in enumerate(names.items()):
        shuffle = mount.shuffle(f"s{number}", header="none")
        assert commit_tree(shuffle, 0, {name: packed}) == {block: packed}


def test_files_are_joined_in_natural_order(mount):
    names = [
        "0",
        "2",
        "09",
        "9",
        "010",
        "11",
        "a",
        "a-2-9",
        "a-2-10",
        "a-10-1",
        "a" + "9" * 30,
        "b",
    ]
    files = {f"p=1/{name}": f"<{name}>".encode() for name in reversed(names)}
    expected = "".join(f"<{name}>" for name in names).encode()
    blocks = commit_tree(mount.shuffle(), 0, {**files, "p=10/x": b"ten", "2": b"two"})
    assert blocks == {"1": expected, "2": b"two", "10": b"ten"}


def test_files_that_are_counted_in_hexadecimal_keep_their_order(mount):
    files = {f"p=0/{number:08x}.txt": b"%d\n" % number for number in range(40)}
    assert commit_tree(mount.shuffle(), 0, files) == {"0.txt": b"".join(files.values())}


@pytest.mark.parametrize("extension", [".txt", ".jsonl", ".csv", ".tsv.gz"])
@pytest.mark.parametrize("compression", ["none", "zstd"])
def test_each_file_of_text_has_its_last_line_ended(mount, extension, compression):
    pack, unpack = (gzip.compress, gzip.decompress) if "gz" in extension else (bytes, bytes)
    shuffle = mount.shuffle(maps=1, header="none", compression=compression)
    texts = enumerate([b"1", b"", b"2\n", b"3", b"4"])
    files = {f"{p}/{n}{extension}": pack(text) for n, text in texts for p in (0, 1)}
    commit_tree(shuffle, 0, files)
    mount.restart(kill=True)
    assert unpack(read(shuffle / ".reduce/0-1")) == b"1\n2\n3\n4\n" * 2


@pytest.mark.parametrize(
    "names, code, words",
    [
        (
            ["p=0/a.parquet", "p=0/b.parquet"],
            EINVAL,
            ["p=0", "max_open_files", "max_rows_per_file"],
        ),
        (["p=__HIVE_DEFAULT_PARTITION__/a"], EINVAL, ["__HIVE_DEFAULT_PARTITION__", "null"]),
        (["p=NULL/a"], EINVAL, ["p=NULL"]),
        (["p=-1/a"], EINVAL, ["p=-1"]),
        (["p=1.0/a"], EINVAL, ["p=1.0"]),
        (["p=/a"], EINVAL, ["p="]),
        (["p=0/a.txt", "p=0/b.bin"], EINVAL, ["extension"]),
        (["p=0/a.txt", "1"], EINVAL, ["extension"]),
        (["p=0/a", "q=0/a"], EINVAL, ["p=0/a", "q=0/a"]),
        (["p=0/a", "0"], EINVAL, ["both"]),
        (["p=0/a.txt.tmp"], EINVAL, ["temporary"]),
        (["p=0/.a.txt.Xy12"], EINVAL, ["hidden"]),
        (["p=0/.header"], EINVAL, ["hidden"]),
        (["p=4/a"], ERANGE, ["p=4"]),
        ([f"p={2**64}/a"], ERANGE, []),
    ],
)
def test_a_refused_commit_loses_nothing(mount, names, code, words):
    files = dict.fromkeys(names, b"x")
    private = fill(attempt(mount.shuffle(partitions=4), 0), files)
    assert_commit_refused(mount, private, code, *words)
    assert {name: read(private / name) for name in names} == files
    assert status(private)["state"] == "open"


def test_joined_files_keep_to_a_files_limit(mount):
    private = fill(attempt(mount.shuffle(), 0), {"0/a": b"", "0/b": b""})
    for name in "ab":
        os.truncate(private / "0" / name, 2**39)
    assert_commit_refused(mount, private, EFBIG, "1 TiB")


def test_libraries_notes_and_empty_folders_are_passed_over(mount):
    shuffle = mount.shuffle()
    notes = ["_SUCCESS", "_metadata", "_common_metadata", "._SUCCESS.crc", "0/.a.parquet.crc"]
    private = fill(attempt(shuffle, 0), {"0/a.parquet": b"a", **dict.fromkeys(notes, b"note")})
    for name in ("_temporary", "p=1"):
        (private / name).mkdir()
    create(private / ".commit")
    assert contents(shuffle / "0") == {"0.parquet": b"a"}


def test_only_one_level_and_no_control_names(mount):
    private = fill(attempt(mount.shuffle(), 0), {"p=0/a": b"a", "p=1/a": b"b"})
    with explained(mount, EPERM, "/p=0/q=1:", "one level"):
        (private / "p=0/q=1").mkdir()
    with explained(mount, EPERM, "one level"):
        (private / "p=1").rename(private / "p=0/q=1")
    for name in (".data", ".header", ".commit"):
        with refused(EPERM):
            (private / name).mkdir()
        with refused(EPERM):
            (private / "p=0").rename(private / name)
    with refused(EPERM):
        create(private / "p=0/.commit")
    assert contents(private) == {"p=0/a": b"a", "p=1/a": b"b"}


def test_listing_renaming_and_removing(mount):
    shuffle, long = mount.shuffle(), "n" * 255
    private = fill(attempt(shuffle, 0), {f"{long}/{long}": b"a", "p=1/b": b"b", "c.tmp": b"c"})
    kinds = {each.name: each.is_dir() for each in os.scandir(private)}
    assert kinds == {long: True, "p=1": True, "c.tmp": False}
    with refused(ENOTEMPTY):
        (private / "p=1").rmdir()
    with refused(ENOTEMPTY):
        (private / long).rename(private / "p=1")
    (private / "p=0").mkdir()
    with writing(private / long / long) as held:
        (private / long).rename(private / "p=0")
        os.pwrite(held, b"A", 1)
        assert_commit_refused(mount, private, EBUSY, "p=0/n")
    (private / "c.tmp").rename(private / "p=0/z")
    (private / "p=1/b").rename(private / "1")
    (private / "p=1").rmdir()
    assert status(private)["bytes_written"] == {"1": 1, f"p=0/{long}": 2, "p=0/z": 1}
    rival = attempt(shuffle, 1)
    with refused(EXDEV):
        (private / "p=0").rename(rival / "p=0")
    shell('cp -a "$FROM/p=0" .', rival, FROM=private)
    assert ls(rival / "p=0") == [long, "z"]
    shutil.rmtree(rival)
    create(private / ".commit")
    assert contents(shuffle) == {"0/0": b"aAc", "0/1": b"b"}


@pytest.mark.parametrize("restarts", [False, True])
def test_a_rollback_brings_back_the_checkpoints_folders(mount, restarts):
    shuffle = mount.shuffle()
    private = fill(attempt(shuffle, 0), {"new/a": b"a", "p=1/a": b"b", "p=5/a": b"gone"})
    create(private / ".checkpoint")
    (private / "new").rename(private / "p=0")
    (private / "p=0").chmod(0o710)
    shutil.rmtree(private / "p=5")
    create(private / ".checkpoint")
    shutil.rmtree(private / "p=1")
    fill(private, {"p=0/b": b"late", "2/a": b"late"})
    if restarts:
        mount.restart(kill=True)
        with refused(ECANCELED):
            (private / "p=3").mkdir()
    create(private / ".rollback")
    assert_gone(private / "2", private / "p=0/b")
    assert (private / "p=0").stat().st_mode == 0o40710
    fill(private, {"2": b"c", "p=1/b": b"B"})
    create(private / ".commit")
    assert contents(shuffle) == {"0/0": b"a", "0/1": b"bB", "0/2": b"c"}


def test_a_folders_name_is_a_blocks_after_a_commit_by_rename(mount):
    shuffle = mount.shuffle()
    fill(attempt(shuffle, 0), {"3/a": b"a", "p=4/a": b"b"}).rename(shuffle / "0")
    assert read(shuffle / "0/3") == b"a"
    assert_gone(shuffle / "0/p=4")
    with refused(EPERM):
        (shuffle / "0/p=4").mkdir()


def test_in_place_nothing_shows_and_a_rerun_cannot_add(mount):
    shuffle = mount.shuffle()
    for number in "01":
        (shuffle / number).mkdir()
        fill(shuffle / number, {"3/a": b"a", "3/b": b"b"})
        assert ls(shuffle / number) == ls(shuffle / number / "3") == []
        with refused(ENOENT):
            read(shuffle / number / "3/a")
    with explained(mount, EINVAL, "staged"):
        (shuffle / "0/staged").mkdir()
    create(shuffle / "0/.commit")
    assert read(shuffle / "0/3") == b"ab"
    with refused(EEXIST):
        fill(shuffle / "1", {"3/a": b"again"})
    assert_commit_refused(mount, shuffle / "1", ECANCELED, "twice")
    shell("mkdir -p 2/p=0; echo half > 2/p=0/a", shuffle)
    assert shell("mkdir -p 2/p=0; echo whole > 2/p=0/b", shuffle, check=False).returncode
    assert_commit_refused(mount, shuffle / "2", ECANCELED, "another run")


def test_the_same_bytes_again_however_they_are_laid_out(mount):
    shuffle = mount.shuffle(maps=1, header="inline")
    commit(shuffle, 0, {"0.csv": b"k\n1\n2\n"})
    create(shuffle / "0/.release")
    other = fill(attempt(shuffle, 0), {"p=0/a.csv": b"k\n2\n", "p=0/b.csv": b"k\n1\n"})
    assert_commit_refused(mount, other, ECANCELED, "other bytes")
    same = {"p=0/a.csv": b"k\n1", "p=0/b.csv": b"k\n2\n"}
    assert commit_tree(shuffle, 0, same) == {"0.csv": b"1\n2\n"}


def test_checksums_are_of_what_was_written_and_then_of_the_block(mount):
    shuffle = mount.shuffle(header="inline")
    files = {"p=0/a.csv": b"k\n1", "p=0/b.csv": b"k\n2\n"}
    private = fill(attempt(shuffle, 0), {**files, ".checksums": b"0 crc32:1"})
    assert_commit_refused(mount, private, EBADMSG)
    fill(private, {".checksums": b"0 crc32:%x" % zlib.crc32(b"".join(files.values()))})
    create(private / ".commit")
    assert format(zlib.crc32(b"1\n2\n"), "08x") in str(descriptor(shuffle, 0)["checksums"])


def test_folders_count_for_the_quota(mount):
    shuffle = mount.shuffle()
    configure(shuffle.parent, quota="1M")
    private = attempt(shuffle, 0)
    with refused(EDQUOT, ECANCELED, EIO):
        fill(private, {"p=0/a": noise(2 * MIB)})
    assert_commit_refused(mount, private, EDQUOT)
