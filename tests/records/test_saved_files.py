"""A file as people save it gives the clean file's partitions, or a message with the remedy."""

import csv
import io
import json
from pathlib import Path

import pytest
from harness import run
from map_support import PARTITIONS, assert_aborted, assert_records, blocks, partitioned

CLEAN = "v,k\n1,é\n2,b\n"
QUOTED = '"v"\t"k"\n"1"\t"é"\n"2"\t"b"\n'


def parted(delimiter):
    return CLEAN.replace(",", delimiter)


# The file's name, its content, and the header and records that should come of it.
SAVED = [
    *[
        ("a.csv", ("\ufeff" + CLEAN).encode(f"utf-{kind}"), CLEAN)
        for kind in ("8", "16-le", "16-be", "32-le")
    ],
    ("a.txt", parted("\t").replace("\n", "\r\n").encode("utf-16"), parted("\t")),
    ("a.csv", CLEAN.replace("\n", "\r"), CLEAN),
    ("a.tsv", parted("\t").replace("\n", "\r")[:-1], parted("\t")),
    ("a.csv", CLEAN.replace("\n", "\r\n")[:-2], CLEAN),
    *[("a.csv", parted(mark), parted(mark)) for mark in (";", "\t", "|", ", ", "; ")],
    ("a.csv", 'v, k\n"1,", "é"\n2,  b\n', 'v, k\n"1,", "é"\n2,  b\n'),
    ("a.txt", CLEAN, CLEAN),
    ("a.tsv", CLEAN, CLEAN),
    ("a.csv", "sep=,\r\n" + CLEAN, CLEAN),
    ("a.txt", '\ufeff"sep=^"\n' + parted("^"), parted("^")),
    ("a.csv", "Report\n\n" + CLEAN, CLEAN),
    ("a.csv", "Report,\n,\n" + CLEAN, CLEAN),
    ("a.csv", "Sales, May\n\n" + CLEAN, CLEAN),
    ("a.csv", 'The "best\nof all\n' + parted(";"), parted(";")),
    ("a.csv", "# made today, by hand\n# columns: v,k\n" + CLEAN, CLEAN),
    ("a.tsv", "## note\n" * 3000 + "#" + parted("\t"), "#" + parted("\t")),
    ("a.csv", "Who,,,Paid\nv,k,,\n1,é,,\n2,b,,\n", "v,k,,\n1,é,,\n2,b,,\n"),
    ("a.tsv", QUOTED, QUOTED),
    ("a.tsv", 'v\tk\n"1\n1"\té\n2\tb\n', 'v\tk\n"1\n1"\té\n2\tb\n'),
    ("a.csv", 'v,k\r"1\r\n1\r",é\r2,b\r', 'v,k\n"1\r\n1\r",é\n2,b\n'),
]


def test_a_named_key_finds_the_table(map_file):
    for name, content, table in SAVED:
        saved = content if isinstance(content, bytes) else content.encode()
        header, *middle, last = io.BytesIO(table.encode()).readlines()
        shuffle, result = map_file(name, saved, "--key k")
        assert_records(shuffle, result, {b"".join(middle): "é".encode(), last: b"b"})
        assert next((shuffle / ".reduce").iterdir()).read_bytes().startswith(header), content


def test_a_header_that_starts_like_a_comment_loses_no_record(map_file):
    keys = {b"#1,a\n": b"a", b"2,k\n": b"k"}
    assert_records(*map_file("a.csv", b"#,k\n" + b"".join(keys), "--key k"), keys)


def test_standard_input_shows_its_own_format(mount):
    for extension, content in [("csv", CLEAN), ("jsonl", '{"k":"é"}\n{"k":"b"}\n')]:
        shuffle = mount.shuffle(extension, partitions=PARTITIONS)
        result = run("map", shuffle, 0, "--key", "k", "--trust-pipe", "-", input=content)
        keys = zip(content.encode().splitlines(True)[-2:], ["é".encode(), b"b"], strict=True)
        assert_records(shuffle, result, dict(keys))
        assert {path.suffix for path in (shuffle / "0").iterdir()} == {f".{extension}"}


def test_blank_lines_of_one_column_are_nulls(map_file):
    expected = partitioned([(b"", b"\n" * 3), (b"a", b"a\n"), (b"k", b"k\n")], PARTITIONS)
    for name, header, options in [
        ("a.csv", b"k\n", "--key k"),
        ("a.tsv", b"k\n", "--key k"),
        ("a.csv", b"", "--key 1 --no-header"),
    ]:
        shuffle, _ = map_file(name, header + b"\na\n\r\nk\n\n", options)
        assert blocks(shuffle) == expected


def test_json_that_is_not_one_record_to_a_line(map_file):
    records = [{"k": f"a ]{number}\\", "v": [number, {"w": 'x" y'}]} for number in range(9000)]
    compact = [json.dumps(record, separators=(",", ":")) for record in records]
    keys = {f"{line}\n".encode(): json.loads(line)["k"].encode() for line in compact}
    for content in [
        f"[{','.join(compact)}]".encode(),
        ("[" + ",\r\n".join(compact) + "]\r\n").encode("utf-16"),
        json.dumps(records, indent=2).encode(),
        "\n".join(json.dumps(record, indent="\t") for record in records).encode(),
        f"[{','.join(compact[:5])}] [] [{','.join(compact[5:])}]\n".encode(),
        ("// made today\n" + "\r".join(compact)).replace("\n", "\r").encode(),
    ]:
        assert_records(*map_file("a.json", content, "--key k"), keys)
    assert_records(*map_file("a.json", b"[]\n", "--key k"), {})


FAR = b"k\tv\n" + b"x\t1\n" * 100_000

# The file's name, the options, its content, the line at fault, and words of the message.
AMBIGUOUS = [
    ("a.tsv", "--key k", b'k\tv\na\t"one\ntwo\tthree"\n', 2, "--format csv --delimiter tab"),
    ("a.tsv", "--key 1", b'k\tv\na\t"one\ntwo\tthree"\n', 2, "is in quotes"),
    ("a.tsv", "--key k", FAR + b'a\t"one\ntwo\tthree"\n', 100_002, "is in quotes"),
    ("a.tsv", "--key k", FAR + b'a\t"' + b"one\t\n" * 100_000 + b'"\n', 100_002, "is in quotes"),
    ("a.tsv", "--key k", FAR + b'"5"" disk"\t1\n', 100_002, "is in quotes"),
    ("a.tsv", "--key 2", FAR + b'"a\tb"\tc\n', 100_002, "is in quotes"),
    ("a.log", "--key 1", b"10.0.0.1 GET /\n10.0.0.2 GET /a\n", 1, "--delimiter space"),
    ("a.log", "--key 2", b"12:00:01,5 up\n12:00:02,5 down\n", 1, "--delimiter space"),
    ("a.csv", "--key a", b"v,k\n1,a\n2,b\n", 1, "'a' is not among"),
    ("a.csv", "--key a", b"v,k\n\n1,a\n2,b\n", 1, "'a' is not among"),
    ("a.csv", "--key a", b",k\n0,a\n1,b\n", 1, "'a' is not among"),
    ("a.csv", "--key a", b"k\n\na\nb\n", 1, "'a' is not among"),
    ("a.csv", "--key k", b"v,k\n1,a\n# total\n", 3, "--missing"),
    ("a.csv", "--key 2 --no-header", b"1, a\n2, b\n", 1, "--delimiter ', '"),
    ("a.csv", "--key 2 --header", b"Sales report\nv,k,z\n1,a,3\n", 1, "--skip LINES"),
    ("a.tsv", "--key 2 --header", b"Title\n\na\tb\nc\td\n", 1, "--skip LINES"),
    ("a.csv", "--key 2 --no-header --missing null", b"a\n1,2,3\n4,5\n", 1, "has no field 2"),
    ("a.log", "--key 3 --delimiter space --missing null", b"a 3\nb c d\n", 1, "--no-header"),
    ("a.csv", "--key kids", b"id,genres\n1,Drama\n2,Comedy|Kids\n3,A|B\n", 1, "is not among"),
    ("a.tsv", "--key name", b"id\tfields\n1\tx\n2\tid,name\n3\tq,r\n", 1, "is not among"),
    ("a.txt", "--format lines", b"t.csv".ljust(257, b"\0") + b"ustar  \0", 1, "a tar archive"),
    ("a.csv", "--key 2024", b"a,b\n1,2\n", 1, "--header or --no-header"),
    ("a.csv", "--key k --delimiter ,", b"sep=;\nv;k\n", 1, "--skip 1"),
    ("a.csv", "--key k", b"k" + b"," * (2 << 20) + b"\n", 1, "header is longer than"),
    ("a.tsv", "--key 1", b"a\t1\r" * 20_000 + b"b\t2\nc\t3\r", 20_001, "end them all alike"),
    ("a.csv", "--key k", CLEAN.encode("utf-16")[:-1], 3, "ends inside a character"),
    ("a.csv", "--key k", CLEAN.encode("utf-16") + b"\x00\xdc\n\x00", 4, "no character"),
    ("a.txt", "--format lines", CLEAN.encode("utf-16"), 1, "iconv"),
    ("a.json", "--key k", b'[\n{"k":1},\n{"k":2}\n', 4, "ends before its JSON does"),
    ("a.json", "--key k", b'[{"k":1},{"k":', 1, "ends before its JSON does"),
    ("a.json", "--key k", b'[\n{"k":1}\n{"k":2}]', 3, "expected ',' or ']'"),
    ("a.json", "--key k", b'[\n{"k":1},\n]', 3, "expected a record"),
    ("a.json", "--key k", b'[\n{"k":1},\n{"k":\n1 2}]', 3, "broken JSON"),
    ("a.jsonl", "--key k", b'{"k":1e1000000000000000000}\n', 1, "18 digits"),
    ("a.jsonl", "--key u.id", b'{"u":{"id":1},"u":{}}\n', 1, "stands twice"),
]


def test_what_is_ambiguous_or_broken_names_the_line_and_the_remedy(map_file):
    for name, options, content, line, words in AMBIGUOUS:
        shuffle, result = map_file(name, content, options)
        assert f"{name}: line {line}: " in result.stderr, content[-80:]
        assert words in result.stderr
        assert_aborted(shuffle)


def test_files_without_headers_must_be_equally_wide(map_file, tmp_path):
    (tmp_path / "narrow.csv").write_text("a,1\n")
    shuffle, result = map_file("wide.csv", b"a,1,2\n", "--key 1 --no-header narrow.csv")
    assert "wide.csv: line 1: it has 3 fields where the first file has 2" in result.stderr
    assert_aborted(shuffle)


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_a_real_table_saved_by_a_spreadsheet(map_file, delimiter):
    with Path("/usr/share/ieee-data/oui.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.reader(file))
    lines = []
    for row in rows:
        line = io.StringIO()
        csv.writer(line, delimiter=delimiter).writerow(row)
        lines.append(line.getvalue())
    saved = ("Assignments\r\n\r\n" + "".join(lines)).encode("utf-16")
    shuffle, result = map_file("oui.csv", saved, ["--key", "organization name,Registry"])
    assert result.returncode == 0, result.stderr
    records = [
        (f"{row[2]}\0{row[0]}".encode(), f"{line[:-2]}\n".encode())
        for row, line in zip(rows[1:], lines[1:], strict=True)
    ]
    assert blocks(shuffle) == partitioned(records, PARTITIONS)
