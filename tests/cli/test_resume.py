"""`shufflefs map --resume` skips only the map that it would have made."""

import os
import re

import pytest
from harness import ROOT, SHUFFLEFS, commit, create, run, status
from map_support import blocks, partitioned, started
from support import shell


@pytest.fixture
def job(mount, tmp_path):
    """Runs shell commands beside the file in.tsv, where `map` resumes map 0 of a shuffle."""
    shuffle = mount.shuffle(partitions=2)
    (tmp_path / "in.tsv").write_text("a\t1\nb\t2\n")

    def run_script(script):
        prelude = 'map() { "$PROGRAM" map "$S" 0 --resume "$@"; }; PATH=$PWD/bin:$PATH; '
        variables = {"PROGRAM": str(SHUFFLEFS), "S": str(shuffle)}
        return shell(prelude + script, tmp_path, check=False, **variables)

    return run_script


def assert_succeeds(result):
    assert (result.returncode, result.stderr) == (0, b"")


def assert_differs(result, *words):
    assert result.returncode == 3, result.stderr
    assert all(word in result.stderr.decode() for word in (*words, ".release")), result.stderr


@pytest.mark.parametrize(
    "command",
    [
        "map --key 1 in.tsv",
        "map --key 1 - < in.tsv",
        "map --key 1 -- cat in.tsv",
        "map --key 1 -- cat < in.tsv",
        "map --key 1 -- dd status=none if=in.tsv",
        "map --key 1 -- sh -c 'true&&cat<in.tsv|cat'",
        "map --key 1 -- env bash -o pipefail -ec 'cat 2>&1 \"in\".tsv'",
        "map --key 1 -- sh -c 'cat *.tsv'",
        "STEM=in map --key 1 -- sh -c 'cat \"${STEM}.tsv\"'",
        "ln -sf in.tsv 0.txt; map --key 1 -- sh -c 'cat $SHUFFLEFS_MAP.txt'",
        "map -- sh -c 'cat in.tsv > $SHUFFLEFS_ATTEMPT/0'",
    ],
)
def test_an_edited_input_is_noticed(job, command):
    for _ in range(2):
        assert_succeeds(job(command))
    assert_differs(job(f"cp -p in.tsv kept; touch -d @5 in.tsv; {command}"), "modification time")
    assert_differs(job(f"echo c >> in.tsv; touch -r kept in.tsv; {command}"), "size")
    assert_succeeds(job(f"cp -p kept in.tsv; {command}"))


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        ("map --key 1 in.tsv", "map --key 2 in.tsv", ["options"]),
        ("map --key 1 --key 2 in.tsv", "map --key 2 --key 1 in.tsv", ["options"]),
        ("map --key 1 in.tsv", "map --key 1 --skip 1 in.tsv", ["options"]),
        ("map --key 1 in.tsv", "cp -p in.tsv b.tsv; map --key 1 b.tsv", ["same ones", "b.tsv"]),
        ("map --key 1 in.tsv", "map --key 1 in.tsv in.tsv", ["same ones"]),
        ("map --key 1 in.tsv", "rm in.tsv; map --key 1 in.tsv", ["same ones", "in.tsv"]),
        ("map --key 1 in.tsv", "mkdir d; cp -p in.tsv d; cd d; map --key 1 in.tsv", ["same ones"]),
        ("map --key 1 -- printf %s a b", "map --key 1 -- printf %s ab", ["command differs"]),
        (
            "map --key 1 -- sh -c 'cat *.tsv'",
            "echo c > new.tsv; map --key 1 -- sh -c 'cat *.tsv'",
            ["same ones"],
        ),
        (
            "mkdir bin; echo 'echo a' > bin/mapper; chmod +x bin/*; map --key 1 -- mapper",
            "echo 'echo b' >> bin/mapper; map --key 1 -- mapper",
            ["size", "bin/mapper"],
        ),
        ("map --key 1 in.tsv", 'rm "$S"/0/*; map --key 1 in.tsv', ["removed"]),
        ("map --key 1 --trust-pipe <(echo a)", "map --key 1 --trust-pipe <(echo b)", ["pipe"]),
        ("map --key 1 -- cat <(echo a)", "map --key 1 -- cat <(echo b)", ["pipe"]),
        (
            'mkdir "$S/0.a"; echo a > "$S/0.a/0"; touch "$S/0.a/.commit"',
            "map --key 1 in.tsv",
            ["no record of what made it"],
        ),
    ],
)
def test_it_says_what_differs(job, first, second, words):
    assert_succeeds(job(first))
    assert_differs(job(second), *words)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("map --key 1 --header in.tsv", "map --header --key 1 in.tsv"),
        ("map --key 1 in.tsv", "map --allow-empty --key=1 ./in.tsv"),
        ("map --key 1 -- sh -c 'echo a; echo ran >> log'", "echo more >> log; AGAIN"),
        ("map --key 1 -- sh -c 'echo a | tee made'", "AGAIN"),
        ("map --key 1 -- sh -c 'echo a | tee /dev/stderr' 2>> log", "AGAIN"),
        ("map --key 1 -- sh -c 'test -e flag; echo a'", "touch flag; AGAIN"),
    ],
)
def test_what_is_no_input_may_change(job, first, second):
    assert_succeeds(job(first))
    assert_succeeds(job(second.replace("AGAIN", first)))


def test_a_view_is_an_input_like_any_other_across_a_restart(mount, job):
    source = mount.shuffle("source", maps=1)
    commit(source, 0, {0: b"a\n"})
    command = f"map --key 1 -- cat '{source}/.reduce/0'"
    assert_succeeds(job(command))
    mount.restart()
    assert_succeeds(job(command))
    create(source / ".release")
    commit(mount.shuffle("source", maps=1), 0, {0: b"b\n"})
    assert_differs(job(command), "modification time")


@pytest.mark.parametrize(("rivals_word", "code"), [("same", 0), ("other", 3)])
def test_losing_a_race_is_success_only_to_the_same_map(mount, rivals_word, code):
    shuffle = mount.shuffle()
    script = 'echo ready; read go; echo "$0" > "$SHUFFLEFS_ATTEMPT/0"'
    with started("map", shuffle, 0, "--", "sh", "-c", script, "same") as loser:
        assert loser.stdout.readline() == "ready\n"
        rival = run("map", shuffle, 0, "--", "sh", "-c", script, rivals_word, input="\n")
        assert rival.returncode == 0
        assert ("the command differs" in loser.communicate("\n")[1]) == bool(code)
        assert loser.returncode == code
    assert blocks(shuffle) == {0: f"{rivals_word}\n".encode()}
    assert status(shuffle)["attempts"] == []


@pytest.mark.parametrize("tool", ["xargs", "parallel", "make"])
def test_the_manuals_examples_finish_a_job_and_keep_no_stale_map(mount, tmp_path, tool):
    manual = (ROOT / "docs/command.md").read_text().split("## EXAMPLES")[1].replace("63", "3")
    xargs, parallel, makefile = re.findall(r"```\w+\n(.*?)```", manual.replace("64", "4"), re.S)
    (tmp_path / "Makefile").write_text(makefile)
    (tmp_path / "mnt").symlink_to(mount.path)
    records = [(b"%d" % number, b"%d\tvalue\n" % number) for number in range(4)]
    for number, (_, record) in enumerate(records):
        (tmp_path / f"part{number}.tsv").write_bytes(record)
    set_up = "".join(xargs.splitlines(keepends=True)[:2])
    script = {"xargs": xargs, "parallel": set_up + parallel, "make": set_up + "make -j4"}[tool]

    def follow():
        path = f"{SHUFFLEFS.parent}:{os.environ['PATH']}"
        return shell(f"set +e\n{script}", tmp_path, check=False, PATH=path, HOME=str(tmp_path))

    assert follow().returncode == 0
    create(mount.path / "app/logs/1/.release")
    assert follow().returncode == 0
    for number, record in enumerate(records):
        assert blocks(mount.path / "app/logs", number) == partitioned([record], 16)
    (tmp_path / "part2.tsv").write_text("edited\n")
    os.utime(tmp_path / "part2.tsv", (5, 5))
    result = follow()
    assert result.returncode != 0 and b"part2.tsv" in result.stderr
