"""Nothing that the kernel has cached outlives the verb that made it untrue."""

import contextlib
import os
from errno import EAGAIN, ECANCELED, EEXIST, ENODATA, ENOENT, EPERM, ESTALE

import pytest
from harness import attempt, commit, create, eventually, refused, status
from support import append, assert_gone, configure, contents, ls, opened, put, read, shell


def warm(*paths):
    """Has the kernel cache whatever it may about these names, their absence included."""
    for path in paths * 2:
        with contextlib.suppress(OSError):
            path.stat()
            if path.is_dir():
                [entry.stat() for entry in path.iterdir()]
            else:
                read(path)


@pytest.mark.parametrize("by_rename", [False, True])
def test_after_a_commit(mount, by_rename):
    shuffle = mount.shuffle(maps=1)
    private = attempt(shuffle, 0, {"03": b"bytes"})
    warm(shuffle, shuffle / "0", shuffle / "0/3", private, private / "03", shuffle / ".status")
    warm(*(shuffle / name for name in (".reduce", ".reduce/3", ".by-partition/3", ".sizes/3")))
    private.rename(shuffle / "0") if by_rename else create(private / ".commit")
    assert_gone(private, private / "03")
    assert contents(shuffle) == {"0/3": b"bytes"}
    assert (shuffle / ".reduce/3").stat().st_size == 5
    assert contents(shuffle / ".reduce") == {"3": b"bytes"}
    assert contents(shuffle / ".by-partition") == {"3/0": b"bytes"}
    assert read(shuffle / ".sizes/3") == b"0 3 5\n"
    assert status(shuffle / "0")["state"] == "committed"


def test_a_folder_committed_by_rename_holds_blocks_and_not_the_attempts_files(mount):
    files = {0: b"final", ".state": b"s", ".data": b"d", ".index": b"1 1\n"}
    private = attempt(mount.shuffle(), 0, files)
    warm(private, *(private / str(name) for name in files))
    folder = private.rename(private.parent / "0")
    assert_gone(folder / ".state", folder / ".data")
    with refused(EPERM):
        append(folder / "0", b"more")
    (folder / "0").unlink()
    assert contents(folder) == {"1": b"d"}


@pytest.mark.parametrize("target", ["app/s/0", "app/s", "app"])
def test_after_a_release_and_under_the_same_names_again(mount, target):
    shuffle = mount.shuffle(maps=2)
    for content in (b"first", b"the second", b"3rd"):
        shuffle.mkdir(parents=True, exist_ok=True)
        commit(shuffle, 0, {0: content, len(content): b""})
        assert (shuffle / "0/0").stat().st_size == len(content)
        assert contents(shuffle) == {"0/0": content, f"0/{len(content)}": b""}
        assert read(shuffle / ".reduce/0@0") == read(shuffle / ".by-partition/0@0/0") == content
        warm(mount.path, shuffle.parent, shuffle, shuffle / "0", shuffle / "0/0")
        create(mount.path / target / ".release")
        assert_gone(shuffle / "0/0", mount.path / target)
        assert ls((mount.path / target).parent) == []
        with refused(ENOENT, EAGAIN):
            read(shuffle / ".reduce/0@0")


def test_mkdir_straight_after_a_release(mount):
    shuffle = mount.shuffle()
    for _ in range(50):
        (shuffle / "0").mkdir()
        create(shuffle / "0/.commit")
        for folder in (shuffle / "0", shuffle, shuffle.parent):
            warm(folder)
            create(folder / ".release")
            folder.mkdir()
            assert ls(folder) == []
        shuffle.mkdir()


def test_a_view_that_was_read_refuses_once_a_block_is_removed(mount):
    shuffle = mount.shuffle(maps=1)
    commit(shuffle, 0, {0: b"bytes"})
    views = [shuffle / name for name in (".reduce/0", ".by-partition/0/0", ".sizes/0")]
    warm(*views, shuffle / ".by-partition/0")
    (shuffle / "0/0").unlink()
    for view in views:
        assert view.stat().st_size == 1
        with refused(ENODATA):
            read(view)
    assert ls(shuffle / ".by-partition/0") == ["INCOMPLETE"]


def test_after_an_abort_and_under_the_same_name_again(mount):
    private = mount.shuffle() / "0.same"
    for content in (b"a long first try", b"short"):
        private.mkdir()
        assert_gone(private / "0")
        append(private / "0", content)
        warm(private, private / "0")
        assert read(private / "0") == content
        create(private / ".abort")
        assert_gone(private, private / "0")


def test_after_a_rollback(mount):
    private = attempt(mount.shuffle(), 0, {0: b"kept", 1: b"removed"})
    create(private / ".checkpoint")
    shell("echo a longer text > 0; rm 1; echo new > 2", private)
    warm(private, private / "0", private / "1", private / "2")
    with opened(private / "0"):
        create(private / ".rollback")
        assert (private / "0").stat().st_size == 4
    assert_gone(private / "2")
    append(private / "0", b" and more")
    append(private / "2", b"fresh")
    assert contents(private) == {"0": b"kept and more", "1": b"removed", "2": b"fresh"}


def test_cached_files_of_an_attempt_that_lost_do_not_open(mount):
    loser = attempt(mount.shuffle(), 0, {0: b"lost"})
    warm(loser / "0")
    commit(loser.parent, 0, {})
    with refused(ECANCELED):
        read(loser / "0")


def test_loose_blocks_and_executors_go_with_their_application(mount):
    app = mount.shuffle().parent
    put(app, "b", b"old")
    (app / ".executors/e").mkdir()
    warm(app / ".blocks", app / ".blocks/b", app / ".executors/e", app / ".config")
    create(app / ".release")
    app.mkdir()
    assert_gone(app / ".blocks/b", app / ".executors/e")


def test_config_grows_as_it_is_read_again(mount):
    shuffle = mount.shuffle()
    for value in ("short", "a much longer value than before", "x"):
        configure(shuffle, **{"a.b": value})
        assert f"a.b={value}\n" in (shuffle / ".config").read_text()
        assert (shuffle / ".config").stat().st_size == len(read(shuffle / ".config"))


@pytest.mark.parametrize("verb", [".abort", "../.release"])
def test_a_program_inside_a_dead_attempt_cannot_reach_its_successor(mount, verb):
    private = mount.shuffle() / "0.same"
    private.mkdir()
    with opened(private) as inside:
        create(private / verb)
        private.mkdir(parents=True)
        for name in ("0", ".commit", ".abort"):
            with refused(ENOENT, ESTALE, ECANCELED):
                os.open(name, os.O_WRONLY | os.O_CREAT, dir_fd=inside)
    assert (ls(private), status(private)["state"]) == ([], "open")


def test_a_program_inside_a_committed_attempt_changes_nothing(mount):
    private = attempt(mount.shuffle(), 0, {0: b"final"})
    with opened(private) as inside:
        create(private / ".commit")
        for name in ("0", "1", ".abort", ".rollback"):
            with refused(ENOENT, ESTALE, EPERM, EEXIST):
                os.open(name, os.O_WRONLY | os.O_CREAT, dir_fd=inside)
    assert contents(private.parent) == {"0/0": b"final"}


def test_cleaning_up_from_inside_an_attempt_committed_by_verb_spares_the_map(mount):
    private = attempt(mount.shuffle(), 0, {0: b"final"})
    shell("touch .commit; rm -f 0 ./*", private, check=False)
    assert contents(private.parent) == {"0/0": b"final"}


@pytest.mark.parametrize("options", [(), ("allow_other",)], ids=["private", "shared"])
def test_a_shell_can_leave_a_folder_that_it_has_ended(mounts, options):
    mount = mounts(*options)
    script = """
        mkdir 0.x; cd 0.x; echo a > 0; touch .commit; cat ../0/0; cd ..
        cd 0; cat 0; touch .release; cat 0 2> /dev/null || echo gone; cd ..; ls
    """
    assert shell(script, mount.shuffle()).stdout == b"a\na\ngone\n"


def test_a_reducer_inside_a_released_shuffle_gets_errors_and_not_empty_data(mount):
    shuffle = mount.shuffle(maps=1, partitions=2)
    commit(shuffle, 0, {0: b"x"})
    with opened(shuffle / ".reduce") as view, opened(shuffle / "0") as folder:
        warm(shuffle / ".reduce", shuffle / "0", shuffle / "0/1")
        create(shuffle / ".release")
        for inside in (view, folder):
            for name in ("0", "1"):
                with refused(ENOENT, ESTALE, ENODATA):
                    os.open(name, os.O_RDONLY, dir_fd=inside)


def test_a_shuffles_or_applications_time_moves_when_its_listing_changes(mount):
    shuffle = mount.shuffle()
    private = attempt(shuffle, 0)
    for folder, change in [
        (shuffle, lambda: create(private / ".commit")),
        (shuffle, lambda: create(shuffle / "0/.release")),
        (shuffle.parent, lambda: mount.shuffle("t")),
        (shuffle.parent, lambda: create(shuffle / ".release")),
    ]:
        os.utime(folder, (1000, 1000))
        change()
        eventually(lambda folder=folder: folder.stat().st_mtime > 1000, f"a later time on {folder}")
