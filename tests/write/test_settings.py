"""The settings that clients keep in a shuffle: direct_io, the recorded key, and a map's origin."""

from errno import EBUSY, EINVAL

import pytest
from harness import attempt, commit, create, status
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
