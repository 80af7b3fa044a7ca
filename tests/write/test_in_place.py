"""Attempts made by `mkdir MAP`, whose files are hidden and written once."""

import os
from errno import ECANCELED, EEXIST, EIO, ENOENT, EPERM

import pytest
from harness import attempt, commit, create, refused, status
from support import assert_gone, contents, explained, ls, noise, query, shell, writing


@pytest.fixture
def folder(mount):
    path = mount.shuffle() / "4"
    path.mkdir()
    return path


def test_files_stay_hidden_until_the_commit(folder):
    (folder / "0").write_bytes(noise(100_000))
    with writing(folder / "1") as fd:
        os.write(fd, b"open")
        assert_gone(folder / "1")
    assert_gone(folder / "0", folder / "1")
    assert (ls(folder), ls(folder.parent)) == ([], [])
    assert status(folder)["bytes_written"] == {"0": 100_000, "1": 4}
    create(folder / ".commit")
    assert contents(folder.parent) == {"4/0": noise(100_000), "4/1": b"open"}


def test_a_shell_can_work_from_inside(folder):
    script = "echo a > 0; seq 2 > 1; touch .commit; ls; cat 0 1"
    assert shell(script, folder).stdout == b"0\n1\na\n1\n2\n"


def test_data_and_index(folder):
    shell("printf abc > .data; printf '1 2\\n0 1\\n' > .index; touch .commit", folder)
    assert contents(folder) == {"0": b"c", "1": b"ab"}


def test_leading_zeros(mount):
    shuffle = mount.shuffle()
    shell("mkdir 007; echo x > 007/01; touch 007/.commit", shuffle)
    assert contents(shuffle) == {"7/1": b"x\n"}


@pytest.mark.parametrize("mode", ["wb", "ab"])
def test_a_rerun_cannot_add_to_a_dead_runs_file(mount, folder, mode):
    (folder / "0").write_bytes(b"dead run")
    with explained(mount, EEXIST, "/app/s/4/0"):
        (folder / "0").open(mode)
    assert status(folder)["state"] == "failed"
    with refused(ECANCELED):
        create(folder / "1")
    with refused(ECANCELED):
        create(folder / ".commit")
    shell("touch 4/.abort; mkdir 4; echo rerun > 4/0; touch 4/.commit", folder.parent)
    assert contents(folder) == {"0": b"rerun\n"}


def test_creating_a_file_that_is_still_open_fails_the_attempt(folder):
    with refused(ECANCELED, EIO), writing(folder / "0") as fd:
        os.write(fd, b"first run")
        with refused(EEXIST):
            create(folder / "0")
    assert status(folder)["state"] == "failed"


def test_an_empty_closed_file_may_be_created_again(folder):
    for partition in range(100):
        create(folder / str(partition))
        (folder / str(partition)).write_bytes(b"x")
    create(folder / ".commit")
    assert contents(folder) == {str(partition): b"x" for partition in range(100)}


def test_its_files_cannot_be_removed(folder):
    (folder / "0").write_bytes(b"x")
    with refused(ENOENT, EPERM):
        (folder / "0").unlink()
    create(folder / ".commit")
    assert contents(folder) == {"0": b"x"}


def test_a_rerun_that_writes_other_names_is_not_detected(folder):
    shell("echo a > 4/0; mkdir -p 4; echo b > 4/1; touch 4/.commit", folder.parent)
    assert contents(folder) == {"0": b"a\n", "1": b"b\n"}


def test_moving_a_folder_in_from_elsewhere_commits_nothing(mount, tmp_path):
    shuffle = mount.shuffle()
    shell("mkdir out; echo x > out/0; mv out $S/4", tmp_path, check=False, S=shuffle)
    assert ls(shuffle) == []
    assert_gone(shuffle / "4/0")


def test_mkdir_of_a_committed_map_exists(mount):
    shuffle = mount.shuffle()
    commit(shuffle, 4, {0: b"x"})
    with refused(EEXIST):
        (shuffle / "4").mkdir()


@pytest.mark.parametrize("by_rename", [False, True])
def test_a_private_attempt_may_win_and_take_the_name(folder, by_rename):
    (folder / "1").write_bytes(b"lost")
    private = attempt(folder.parent, 4, {0: b"won"})
    if by_rename:
        private.rename(folder)
    else:
        create(private / ".commit")
    with refused(EEXIST):
        create(folder / ".commit")
    with refused(EPERM):
        create(folder / ".abort")
    assert contents(folder.parent) == {"4/0": b"won"}


def test_a_restart_fails_it(mount, folder):
    (folder / "0").write_bytes(b"before")
    mount.restart(kill=True)
    shell("mkdir -p 4", folder.parent)
    with refused(ECANCELED):
        create(folder / "1")
    with refused(ECANCELED):
        create(folder / ".commit")
    assert ls(folder.parent) == []


def test_its_checkpoints_go_when_another_attempt_takes_the_name(mount, folder):
    (folder / "0").write_bytes(b"lost")
    create(folder / ".checkpoint")
    assert query(mount, "SELECT count(*) FROM slices") == [(1,)]
    commit(folder.parent, 4, {0: b"won"})
    assert query(mount, "SELECT count(*) FROM slices") == [(0,)]
