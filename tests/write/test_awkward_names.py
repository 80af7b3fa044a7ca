"""Users' names stay text in JSON, SQL, .errors and the log."""

import json
import os
import re
from errno import EINVAL

import pytest
from harness import commit, create, refused, status
from support import ERROR_LINE, configure, contents, descriptor, error_lines, ls, put, query, read

NAMES = {
    "json": 'a","state":"x\\',
    "sql": "x'); DROP TABLE maps; --",
    "newline": "one\n2020-01-01T00:00:00Z two\r",
    "terminal": "\x1b[2J\x1b]0;title\x07\x7f\u009b",
    "printf": "%s%s%n%999999d",
    "unicode": "日本語 🙂",
    "latin-1": os.fsdecode(b"caf\xe9\xff"),
}
CONTROL_CHARACTER = re.compile("[\0-\t\v-\x1f\x7f-\x9f]")


@pytest.mark.parametrize("kind", NAMES)
def test_a_name_stays_text(mounts, kind):
    name = NAMES[kind]
    mount = mounts("log_level=debug")
    shuffle = mount.shuffle(name, app=name)
    (shuffle.parent / ".executors" / name).mkdir()
    private = shuffle / f"0.{name}"
    private.mkdir()
    (private / name).write_bytes(b"x")
    with refused(EINVAL):
        create(private / ".commit")
    (line,) = error_lines(mount)
    assert ERROR_LINE.fullmatch(line) and not CONTROL_CHARACTER.search(line)
    (file_name,) = status(private)["bytes_written"]
    (listed,) = status(shuffle)["attempts"]
    (private / name).rename(private / "0")
    create(private / ".commit")
    put(shuffle.parent, name, b"loose")
    log = mount.log.read_bytes().decode()
    assert not CONTROL_CHARACTER.search(log) and "\n2020" not in log

    mount.restart(kill=True)
    assert contents(mount.path) == {f"{name}/{name}/0/0": b"x", f"{name}/.blocks/{name}": b"loose"}
    assert ls(shuffle.parent / ".executors") == [name]
    found = descriptor(shuffle, 0)
    assert found["state"] == "committed"
    if kind != "latin-1":
        assert (file_name, listed["name"], found["attempt"]) == (name, f"0.{name}", name)
        assert found["result_partition_id"] == f"{name}/{name}/0"
        assert query(mount, "SELECT app, shuffle FROM blocks WHERE map = 0") == [(name, name)]


def test_names_that_differ_only_in_case_or_invalid_bytes_stay_apart(mount):
    names = ["a", "A", "a ", "1", "01", "1.0", os.fsdecode(b"\xfe"), os.fsdecode(b"\xff")]
    for name in names:
        commit(mount.shuffle(name), 0, {0: os.fsencode(name)})
        put(mount.path / "app", name, os.fsencode(name))
    mount.restart(kill=True)
    for name in names:
        assert read(mount.path / "app" / name / "0/0") == os.fsencode(name)
        assert read(mount.path / "app/.blocks" / name) == os.fsencode(name)


def test_values_and_executors_stay_text(mount):
    shuffle = mount.shuffle()
    name = NAMES["json"]
    (shuffle.parent / ".executors" / name).mkdir()
    (shuffle / ".config").write_bytes(b"job.name=caf\xe9 '\"\\n\n")
    (shuffle / "0.x").mkdir()
    configure(shuffle / "0.x", executor=name)
    create(shuffle / "0.x/.commit")
    mount.restart(kill=True)
    assert b"job.name=caf\xe9 '\"\\n\n" in read(shuffle / ".config")
    assert json.loads(read(shuffle / "0/.status"))["stores_local_resources_on"] == name


def test_a_refused_line_is_quoted_safely(mount):
    with refused(EINVAL):
        (mount.shuffle() / ".config").write_bytes(b"compression=\x1b[2J\xff%n" + b"x" * 900 + b"\n")
    (line,) = error_lines(mount)
    assert ERROR_LINE.fullmatch(line) and not CONTROL_CHARACTER.search(line)
