"""What a newcomer runs first: the README's example, and scripts/demo."""

import gzip
import os
import re
import subprocess

import pytest
from harness import ROOT
from reader import follow, shell_blocks


def test_the_one_minute_example(tmp_path):
    [example] = [b for b in shell_blocks((ROOT / "README.md").read_text()) if "mktemp -d" in b]
    refusal, *output = follow(example, tmp_path, "env", "LC_ALL=C", "sh").splitlines()
    assert refusal == "cat: 0/3: No such file or directory"
    assert output == ["hello", "hello"]


def test_the_jobs_on_the_first_screen(tmp_path):
    files = {
        "big.tsv": b"b\t1\na\t2\n",
        "logs/1.jsonl.gz": gzip.compress(b'{"user":{"id":1},"n":1}\n{"user":{"id":1},"n":2}\n'),
        "corpus/1.jsonl": b"{}\n",
        "books/1.txt": b"to be or to\n",
        "mapper.py": b"#!/usr/bin/env python3\nprint(*input().split(), sep='\\n')",
        "reducer.py": b"#!/usr/bin/env python3\nprint(*open(0).read().split())",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
        (tmp_path / name).chmod(0o755)
    jobs = shell_blocks((ROOT / "README.md").read_text())[0]
    printed = follow(jobs + "cat sorted.tsv users/* train/* counts/*", tmp_path, "sh", "-e")
    assert printed == 'a\t2\nb\t1\n{"user":{"id":1},"n":1}\n{}\nbe or to to\n'


def demo(folder, *files):
    scratch = folder / "scratch"
    scratch.mkdir()
    result = subprocess.run(
        ["timeout", "280", ROOT / "scripts" / "demo", *files],
        cwd=folder,
        env=os.environ | {"TMPDIR": str(scratch)},
        capture_output=True,
        text=True,
    )
    assert list(scratch.iterdir()) == []
    return result


def test_the_demo_loses_a_mapper_and_still_counts_right(tmp_path):
    result = demo(tmp_path)
    assert result.returncode == 0, result.stderr
    assert "killed halfway" in result.stdout and "_SUCCESS" in result.stdout
    assert re.findall(r"mapping input.(\d)", result.stderr) == list("01223")
    for line in "Map 0 died with status 137", "Committed maps: 1 2 3", "different words agree":
        assert line in result.stdout


def test_the_demo_counts_files_as_people_save_them(tmp_path):
    (tmp_path / "from windows.txt").write_bytes("\ufeffCafé, café!\r\n\r\ntea".encode())
    (tmp_path / "-dash").write_text("pot CAFÉ tea\n")
    result = demo(tmp_path, "from windows.txt", "-dash")
    assert result.returncode == 0, result.stderr
    commonest = result.stdout.split("commonest words\n")[1].split("\n\n")[0]
    assert commonest.split() == ["3", "café", "2", "tea", "1", "pot"]


@pytest.mark.parametrize("name, cause", [("wide.txt", "UTF-16"), ("absent.txt", "not a file")])
def test_the_demo_says_why_it_cannot_read_a_file(tmp_path, name, cause):
    (tmp_path / "wide.txt").write_text("some words", encoding="utf-16")
    result = demo(tmp_path, name)
    assert result.returncode == 1
    assert name in result.stderr and cause in result.stderr
