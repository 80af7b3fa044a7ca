"""Stores that a release wrote still open whole. released_store.py says what is in them."""

import stat
from errno import ECANCELED, EINVAL, ENODATA

import pytest
import released_store as written
from harness import assert_sound, commit, create, refused, status
from support import assert_gone, config, contents, descriptor, explained, read

FORMATS = [1]


@pytest.fixture(params=FORMATS, ids="format-{}".format)
def format_number(request):
    return request.param


@pytest.fixture(params=written.KEYS)
def mount(request, format_number, on_disk, mounts):
    """The store passes fsck as the release left it, and again after the test."""
    store, options = written.unpack(format_number, request.param, on_disk)
    mount = mounts(*options, store=store, start=False)
    assert_sound(mount)
    yield mount.start()
    mount.stop()
    assert_sound(mount)


def test_every_committed_byte_is_there(mount):
    app = mount.path / "app"
    assert contents(app) == written.EVERY_BLOCK
    assert stat.S_IMODE((app / "removed/0/0").stat().st_mode) == 0o640
    for name in written.COMPRESSIONS:
        assert contents(app / name / ".reduce") == {
            "0.csv": written.HEADER + written.LONG + b"\n" + written.FIRST_RUN + written.SECOND_RUN,
            "1.csv": written.HEADER + written.OTHER_BLOCK + b"\n",
        }
        assert read(app / name / ".reduce/2.csv") == written.HEADER


def test_settings_and_descriptors_are_kept(mount):
    app = mount.path / "app"
    assert config(app).items() >= {"quota": "1G", "job.name": "released"}.items()
    for name in written.COMPRESSIONS:
        settings = {"maps": "2", "partitions": "4", "compression": name}
        assert config(app / name).items() >= settings.items()
        found = descriptor(app / name, 0)
        assert (found["attempt"], found["stores_local_resources_on"]) == ("winner", "worker")
        assert found["checksums"] == {"0": written.CHECKSUM}
    create(app / ".executors/worker/.release")
    assert sorted(contents(app)) == [".blocks/loose", "removed/0/0"]


def test_what_was_removed_stays_so_and_a_map_comes_back_only_with_its_old_bytes(mount):
    shuffle = mount.path / "app/removed"
    assert_gone(shuffle / "0/1")
    assert descriptor(shuffle, 1)["state"] == "released"
    for view in ("1@0", "0"):
        with refused(ENODATA):
            read(shuffle / ".reduce" / view)
    with refused(ECANCELED):
        commit(shuffle, 1, {0: b"other bytes"})
    commit(shuffle, 1, written.RELEASED)
    assert read(shuffle / ".reduce/0") == written.SPARSE + written.RELEASED["0"]


def test_its_header_is_compared_by_its_columns(mount):
    shuffle = mount.path / "app/none"
    assert read(shuffle / "0/.header") == written.HEADER
    create(shuffle / "1/.release")
    with explained(mount, EINVAL, "'count,word'", "'word,count'"):
        commit(shuffle, 1, {**written.WRITTEN[1], ".header": b"count,word\n"})
    # This header agrees, so the commit gets as far as comparing the map with its old bytes.
    with refused(ECANCELED):
        commit(shuffle, 1, {**written.WRITTEN[1], ".header": b'"word","count"\r\n'})
    create(shuffle / "0/.release")
    for number, files in enumerate(written.WRITTEN):
        commit(shuffle, number, files)


def test_an_attempt_rolls_back_to_its_checkpoint_and_commits(mount):
    private = mount.path / "app/sliced/0.resumed"
    assert (status(private)["state"], status(private)["checkpoints"]) == ("failed", 2)
    create(private / ".rollback")
    assert {name: read(private / name) for name in written.CHECKPOINTED} == written.CHECKPOINTED
    create(private / ".commit")
    assert contents(mount.restart().path / "app/sliced") == {"0/0": written.CHECKPOINTED["0"]}
