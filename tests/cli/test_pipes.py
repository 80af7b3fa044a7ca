"""A pipe cannot tell its reader that the writer failed, so `map` and `put` refuse one."""

import socket

import pytest
from harness import SHUFFLEFS, run
from map_support import assert_aborted, blocks
from support import shell

# Each is a way to give COMMAND its input through a pipe.
PIPES = [
    "echo a | COMMAND -",
    "echo a | COMMAND /dev/stdin",
    "COMMAND <(echo a)",
    "mkfifo fifo; timeout 60 sh -c 'echo a > fifo' & COMMAND fifo; code=$?; "
    "exec 3<>fifo; wait; exit $code",
]
COMMANDS = {"map": '"$PROGRAM" map "$SHUFFLE" 0 --key 1', "put": '"$PROGRAM" put "$SHUFFLE/.." x'}


def stored(shuffle):
    maps = [blocks(shuffle)[0]] if (shuffle / "0").exists() else []
    return maps + [block.read_bytes() for block in (shuffle.parent / ".blocks").iterdir()]


def feed(shuffle, folder, way, command):
    script = "set +e; " + way.replace("COMMAND", command)
    return shell(script, folder, check=False, PROGRAM=str(SHUFFLEFS), SHUFFLE=str(shuffle))


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("way", PIPES)
def test_a_pipe_is_refused_unless_it_is_trusted(mount, tmp_path, way, command):
    shuffle = mount.shuffle(partitions=1)
    result = feed(shuffle, tmp_path, f"trap '' PIPE; {way}", COMMANDS[command])
    assert b"-- CMD" in result.stderr and b"--trust-pipe" in result.stderr
    assert (result.returncode, stored(shuffle)) == (2, [])
    assert_aborted(shuffle)
    (tmp_path / "fifo").unlink(missing_ok=True)
    result = feed(shuffle, tmp_path, way, f"{COMMANDS[command]} --trust-pipe")
    assert (result.returncode, stored(shuffle)) == (0, [b"a\n"])


def test_a_socket_is_a_pipe_too_and_so_is_one_among_files(mount, tmp_path):
    shuffle = mount.shuffle(partitions=1)
    (tmp_path / "file").write_text("a\n")
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.shutdown(socket.SHUT_WR)
        assert run("put", shuffle.parent, "x", stdin=theirs).returncode == 2
        result = run("map", shuffle, 0, "--key", 1, tmp_path / "file", "-", stdin=theirs)
    assert (result.returncode, stored(shuffle)) == (2, [])


@pytest.mark.parametrize("command", COMMANDS)
def test_a_redirected_file_is_no_pipe(mount, tmp_path, command):
    shuffle = mount.shuffle(partitions=1)
    result = feed(shuffle, tmp_path, "echo a > file; COMMAND - < file", COMMANDS[command])
    assert (result.returncode, stored(shuffle)) == (0, [b"a\n"])
