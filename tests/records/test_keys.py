"""Keys of several fields, paths, numbers, missing keys, and the key that a shuffle records."""

import json
import re
import subprocess

import pytest
from harness import SHUFFLEFS, run, status
from map_support import PARTITIONS, assert_aborted, assert_records, blocks, partitioned

# The file's name, the options, its header, and each record with its key.
KEYS = [
    ("a.csv", "--key a --key c", b"a,b,c\n", {b"1,2,3\n": b"1\x003", b'"x""",,\n': b'x"\0'}),
    ("a.csv", "--key c,a,c", b"a,b,c\n", {b"1,2,3\n": b"3\x001\x003"}),
    ("a.csv", "--key a,b", b'a,"a,b",b\n', {b"1,2,3\n": b"2"}),
    ("a.csv", "--key a,3", b"a,b,c\n", {b"1,2,3\n": b"1\x003"}),
    ("a.txt", "--key a,b", b"a,b\n", {b"1,2\n": b"1\x002"}),
    (
        "a.tsv",
        "--key 1,2",
        b"",
        {b"1,2\tx\n": b"1,2\0x", b"a\t" + b"b" * 2000 + b"\n": b"a\0" + b"b" * 2000},
    ),
    ("a.csv", "--key 2024", b"k,2024\n", {b"x,7\n": b"7"}),
    ("a.csv", "--key 2024", b"Sales\n\nk;2024\n", {b"x;7\n": b"7"}),
    ("a.csv", "--key 20240101000", b"k,20240101000\n", {b"x,7\n": b"7"}),
    ("a.csv", "--key 2 --header", b"2,1\n", {b"x,7\n": b"7"}),
    ("a.tsv", "--key 5", b"k\t5\n", {b"x\t7\n": b"7"}),
    ("a.jsonl", "--key 2024", b"", {b'{"2024":7}\n': b"7"}),
    (
        "a.jsonl",
        "--key user.id",
        b"",
        {
            b'{"id":1,"user":{"x":{"id":2},"id":3},"z":{"id":4}}\n': b"3",
            b'{"id":1,"user":{"x":{"id":2},"id":"\\u00e9"},"z":{"id":4}}\n': "é".encode(),
            b'{"user":{"id":5},"user.id":6}\n': b"6",
            b'{"user.id":7,"user":{"id":[]}}\n': b"7",
            b'{"\\u0075ser":{"id":12345678901234567891}}\n': b"12345678901234567891",
        },
    ),
    ("a.jsonl", "--key t.0,t.2.x", b"", {b'{"t":["a",[1],{"x":true}]}\n': b"a\0true"}),
    ("a.jsonl", "--key t.0", b"", {b'{"t":{"0":"a"}}\n': b"a"}),
    ("a.jsonl", "--key 2.id", b"", {b'[{"id":1},{"id":2}]\n': b"2"}),
    ("a.jsonl", "--key a,b", b"", {b'{"b":1,"a":2}\n': b"2\x001", b'{"a":1,"a,b":3}\n': b"3"}),
    ("a.log", "--key 2 --delimiter space", b" \n", {b"  a \t b  c\n": b"b", b'd "e\n': b'"e'}),
    ("a.log", "--key PID --delimiter space", b"  USER PID CMD\n", {b"ann  12 ls -l\n": b"12"}),
    ("a.log", "--key 1 --format tsv", b"", {b"a b\n": b"a b", b"c d\n": b"c d"}),
    (
        "a.csv",
        "--format lines",
        b"",
        {
            b"\xef\xbb\xbfa,b\r\n": b"\xef\xbb\xbfa,b\r",
            b"\n": b"",
            b" \n": b" ",
            b"\0\rx\n": b"\0\rx",
        },
    ),
    ("a.txt", "--format lines --header", b"word\n", {b"word\n": b"word"}),
    ("a.csv", "--key b,a --missing null", b"a,b\n", {b"1\n": b"\x001", b"1,2\n": b"2\x001"}),
    ("a.tsv", "--key 2 --missing null", b"", {b"2\n": b"", b"a\tb\n": b"b"}),
    (
        "a.jsonl",
        "--key u.id --missing null",
        b"",
        {b"{}\n": b"null", b'{"u":null}\n': b"null", b'{"u":{"id":1}}\n': b"1"},
    ),
]


def test_keys(map_file):
    for name, options, header, keys in KEYS:
        content = header + b"".join(keys)
        for spelling in (content, content[:-1]):
            assert_records(*map_file(name, spelling, options), keys)


def test_equal_numbers_hash_as_the_manuals_spelling(map_file):
    spellings = {
        "1": ["1.0", "1e0", "10E-1", "0.001e+3"],
        "0": ["-0", "0.0", "-0.0e7", "0e-999999999999999999"],
        "-1.5": ["-1.50", "-15e-1"],
        "10000000000000000": ["1e+16"],
        "9007199254740993": ["9007199254740993.0", "9.007199254740993e15"],
        "0.00001": ["1e-05"],
        "1" + "0" * 1024: ["1e1024"],
        "1e1025": ["1" + "0" * 1025],
        "0." + "0" * 1024 + "12": ["1.2e-1025"],
        "12e-1027": ["1.2e-1026"],
        "25e999999999998": ["2.5e999999999999"],
    }
    keys = {
        f'{{"k":{number}}}\n'.encode(): spelling.encode()
        for spelling, others in spellings.items()
        for number in [spelling, *others]
    }
    assert_records(*map_file("a.jsonl", b"".join(keys), "--key k"), keys)


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("a.jsonl", [b"", b'{"k":"x"}\n', b'{"v":1}\n', b"[]\n"]),
        ("a.csv", [b"v,k\n", b"1,x\n", b"2\n", b"3\n"]),
    ],
)
def test_a_missing_key_is_an_error_or_is_counted(map_file, name, lines):
    shuffle, result = map_file(name, b"".join(lines), "--key k")
    assert "--missing skip" in result.stderr
    assert_aborted(shuffle)
    shuffle, result = map_file(name, b"".join(lines), "--key k --missing skip")
    assert (result.returncode, "skipped 2 records" in result.stderr) == (0, True)
    assert blocks(shuffle) == partitioned([(b"x", lines[1])], PARTITIONS)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--key", "a"] * 1000, "limit of 32 fields"),
        (["--key", ",".join("a" * 1000)], "limit of 32 fields"),
        (["--key", ".".join("a" * 33)], "limit of 32 steps"),
        (["--key", "a." * 50_000], "limit of 1024 bytes"),
        (["--key", "1,0"], "from 1"),
        (["--key", "a", "--missing", "drop"], "error, null or skip"),
        (["--key", "2", "--format", "lines"], "the whole line is the key"),
    ],
)
def test_wrong_keys_are_refused_before_any_work(options, words):
    result = run("map", "absent", 0, *options, "absent.jsonl")
    assert (result.returncode, words in result.stderr) == (2, True)


def test_the_largest_key(map_file):
    path = ".".join("a" * 32)
    record = b'{"a":' * 32 + b"7" + b"}" * 32 + b"\n"
    keys = {record: b"\0".join([b"7"] * 32)}
    assert_records(*map_file("a.jsonl", record, ["--key", path] * 32), keys)


def test_a_shuffle_records_its_key_and_format(mount, tmp_path):
    files = {"a.csv": "id,n\nx,1\n", "semi.csv": "id;n\nx;1\n", "a.jsonl": '{"id":"x"}\n'}
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    shuffle = mount.shuffle(partitions=4)

    def map_it(number, options):
        return run("map", shuffle, number, *options.split(), cwd=tmp_path)

    assert map_it(0, "--key typo a.jsonl").returncode == 1
    assert map_it(0, "--key id a.csv").returncode == 0
    assert {"key=id", "format=csv"} <= set((shuffle / ".config").read_text().splitlines())
    assert map_it(1, "--key 1 --header a.csv").returncode == 0
    assert map_it(2, "--key ID a.csv").returncode == 0
    for options, words in [
        ("--key n a.csv", "key is `id`, but this map's is `n`; .*--other-key"),
        ("--key id,n a.csv", "this map's is `id,n`"),
        ("--key id semi.csv", "this map's is `csv delimited by ';'`"),
        ("--key id --other-key semi.csv", "format is `csv`"),
        ("--key id a.csv semi.csv", "semi.csv: line 1: it is csv delimited by ';'"),
        ("--key id a.jsonl", "this map's is `jsonl`"),
    ]:
        result = map_it(3, options)
        assert result.returncode == 1
        assert re.search(words, result.stderr), result.stderr
    assert map_it(3, "--key n --other-key a.csv").returncode == 0
    assert status(shuffle)["committed_maps"] == 4


def test_of_racing_maps_with_different_keys_one_commits(mount, tmp_path):
    (tmp_path / "a.tsv").write_text("a\tb\tc\td\n")
    shuffle = mount.shuffle(partitions=4)
    commands = [
        [SHUFFLEFS, "map", shuffle, key, "--key", key, tmp_path / "a.tsv"] for key in "1234"
    ]
    racers = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for command in commands]
    assert sorted(racer.wait(60) for racer in racers) == [0, 1, 1, 1]


def test_an_awkward_name_is_recorded_as_text(mount, tmp_path):
    name = " a\nmaps=9 "
    (tmp_path / "a.jsonl").write_text(json.dumps({name: 1, name.strip(): 2}) + "\n")
    shuffle = mount.shuffle(partitions=4)
    for number, key, code in [(0, name, 0), (1, name, 0), (2, name.strip(), 1)]:
        assert run("map", shuffle, number, "--key", key, tmp_path / "a.jsonl").returncode == code
    assert status(shuffle)["maps"] is None
