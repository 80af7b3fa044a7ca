"""Everyday programs and zero-copy calls, writing into attempts and reading blocks."""

import collections
import os
import random
import shutil
import sys

import pytest
from harness import attempt, commit, create
from support import MIB, contents, noise, opened, read, shell, writing

BLOCKS = {"0": noise(MIB + 17), "1": b"", "2": b"short\n", "3": bytes(200_000) + b"end"}

COPIES = [
    "cp $SRC/* .",
    "cp -p $SRC/* .",
    "cp -a $SRC/. .",
    "cp --sparse=always $SRC/* .",
    "mv $SRC/* .",
    "install -m 644 $SRC/* .",
    "rsync -a $SRC/ .",
    "rsync -a --inplace --sparse $SRC/ .",
    "echo old > 0; rsync -a --no-whole-file $SRC/ .",
    "tar -C $SRC -c . | tar -x",
    "for p in 0 1 2 3; do dd if=$SRC/$p of=$p bs=1000 conv=fsync status=none; done",
    "for p in 0 1 2 3; do gzip < $SRC/$p > $p.gz; gunzip $p.gz; done",
    "$PYTHON -c 'import shutil, sys; shutil.copytree(sys.argv[1], \".\", dirs_exist_ok=1)' $SRC",
]


def fill(folder):
    folder.mkdir(exist_ok=True)
    for name, content in BLOCKS.items():
        (folder / name).write_bytes(content)
    return folder


@pytest.mark.parametrize("command", COPIES)
def test_copying_in(mount, tmp_path, command):
    private = attempt(mount.shuffle(), 0)
    shell(command, private, SRC=fill(tmp_path / "source"), PYTHON=sys.executable)
    create(private / ".commit")
    assert contents(private.parent / "0") == BLOCKS


@pytest.mark.parametrize("command", ["cp -r $SRC 0.x", "cp -a $SRC 0.x", "mv $SRC 0.x"])
def test_a_whole_folder_becomes_an_attempt(mount, tmp_path, command):
    shuffle = mount.shuffle()
    shell(f"{command}; mv -T 0.x 0", shuffle, SRC=fill(tmp_path / "source"))
    assert contents(shuffle / "0") == BLOCKS


def test_copying_out_takes_committed_blocks_only(mount, tmp_path):
    shuffle = mount.shuffle(maps=1)
    attempt(shuffle, 0, {0: b"uncommitted"})
    commit(shuffle, 0, BLOCKS)
    script = """
        cp -a $S cp; rsync -a $S/ rsync; mkdir tar; tar -C $S -c . | tar -C tar -x
        mkdir views; cp -r $S/.reduce views/0; diff -r $S cp
    """
    shell(script, tmp_path, S=shuffle)
    shutil.copytree(shuffle, tmp_path / "python")
    for tool in ("cp", "rsync", "tar", "views", "python"):
        assert contents(tmp_path / tool) == {f"0/{p}": block for p, block in BLOCKS.items()}, tool


@pytest.mark.parametrize("awk", ["gawk", "mawk"])
def test_a_word_count_with_awk_and_sort(mount, tmp_path, awk):
    chance = random.Random(2)
    words = [f"w{chance.randrange(500)}" for _ in range(30_000)]
    (tmp_path / "words").write_text("\n".join(words) + "\n")
    script = """
        for map in 0 1 2; do (
            try=$(mktemp -d $map.XXXXXX)
            split -n l/$((map + 1))/3 $WORDS |
                $AWK -v d=$try '{ print > (d "/" substr($1, 2) % 12) }'
            touch $try/.commit
        ) & done
        cat .wait > /dev/null
        for partition in .reduce/*; do sort $partition | uniq -c; done
    """
    output = shell(script, mount.shuffle(maps=3), AWK=awk, WORDS=tmp_path / "words").stdout
    counts = [line.split() for line in output.decode().splitlines()]
    assert sorted((w, int(n)) for n, w in counts) == sorted(collections.Counter(words).items())


@pytest.mark.parametrize(
    "command",
    [
        "seq 4000 | gawk '{ print > sprintf(\"%02d\", (NR - 1) % 40) }'",
        "seq 4000 | split -d -n r/40 - ''",
    ],
)
def test_programs_that_reopen_when_out_of_descriptors(mount, command):
    private = attempt(mount.shuffle(), 0)
    shell(f"ulimit -n 16; {command}; touch .commit", private)
    assert contents(private.parent / "0") == {
        str(p): b"".join(b"%d\n" % n for n in range(p + 1, 4001, 40)) for p in range(40)
    }


def test_sort_spills_and_sed_edits_inside_an_attempt(mount):
    private = attempt(mount.shuffle(), 0)
    shell("seq 30000 | tac > 0; sort -n -S 64K -T . -o 0 0; sed -i 1d 0; touch .commit", private)
    assert contents(private.parent) == {"0/0": b"".join(b"%d\n" % n for n in range(2, 30_001))}


def test_readers_that_trust_the_size(mount):
    shuffle = mount.shuffle(maps=2)
    commit(shuffle, 0, {"0.txt": b"a\nb"})
    commit(shuffle, 1, {"0.txt": b"c\nd"})
    script = "wc -c < .reduce/0; tail -n 1 .reduce/0; tac .reduce/0; tar -c .reduce | tar -xO"
    assert shell(script, shuffle).stdout == b"8\nd\nd\nc\nb\na\na\nb\nc\nd\n"


def by_sendfile(source, target, offset, size):
    return os.sendfile(target, source, offset, size)


def by_copy_file_range(source, target, offset, size):
    return os.copy_file_range(source, target, size, offset)


def by_splice(source, target, offset, size):
    output, entry = os.pipe()
    with open(output, "rb"), open(entry, "wb"):
        left = moved = os.splice(source, entry, size, offset_src=offset)
        while left:
            left -= os.splice(output, target, left)
    return moved


def transfer(call, source_path, target_path, start, end):
    with opened(source_path) as source, writing(target_path) as target:
        os.write(target, b"prefix")
        while start < end:
            moved = call(source, target, start, end - start)
            assert moved > 0
            start += moved


@pytest.mark.parametrize("call", [by_sendfile, by_splice, by_copy_file_range])
def test_channel_transfers(mount, tmp_path, call):
    first = mount.shuffle("first", maps=1)
    commit(first, 0, BLOCKS)
    private = attempt(mount.shuffle(), 0, {"spill": BLOCKS["0"]})
    sources = [private / "spill", first / "0/0", first / ".reduce/0"]
    wanted = b"prefix" + BLOCKS["0"][5:MIB]
    # Since Linux 5.19 copy_file_range refuses to cross filesystems, and callers fall back.
    if call is not by_copy_file_range:
        sources.append(fill(tmp_path / "source") / "0")
        transfer(call, first / "0/0", tmp_path / "out", 5, MIB)
        assert read(tmp_path / "out") == wanted
    for partition, source in enumerate(sources):
        transfer(call, source, private / str(partition), 5, MIB)
    (private / "spill").unlink()
    create(private / ".commit")
    create(first / ".release")
    assert contents(private.parent / "0") == {str(p): wanted for p in range(len(sources))}
