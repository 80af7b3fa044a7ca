"""What the tests of `shufflefs map` share."""

import contextlib
import ctypes
import os
import signal
import subprocess

from harness import SHUFFLEFS, status

# Debian's library, and not the copy that is compiled into the program.
XXH3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
XXH3.argtypes, XXH3.restype = [ctypes.c_char_p, ctypes.c_size_t], ctypes.c_uint64

PARTITIONS = 1009  # enough that a wrong key seldom finds the right partition


def partitioned(records, partitions):
    """What each non-empty partition should hold, given (key, record) pairs."""
    expected = {}
    for key, record in records:
        expected.setdefault(XXH3(key, len(key)) % partitions, []).append(record)
    return {partition: b"".join(parts) for partition, parts in expected.items()}


def blocks(shuffle, number=0):
    return {int(path.stem): path.read_bytes() for path in (shuffle / str(number)).iterdir()}


def assert_records(shuffle, result, keys):
    """The map has committed just these records, given in order with the key of each."""
    assert (result.returncode, result.stderr) == (0, ""), result.args
    expected = partitioned([(key, record) for record, key in keys.items()], PARTITIONS)
    assert blocks(shuffle) == expected, result.args


def assert_aborted(shuffle):
    """Nothing has committed, and no attempt is left."""
    now = status(shuffle)
    assert (now["committed_maps"], now["attempts"]) == (0, [])


@contextlib.contextmanager
def started(*arguments, **settings):
    """Runs `shufflefs ARGUMENT...` beside the test, and ends whatever of it is left over."""
    for stream in ("stdin", "stdout", "stderr"):
        settings.setdefault(stream, subprocess.PIPE)
    command = [SHUFFLEFS, *map(str, arguments)]
    with subprocess.Popen(command, text=True, start_new_session=True, **settings) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def read_terminal(terminal, until):
    """Reads the controlling side of a pseudo-terminal until `until` has been shown."""
    shown = b""
    while until not in shown:
        shown += os.read(terminal, 65536)
    return shown
