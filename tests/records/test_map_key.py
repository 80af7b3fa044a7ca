"""`shufflefs map --key`: files as people save them, bad input, and limits."""

import os
import pty
import random
import re
import signal
import subprocess

from harness import ROOT, SHUFFLEFS, create, run, status
from map_support import (
    PARTITIONS,
    XXH3,
    assert_aborted,
    blocks,
    partitioned,
    read_terminal,
    started,
)

BOM = b"\xef\xbb\xbf"
RECORD_SIZE_MAX = 64 << 20


# The file's name, the options, what comes before the records, and each record with its key.
GOOD = [
    ("a.txt", "--key 2", b"", {b"1\tx\n": b"x", b"2\t x \tz\n": b" x ", b"3\t\n": b""}),
    ("a.tsv", "--key 1", BOM, {b"x\r\n": b"x", b"y\r\r\n": b"y", b"\xe9\0\t1\r\n": b"\xe9\0"}),
    ("a.tsv", "--key 1", b"\n\r\n", {b'"x\t1\n': b'"x', b'"y"\t2\n': b'"y"', b" \n": b" "}),
    ("a.tsv", "--key 1", b"", {b'"to\t1\n': b'"to', b'be"\t1\n': b'be"'}),
    ("words", "--key 1", b"", {b"one, two\n": b"one, two", b"three\n": b"three"}),
    ("a.tab", "--key b", b"a\tb\n", {b"1\tx\n": b"x"}),
    ("A.CSV", "--key id", BOM + b'"id",n\r\n', {b'"x",1\r\n': b"x", b'"a""b",2\r\n': b'a"b'}),
    ("a.csv", "--key 2 --no-header", b"", {b'1,"a,\r\n\nb"\r\n': b"a,\r\n\nb", b'2,5"\n': b'5"'}),
    ("a.csv", "--key name", b"\n  \n id , NAME \n  \n", {b"1, x\n": b" x", b",\n": b""}),
    ("a.csv", "--key id", b"ID,id\n", {b"1,2\n": b"2"}),
    ("a.csv", "--key 2 --header", b",a,b,,\n", {b"0,1,2,,\n": b"1"}),
    ("a.dat", "--key b --delimiter ;", b"a;b\n", {b'1,5;"x;y"\n': b"x;y"}),
    ("a.tsv", "--key 2 --header --format csv --delimiter tab", b"a\tb\n", {b'1\t"\t"\n': b"\t"}),
    ("a.csv", "--key b --skip 2", b'Report "May\nof 2020\na,b\n', {b"1,2\n": b"2"}),
    ("a.csv", "--key a --lenient", b"a,b\n", {b"1\n": b"1", b"2,3,4\n": b"2", b"a,b\n": b"a"}),
    ("a.tsv", "--key 1 --lenient", b"", {b"a,1\n": b"a,1", b"b,2\n": b"b,2"}),
    (
        "a.ndjson",
        "--key k",
        BOM + b" \t\r\n",
        {
            rb'{"k":"caf\u00e9 \ud83d\ude00\n\/"}' + b"\r\n": "café 😀\n/".encode(),
            rb' { "v" : {"k":1}, "\u006b" : 1.50e3 } ' + b"\n": b"1500",
            rb'{"v":"\"k\":2","k":null,"w":[NaN,{},[]]}' + b"\n": b"null",
            b'{"k":"\xff"}\n': b"\xff",
        },
    ),
    ("a.jsonl", "--key 2", b"", {b'[[1,2],"x"]\n': b"x", b'{"2":true}\n': b"true"}),
]


def with_lf(record):
    return record.rstrip(b"\r\n") + b"\n"


def test_good_input(map_file):
    for name, options, start, keys in GOOD:
        content = start + b"".join(keys)
        expected = partitioned([(key, with_lf(line)) for line, key in keys.items()], PARTITIONS)
        for spelling in (content, content[:-1], content + b"\n" + BOM + b"\r\n"):
            shuffle, result = map_file(name, spelling, options)
            assert (result.returncode, result.stderr) == (0, ""), spelling
            assert blocks(shuffle) == expected, spelling


# The file's name, the options, its content, the line at fault, and words of the message.
BAD = [
    ("a.tsv", "--key 2", b"a\t1\n\nb\n", 3, "field 2, is missing"),
    ("a.tsv", "--key 1", b"a,1\nb,2\n", 1, "evidently commas; give --format csv"),
    ("a.tsv", "--key 1", b'"a"\t1\n"b"\t2\n', 1, "--format csv --delimiter tab"),
    ("a.tsv", "--key 1", b'a\t"1\n2"\nb\t3\n', 1, "--format csv --delimiter tab"),
    ("a.tsv", "--key a", b"a\tb\n1\t2\t3\n", 2, "3 fields where the header has 2"),
    ("a.csv", "--key 1 --header", b"a;b\n1;2\n", 1, "--delimiter ';'"),
    ("a.csv", "--key 1 --no-header", b"a;1,5\nb;2,5\n", 1, "--delimiter ';'"),
    ("a.csv", "--key 1 --no-header", b"Doe, J\t1\nRoe, R\t2\n", 1, "evidently tabs"),
    ("a.csv", "--key 1 --header", b"Report,,\na,b,c\n1,2,3\n", 1, "looks like a title"),
    ("a.csv", "--key 1 --header", b"Report\na,b\n1,2\n", 2, "--skip LINES"),
    ("a.csv", "--key 1 --header", b"Who,,,Paid\na,b,c,d\n", 1, "looks like a title"),
    ("a.csv", "--key a", b"a,a\n1,2\n", 1, "2 columns named 'a'"),
    ("a.csv", "--key a", b'a,b\n"1\n1",2\n3\n', 4, "1 field where the header has 2"),
    ("a.csv", "--key a", b'a,b\n1,"2\n3,4\n', 2, "never closed"),
    ("a.csv", "--key a", b'a,b\n1,"2"x\n', 2, "follows the closing quote"),
    ("a.csv", "--key a", b"a,b\n1,2\n" + BOM + b"a,b\r\n", 3, "header is repeated"),
    ("a.csv", "--key a", b"x\x1b[2J,b\n", 1, r"x\x1b[2J"),
    ("a.tsv", "--key 1", "a\tb\n".encode("utf-16-be"), 1, "UTF-16"),
    ("a.tsv", "--key 1", ("日本語\tです\n" * 5).encode("utf-16-le"), 1, "UTF-16"),
    ("a.jsonl", "--key k", b'{"k":1}\n\n{"K":1,"v":{"k":1}}\n', 3, "key 'k' is missing"),
    ("a.jsonl", "--key k", b'{"k":1,"k":2}\n', 1, "stands twice"),
    ("a.jsonl", "--key k", b'{"k":[1]}\n', 1, "object or array"),
    ("a.jsonl", "--key k", b'{"k":1,"v":"cut', 1, "ends before its JSON does"),
    ("a.jsonl", "--key k", b'{"k":1}{"k":2}\n', 1, "byte 8"),
    ("a.jsonl", "--key k", b"{'k':1}\n", 1, "double quotes"),
    ("a.jsonl", "--key k", b"k,v\n", 1, "check --format"),
    ("a.jsonl", "--key 1", b"[1," + b"[" * 100_000 + b"\n", 1, "deeper than 1024"),
    ("a.csv", "--key a", b"a,b\n" + b'1,"2\n3"\n' * 100_000 + b"4\n", 200_002, "1 field"),
]


def test_bad_input_aborts_with_file_line_and_remedy(map_file):
    for name, options, content, line, words in BAD:
        shuffle, result = map_file(name, content, options)
        assert result.returncode == 1, content[:80]
        assert f"map 0 aborted: {name}: line {line}: " in result.stderr
        assert words in result.stderr
        assert_aborted(shuffle)


def test_the_manuals_hashes(map_file):
    manual = (ROOT / "docs/records.md").read_text()
    rows = re.findall(r"\| (?:`(.+)`|\(empty\)) \| `(\w{16})` \| (\d+) \| (\d+) \|", manual)
    assert len(rows) == 4
    for key, digits, of_8, of_1000 in rows:
        number = int(digits, 16)
        assert (number % 8, number % 1000) == (int(of_8), int(of_1000))
        shuffle, _ = map_file("a.tsv", f"{key}\tvalue\n".encode(), "--key 1")
        assert list(blocks(shuffle)) == [number % PARTITIONS]


def test_files_share_one_header_which_the_views_show(mount, tmp_path):
    files = {
        "a.csv": BOM + b"id,n\nx,1",
        "empty.csv": b"",
        "b.csv": b'"id","n"\r\nx,2\r\n',
        "other.csv": b"n,id\n3,x\n",
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    shuffle = mount.shuffle(maps=1, partitions=1)
    result = run("map", shuffle, 0, "--key", "id", *files, cwd=tmp_path)
    assert "other.csv: line 1: the header 'n,id' differs" in result.stderr
    assert_aborted(shuffle)
    assert run("map", shuffle, 0, "--key", "id", *list(files)[:3], cwd=tmp_path).returncode == 0
    assert (shuffle / ".reduce/0.csv").read_bytes() == b"id,n\nx,1\nx,2\n"


def test_a_mistake_before_the_start_leaves_the_settings_open(mount, tmp_path):
    shuffle = mount.shuffle()
    assert "partitions=N" in run("map", shuffle, 0, "--key", 1, "--", "echo", "a").stderr
    (shuffle / ".config").write_text("partitions=2\n")
    assert "absent: No such file" in run("map", shuffle, 0, "--key", 1, tmp_path / "absent").stderr
    (shuffle / ".config").write_text("partitions=1\n")
    assert run("map", shuffle, 0, "--key", 1, "--trust-pipe", "-", input="a\n").returncode == 0
    assert blocks(shuffle) == {0: b"a\n"}


def test_an_empty_pipe_is_suspect_and_an_empty_file_is_not(mount, map_file):
    shuffle = mount.shuffle(partitions=2)
    for source in (["--", "true"], ["--trust-pipe", "-"]):
        result = run("map", shuffle, 0, "--key", 1, *source, input="\n")
        assert result.returncode == 1
        assert "--allow-empty" in result.stderr
    assert_aborted(shuffle)
    assert run("map", shuffle, 0, "--key", 1, "--allow-empty", "--", "true").returncode == 0
    assert "the input is empty" in map_file("a.csv", b"", "--key id")[1].stderr
    shuffle, result = map_file("a.tsv", b"", "--key 1")
    assert (result.returncode, status(shuffle)["complete"]) == (0, True)


def test_the_first_cause_of_failure_is_the_one_reported(mount):
    shuffle = mount.shuffle(partitions=2)
    result = run("map", shuffle, 0, "--key", 2, "--", "sh", "-c", r"printf 'a\t1\nb'; exit 5")
    assert (result.returncode, "status 5" in result.stderr) == (5, True)
    result = run("map", shuffle, 0, "--key", 2, "--", "yes")
    assert (result.returncode, "output of yes: line 1: " in result.stderr) == (1, True)
    (shuffle.parent / ".config").write_text("quota=1M\n")
    result = run("map", shuffle, 0, "--key", 1, "--", "yes")
    assert (result.returncode, "quota" in result.stderr) == (1, True)
    assert_aborted(shuffle)


def test_a_signal_stops_it_while_it_waits_for_input(mount):
    shuffle = mount.shuffle(partitions=2)
    with started("map", shuffle, 0, "--key", 1, "--trust-pipe", "-") as process:
        process.stdin.write("a\n" * 100_000)
        process.stdin.flush()
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 143
    assert_aborted(shuffle)


def test_a_lost_map_can_be_redone_however_its_input_arrives(mount, tmp_path):
    """A shuffle that was once complete takes a map again only with the same bytes."""
    rng = random.Random(1)
    keys = [b"%d" % rng.randrange(5000) for _ in range(30_000)]
    records = [(key, b"%s\t%s\n" % (key, b"v" * rng.randrange(400))) for key in keys]
    source = tmp_path / "a.tsv"
    source.write_bytes(b"".join(record for _, record in records))
    shuffle = mount.shuffle(maps=1, partitions=7)
    for way in ([source], ["--", "dd", f"if={source}", "bs=777", "status=none"]):
        result = run("map", shuffle, 0, "--key", 1, *way)
        assert result.returncode == 0, result.stderr
        assert blocks(shuffle) == partitioned(records, 7)
        create(shuffle / "0/.release")


def peak_mebibytes(shuffle, script):
    """GNU time, since a child of this process would start out as large as it is."""
    command = [SHUFFLEFS, "map", shuffle, "0", "--key", "1", "--", "sh", "-c", script]
    done = subprocess.run(["time", "-f", "%M", *command], capture_output=True, timeout=100)
    assert done.returncode == 0, done.stderr
    return int(done.stderr) / 1024


def test_memory_is_bounded_with_100000_partitions(mount):
    shuffle = mount.shuffle(maps=1, partitions=100_000)
    count, filler = 400_000, "v" * 600
    assert peak_mebibytes(shuffle, f"seq -f '%.0f\t{filler}' {count}") < 130
    expected = {}
    for key in (b"%d" % number for number in range(1, count + 1)):
        expected.setdefault(XXH3(key, len(key)) % 100_000, []).append(key)
    assert status(shuffle)["partition_bytes"] == {
        str(partition): sum(len(key) + 602 for key in keys) for partition, keys in expected.items()
    }
    for partition in list(expected)[::1000]:
        lines = (shuffle / f".reduce/{partition}").read_bytes().splitlines()
        assert lines == [key + b"\t" + filler.encode() for key in expected[partition]]


def test_the_longest_record(map_file):
    record = b"k\t" + b"v" * (RECORD_SIZE_MAX - 3) + b"\n"
    shuffle, _ = map_file("a.tsv", b"j\t1\n" + record, "--key 1")
    assert blocks(shuffle) == partitioned([(b"j", b"j\t1\n"), (b"k", record)], PARTITIONS)
    _, result = map_file("a.tsv", b"j\t1\nk" + record, "--key 1")
    assert "line 2: the record is longer than the limit of 64 MiB" in result.stderr


def test_a_quote_that_never_closes_is_refused_before_the_input_ends(mount):
    shuffle = mount.shuffle(partitions=2)
    script = """echo 'a,"'; yes"""
    result = run("map", shuffle, 0, "--key", "a", "--format", "csv", "--", "sh", "-c", script)
    assert result.returncode == 1
    assert (
        "line 1: the record is longer than the limit of 64 MiB; look for a quote" in result.stderr
    )


def test_progress_on_a_terminal(mount):
    shuffle = mount.shuffle(partitions=2)
    screen, terminal = pty.openpty()
    with started("map", shuffle, 5, "--key", 1, "--trust-pipe", "-", stderr=terminal) as process:
        process.stdin.write("abc\n" * (1 << 18))
        process.stdin.flush()
        read_terminal(screen, until=b"\rmap 5  1.0 MiB  262,144 records")
        process.stdin.close()
        assert process.wait(60) == 0
        read_terminal(screen, until=b"\r\x1b[K")
    os.close(screen)
    os.close(terminal)
