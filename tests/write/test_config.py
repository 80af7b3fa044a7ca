""".config: what it accepts, when it refuses, what inherits it, and when it is fixed."""

import os
from concurrent.futures import ThreadPoolExecutor
from errno import EBUSY, EINVAL, ERANGE

import pytest
from harness import attempt, commit, create, refused, status
from support import SAVED_AS, append, config, configure, error_lines, explained, opened, shell


def test_defaults(mount):
    settings = config(mount.shuffle())
    assert (settings["durability"], settings["compression"]) == ("power", "none")


def test_writing_sets_only_the_keys_that_it_names(mount):
    shuffle = mount.shuffle(maps=4)
    configure(shuffle, partitions=7)
    append(shuffle / ".config", b"compression=lz4\n")
    (shuffle / ".config").write_bytes(b"")
    wanted = {"maps": "4", "partitions": "7", "compression": "lz4"}
    assert wanted.items() <= config(shuffle).items()
    mount.restart(kill=True)
    assert wanted.items() <= config(shuffle).items()


def test_as_people_save_it(mount):
    lines = ["maps=12", "partitions=3", "compression=zstd", "job.name=count"]
    for name, save in SAVED_AS.items():
        shuffle = mount.shuffle(name)
        (shuffle / ".config").write_bytes(save(lines).encode())
        assert set(lines) <= set((shuffle / ".config").read_text().splitlines()), name
    assert error_lines(mount) == []


def test_a_line_may_arrive_a_byte_at_a_time(mount):
    shuffle = mount.shuffle()
    with (shuffle / ".config").open("wb", buffering=0) as file:
        for byte in b"\xef\xbb\xbfmaps=120\r\npartitions=34":
            file.write(bytes([byte]))
    assert (config(shuffle)["maps"], config(shuffle)["partitions"]) == ("120", "34")


def test_a_shell_may_write_a_line_in_pieces(mount):
    shuffle = mount.shuffle()
    shell("{ printf maps=1; printf '2\\n'; /bin/echo partitions=3; } > .config", shuffle)
    assert (config(shuffle)["maps"], config(shuffle)["partitions"]) == ("12", "3")


def test_tools_can_write_it(mount, tmp_path):
    (tmp_path / "settings").write_text("maps=5\n")
    ways = ["cp $F .config", "cat $F >> .config", "tee .config < $F", "cp -p $F .config"]
    for number, way in enumerate(ways):
        shuffle = mount.shuffle(str(number))
        shell(way, shuffle, F=tmp_path / "settings")
        assert config(shuffle)["maps"] == "5", way


def test_what_it_shows_can_be_written_back_and_copied(mount):
    shuffle = mount.shuffle(maps=2, partitions=3, attempt_ttl="90s", **{"a.b": "c"})
    configure(shuffle.parent, quota="500M", ttl="7d")
    copy = mount.shuffle("copy")
    shell("cp s/.config copy/.config", shuffle.parent)
    assert config(copy) == config(shuffle)
    for folder in (shuffle.parent, attempt(shuffle, 0), shuffle):
        shown = config(folder)
        configure(folder, **shown)
        assert config(folder) == shown


BAD_LINES = [
    *("mapz=3", "maps", "maps=", "maps=-1", "maps=3x", "maps=1.5", "maps=1 2", "=3"),
    *("partitions=many", "durability=always", "compression=gzip", "attempt_ttl=soon"),
    *("attempt_ttl=-5s", "attempt_ttl=5parsecs"),
]


def test_a_bad_line_is_refused_no_later_than_the_write_that_ends_it(mount):
    shuffle = mount.shuffle()
    before = config(shuffle)
    for line in BAD_LINES:
        with (
            (shuffle / ".config").open("wb", buffering=0) as file,
            explained(mount, EINVAL, "/app/s/.config", line.partition("=")[0]),
        ):
            file.write(line.encode())
            file.write(b"\n")
        assert config(shuffle) == before, line


def test_numbers_too_large_do_not_wrap(mount):
    shuffle = mount.shuffle()
    for key, value in [("maps", 2**64 + 1), ("partitions", 2**24 + 1), ("partitions", 2**32 + 1)]:
        with refused(EINVAL, ERANGE):
            configure(shuffle, **{key: value})
    for key, value in [("quota", f"{2**54 + 1}K"), ("ttl", f"{2**63}d"), ("quota", "5X")]:
        with refused(EINVAL, ERANGE):
            configure(shuffle.parent, **{key: value})


@pytest.mark.parametrize("text", ["job.input=new", "job.input=older", "maps=3", "maps=x", "mapz=2"])
def test_a_line_that_cannot_come_right_is_refused_before_its_newline(mount, text):
    shuffle = mount.shuffle(maps=2, **{"job.input": "old"})
    attempt(shuffle, 0)
    before = config(shuffle)
    assert shell(f"printf {text} > .config", shuffle, check=False).returncode == 1
    assert text.partition("=")[0] in mount.errors()
    assert config(shuffle) == before


def test_a_last_line_that_stops_short_is_refused_by_close(mount):
    shuffle = mount.shuffle()
    fd = os.open(shuffle / ".config", os.O_WRONLY)
    os.write(fd, b"maps=2\ndurability=pro")
    with explained(mount, EINVAL, "durability"):
        os.close(fd)
    assert (config(shuffle)["maps"], config(shuffle)["durability"]) == ("2", "power")


@pytest.mark.parametrize(
    "script",
    [
        "{ printf maps=1; /bin/true; printf '0\\n'; } > .config",
        "{ env printf maps=1; env printf 0; } > .config",
        "{ printf maps=; env printf ''; printf 10; } > .config",
        "exec 3> .config; printf maps=1 >&3; printf 0 >&3; exec 3>&-",
    ],
)
def test_only_a_newline_or_the_last_close_ends_a_line(mount, script):
    shuffle = mount.shuffle()
    attempt(shuffle, 0)
    shell(script, shuffle)
    assert (config(shuffle)["maps"], mount.errors()) == ("10", "")


def test_a_last_line_with_no_newline_is_in_force_once_its_close_has_returned(mount):
    def set_and_look(shuffle):
        for number in range(300):
            (shuffle / ".config").write_text(f"job.round={number}")
            assert config(shuffle)["job.round"] == str(number)

    with ThreadPoolExecutor() as pool:
        list(pool.map(set_and_look, [mount.shuffle(name) for name in "abcd"]))


def test_of_racing_last_lines_only_the_one_that_is_set_succeeds(mount):
    def sets(shuffle, maps):
        try:
            (shuffle / ".config").write_text(f"maps={maps}")
        except OSError as error:
            assert error.errno == EBUSY
            return False
        return True

    with ThreadPoolExecutor(8) as pool:
        for number in range(60):
            shuffle = mount.shuffle(f"s{number}", durability="process")
            attempt(shuffle, 0)
            calls = {maps: pool.submit(sets, shuffle, maps) for maps in "12345678"}
            winners = [maps for maps, call in calls.items() if call.result()]
            assert winners == [config(shuffle)["maps"]]


def test_a_nul_byte_does_not_end_a_value(mount):
    with explained(mount, EINVAL, ".config"):
        (mount.shuffle() / ".config").write_bytes(b"maps=3\0005\n")


def test_utf16_is_refused_by_name(mount):
    with explained(mount, EINVAL, "UTF-16"):
        (mount.shuffle() / ".config").write_text("maps=2\r\n", encoding="utf-16")


def test_dotted_keys_are_handed_back(mount):
    shuffle = mount.shuffle()
    dotted = {"spark.app.name": "a = b # c", "x.empty": "", "x.path": 'C:\\é "q"', "x.Y": "Z"}
    configure(shuffle.parent, **dotted)
    mount.restart(kill=True)
    for folder in (shuffle.parent, shuffle, attempt(shuffle, 0)):
        assert dotted.items() <= config(folder).items()


def test_settings_are_inherited_from_the_mount_options_down(mounts):
    mount = mounts("compression=lz4", "durability=process", "partitions=9")
    shuffle = mount.shuffle()
    assert config(shuffle.parent)["compression"] == config(shuffle)["compression"] == "lz4"
    configure(shuffle.parent, compression="zstd")
    configure(shuffle, partitions=4)
    wanted = {"compression": "zstd", "durability": "process", "partitions": "4"}
    assert wanted.items() <= config(attempt(shuffle, 0)).items()
    assert config(shuffle.parent)["partitions"] == "9"
    assert config(mount.shuffle(app="other"))["compression"] == "lz4"


@pytest.mark.parametrize("ending", [".abort", ".commit"])
def test_an_attempt_fixes_the_settings(mount, ending):
    same = {"maps": 2, "partitions": 4, "compression": "lz4", "attempt_ttl": "2m", "job.input": "a"}
    other = {**same, "maps": 3, "partitions": 5, "compression": "none", "attempt_ttl": "3m"}
    other |= {"job.input": "b", "durability": "process"}
    shuffle = mount.shuffle(**other)
    configure(shuffle, **same, durability="power")
    create(attempt(shuffle, 0) / ending)
    for _ in range(2):
        configure(shuffle, **same)
        configure(shuffle, maps="02", attempt_ttl="120s", durability="power")
        for key, value in other.items():
            with explained(mount, EBUSY, key):
                configure(shuffle, **{key: value})
        mount.restart(kill=True)


def test_partitions_cannot_be_set_late(mount):
    shuffle = mount.shuffle()
    attempt(shuffle, 0)
    with explained(mount, EBUSY, "partitions"):
        configure(shuffle, partitions=4)


def test_inherited_settings_are_fixed_too(mounts):
    mount = mounts("compression=lz4")
    shuffle = mount.shuffle()
    configure(shuffle.parent, partitions=4)
    commit(shuffle, 0, {3: b"x"})
    configure(shuffle.parent, partitions=2)
    mount.options = ["compression=zstd", "maps=1"]
    mount.restart()
    assert (config(shuffle)["partitions"], config(shuffle)["compression"]) == ("4", "lz4")
    assert not status(shuffle)["complete"]
    assert config(mount.shuffle("new"))["partitions"] == "2"


def test_maps_may_be_set_late_once(mount):
    shuffle = mount.shuffle()
    for number in (0, 1, 2):
        commit(shuffle, number, {0: b"%d" % number})
    with explained(mount, ERANGE, "maps"):
        configure(shuffle, maps=2)
    assert not status(shuffle)["complete"]
    configure(shuffle, maps=3)
    assert (shuffle / ".reduce/0").read_bytes() == b"012"
    with explained(mount, EBUSY, "maps"):
        configure(shuffle, maps=4)


def test_a_shuffle_of_no_maps_is_complete_and_empty(mount):
    shuffle = mount.shuffle(maps=0, partitions=2)
    assert (shuffle / ".reduce/1").read_bytes() == b""
    assert (shuffle / ".wait").read_bytes() == b"complete\n"


def test_a_key_that_cannot_apply_here_is_refused(mount):
    shuffle = mount.shuffle()
    for key, value in [("quota", "1M"), ("ttl", "1h")]:
        with explained(mount, EINVAL, key):
            configure(shuffle, **{key: value})
    with refused(EINVAL, EBUSY):
        configure(attempt(shuffle, 0), compression="zstd")


def test_an_attempt_has_settings_of_its_own(mount):
    shuffle = mount.shuffle(**{"job.name": "count"})
    first, second = attempt(shuffle, 0), attempt(shuffle, 1)
    configure(first, partitions=3, **{"shard.range": "a-m"})
    wanted = {"partitions": "3", "shard.range": "a-m", "job.name": "count"}
    assert wanted.items() <= config(first).items()
    assert "shard.range" not in config(second).keys() | config(shuffle).keys()


def test_an_attempt_cannot_declare_more_partitions_than_its_shuffle(mount):
    private = attempt(mount.shuffle(partitions=4), 0)
    with explained(mount, EBUSY, "partitions"):
        configure(private, partitions=8)
    assert config(private)["partitions"] == "4"


def test_an_attempts_config_cannot_be_reopened_once_it_has_committed(mount):
    folder = mount.shuffle() / "0"
    folder.mkdir()
    with opened(folder / ".config") as fd:
        create(folder / ".commit")
        with pytest.raises(OSError):
            open(f"/proc/self/fd/{fd}", "w")
    assert status(folder)["state"] == "committed"
