"""key_file: nothing that a writer gives lies in the store as it was given."""

import os
from errno import EIO

import pytest
from harness import assert_sound, attempt, commit, create, key_option, run, status
from support import (
    KIB,
    contents,
    explained,
    noise,
    put,
    read,
    store_snapshot,
    writing,
)


def write_secrets(mount):
    """Gives the mount bytes by every route, and returns them."""
    routes = ["block", "tiny", "data", "header", "state", "slice", "after", "old", "loose", "draft"]
    secret = {route: noise(24 if route == "tiny" else 20_000, route) for route in routes}
    secret["header"] = secret["header"][:200].hex().encode()
    shuffle = mount.shuffle()
    files = {0: secret["block"], 1: secret["tiny"], ".data": secret["data"]}
    commit(shuffle, 0, {**files, ".index": b"2 20000\n", ".header": secret["header"]})
    private = attempt(shuffle, 1, {0: secret["old"], ".state": secret["state"]})
    (private / "0").write_bytes(secret["slice"])
    create(private / ".checkpoint")
    with writing(private / "1") as fd:
        os.write(fd, secret["after"])
        os.fsync(fd)
    put(shuffle.parent, "loose", secret["loose"])
    (shuffle.parent / ".blocks/.draft").write_bytes(secret["draft"])
    return private, secret


def leaked(mount, secret):
    everything = b"".join(store_snapshot(mount).values())
    return {
        route
        for route, content in secret.items()
        for piece in (content[:16], content[-16:])
        if any(f in everything for f in (piece, piece.hex().encode(), piece.hex().upper().encode()))
    }


def test_the_search_finds_plaintext_in_a_store_without_a_key(mount):
    _, secret = write_secrets(mount)
    assert leaked(mount, secret) >= {"block", "tiny", "data", "header", "state", "slice", "loose"}


@pytest.mark.parametrize("compression", ["none", "lz4", "zstd"])
def test_no_plaintext_anywhere_in_the_store(mounts, tmp_path, compression):
    mount = mounts(key_option(tmp_path), f"compression={compression}")
    private, secret = write_secrets(mount)
    secret["key"] = read(tmp_path / "key0")
    assert leaked(mount, secret) == set()
    mount.restart(kill=True)
    create(private / ".rollback")
    assert read(private / ".state") == secret["state"]
    create(private / ".commit")
    names = {"s/0/0": "block", "s/0/1": "tiny", "s/0/2": "data", "s/1/0": "slice"}
    names[".blocks/loose"] = "loose"
    assert contents(mount.path / "app") == {name: secret[route] for name, route in names.items()}
    assert read(private.parent / ".reduce/1@0") == secret["header"] + secret["tiny"]
    mount.stop()
    assert leaked(mount, secret) == set()
    assert_sound(mount)


def test_given_checksums_do_not_betray_a_short_block(mounts, tmp_path):
    mount = mounts(key_option(tmp_path))
    commit(mount.shuffle(), 0, {0: b"123456789", ".checksums": b"0 crc32:cbf43926\n"})
    assert status(mount.path / "app/s/0")["checksums"] == {"0": "crc32:cbf43926"}
    mount.stop()
    assert leaked(mount, {"text": b"cbf43926", "decimal": b"%d" % 0xCBF43926}) == set()


def test_equal_bytes_never_encrypt_alike_even_after_a_rollback(mounts, tmp_path):
    mount = mounts(key_option(tmp_path))
    private = attempt(mount.shuffle(), 0, {0: b"first"})
    create(private / ".checkpoint")
    pieces = []
    for kill in (False, False, True):
        with writing(private / "1") as fd:
            os.write(fd, bytes(2048 * KIB))
            os.fsync(fd)
        (stored,) = map(read, mount.data_files())
        assert len(stored) > 1024 * KIB
        pieces += [stored[at : at + 16] for at in range(64 * KIB, 1024 * KIB, 16)]
        if kill:
            mount.restart(kill=True)
        create(private / ".rollback")
    assert len(set(pieces)) == len(pieces)


@pytest.mark.parametrize("kill", [False, True], ids=["umount", "kill"])
def test_a_wrong_or_missing_key_refuses_the_mount_and_harms_nothing(mounts, tmp_path, kill):
    mount = mounts(key_option(tmp_path), "durability=process")
    commit(mount.shuffle(), 0, {0: b"secret"})
    mount.kill() if kill else mount.stop()
    before = contents(mount.store / "data")
    for options in (["-o", key_option(tmp_path, 1)], []):
        result = run("mount", mount.store, mount.path, *options)
        assert result.returncode != 0 and "key" in result.stderr
        assert contents(mount.store / "data") == before
    assert contents(mount.start().path) == {"app/s/0/0": b"secret"}


def test_a_key_for_a_store_without_one_is_refused(mount, tmp_path):
    commit(mount.shuffle(), 0, {0: b"plain"})
    mount.stop()
    result = run("mount", mount.store, mount.path, "-o", key_option(tmp_path))
    assert result.returncode != 0 and "key" in result.stderr
    assert contents(mount.start().path) == {"app/s/0/0": b"plain"}


def test_a_key_file_must_hold_32_bytes(mounts, tmp_path):
    mount, path = mounts(start=False), tmp_path / "bad-key"
    for content in (None, b"", noise(31), noise(33), noise(32).hex().encode() + b"\n"):
        if content is not None:
            path.write_bytes(content)
        result = run("mount", mount.store, mount.path, "-o", f"key_file={path}")
        assert result.returncode != 0 and "bad-key" in result.stderr
        assert content is None or "32" in result.stderr


def test_a_changed_byte_reads_as_eio(mounts, tmp_path):
    mount = mounts(key_option(tmp_path))
    shuffle = mount.shuffle(maps=2)
    commit(shuffle, 0, {0: noise(200 * KIB)})
    commit(shuffle, 1, {0: b"untouched"})
    mount.stop()
    with writing(max(mount.data_files(), key=os.path.getsize)) as fd:
        os.pwrite(fd, bytes([os.pread(fd, 1, 100 * KIB)[0] ^ 1]), 100 * KIB)
    mount.start()
    for path in (shuffle / "0/0", shuffle / ".reduce/0"):
        with explained(mount, EIO, "/app/s/"):
            read(path)
    assert read(shuffle / "1/0") == b"untouched"
