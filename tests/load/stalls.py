"""Holds up one of the daemon's calls to the disk, so that a test can act in the middle of it."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

from crash.shim import STALL_ONE
from harness import eventually


@contextlib.contextmanager
def stalled(mount, call, nth=1):
    mount.arm(call, nth, STALL_ONE)
    try:
        yield
    finally:
        mount.disarm()


def while_held_up(mount, call, held, other):
    """Runs `other` while `held` waits in its first `call`, and returns what `held` gives."""
    with ThreadPoolExecutor(2) as pool, stalled(mount, call):
        waiting = pool.submit(held)
        eventually(mount.counted, f"the daemon to {call.name.lower()}")
        pool.submit(other).result(timeout=20)
        assert not waiting.done()
    return waiting.result()
