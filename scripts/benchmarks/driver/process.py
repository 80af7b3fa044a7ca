"""Running other programs."""

import os
import shlex
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
PROGRAM = Path(os.environ.get("SHUFFLEFS", ROOT / "build/shufflefs")).resolve()
WORKER = ROOT / "build/bench-worker"


class BenchError(Exception):
    """A case could not run, or gave a wrong result."""


def run(*command: object, timeout: float = 600, cwd: Path | None = None) -> str:
    """Returns the standard output of a command that has to succeed."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(
            words, input="", capture_output=True, text=True, timeout=timeout, cwd=cwd
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise BenchError(str(error)) from error
    if done.returncode != 0:
        shown = shlex.join(words)[:300]
        raise BenchError(f"{shown} exited {done.returncode}: {done.stderr[-2000:]}")
    return done.stdout
