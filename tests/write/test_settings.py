"""The settings that clients keep in a shuffle: direct_io, the recorded key, and a map's origin."""

from errno import EBUSY, EINVAL

import pytest
from harness import attempt, commit, create, refused, status
from support import config, configure, descriptor, explained


def test_direct_io_is_off_until_asked_for_and_is_inherited(mount):
    before = mount.shuffle("before")
    assert config(attempt(before, 0))["direct_io"] == "off"
    configure(before.parent, direct_io="ON")
    assert config(attempt(mount.shuffle("after"), 0))["direct_io"] == "on"
    assert config(before)["direct_io"] == "off"
    with explained(mount, EINVAL, "on or off"):
        configure(before.parent, direct_io="yes")


@pytest.mark.parametrize("name", ["key", "format"])
def test_the_recorded_key_may_be_set_late_once(mount, name):
    shuffle = mount.shuffle()
    commit(shuffle, 0, {0: b"x"})
    for _ in range(2):
        configure(shuffle, **{name: "Order #"})
        with explained(mount, EBUSY, name, "Order #"):
            configure(shuffle, **{name: "Order"})
        mount.restart(kill=True)
        assert config(shuffle)[name] == "Order #"
    with explained(mount, EINVAL, "a shuffle's"):
        configure(shuffle.parent, **{name: "id"})


def test_a_map_keeps_its_origin_and_counts_its_removed_blocks(mount):
    shuffle, origin = mount.shuffle(), "key=a,b input=x #1 ".ljust(255, "x")
    commit(shuffle, 0, {0: b"x"})
    private = attempt(shuffle, 1, {0: b"x", 1: b"y"})
    with explained(mount, EINVAL, "origin", 255):
        configure(private, origin=origin + "x")
    configure(private, origin=origin)
    create(private / ".commit")
    (shuffle / "1/0").unlink()
    (shuffle / "1").chmod(0o750)
    for _ in range(2):
        assert descriptor(shuffle, 0).items() >= {"origin": None, "removed_blocks": 0}.items()
        assert status(shuffle / "1").items() >= {"origin": origin, "removed_blocks": 1}.items()
        mount.restart(kill=True)


def write_bytewise(folder, line):
    with (folder / ".config").open("wb", buffering=0) as file:
        for byte in line.encode():
            file.write(bytes([byte]))


def test_no_start_of_an_acceptable_line_is_refused(mount):
    fixed = mount.shuffle(maps=37, compression="zstd", attempt_ttl="2m", **{"a.b": "x y # z" * 50})
    late, app = mount.shuffle("late"), fixed.parent
    (app / ".executors/worker 7").mkdir()
    private = attempt(fixed, 0)
    commit(late, 250, {})
    lines = {
        app: ["quota=1.5 GiB", "quota=NONE", "ttl=0.5min", "partitions=007", "direct_io=off # x"],
        fixed: ["MAPS = 0037", "compression=ZSTD", "attempt_ttl=120000ms", "attempt_ttl=120 s"],
        private: ["executor=worker 7", "durability=Power", "a.b=" + "x y # z" * 50],
        late: ["maps=251", "key=a b"],
    }
    lines[fixed].append(lines[private][-1])
    for folder, accepted in lines.items():
        for line in accepted:
            write_bytewise(folder, line + "\n")
    assert mount.errors() == ""


def test_a_line_is_refused_once_it_cannot_come_right(mount):
    fixed = mount.shuffle(maps=37, **{"a.b": "old"})
    attempt(fixed, 0)
    doomed = {"a.b=n": EBUSY, "a.b=olde": EBUSY, "a.c=": EBUSY, "maps=4": EBUSY, "maps=3x": EINVAL}
    doomed |= {"compression=l": EINVAL, "mapz=": EINVAL, "quota=1": EINVAL, "a b": EINVAL}
    for line, code in doomed.items():
        with (fixed / ".config").open("wb", buffering=0) as file, refused(code):
            file.write(line.encode())
