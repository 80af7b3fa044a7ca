"""Follows the manual as a reader would: its own text, in a shell, in an empty folder."""

import os
import re
import subprocess

from harness import ROOT, SHUFFLEFS

TOOLS = ROOT / "build" / "tools" / "bin"


def shell_blocks(markdown):
    return re.findall(r"^```(?:sh|bash)\n(.*?)^```$", markdown, re.MULTILINE | re.DOTALL)


def follow(script, folder, *shell, python="/usr/bin"):
    """Runs a script that mounts FOLDER/mnt, and leaves nothing mounted or unreported.

    `python` is the folder whose python3 the script gets.
    """
    assert os.path.exists(f"{python}/python3"), f"{python} is missing; run scripts/setup systems"
    # A daemon in the background has no stderr for the sanitizers.
    reports = f"log_path={folder}/sanitizer"
    environment = os.environ | {
        "PATH": f"{SHUFFLEFS.parent}:{python}:{os.environ['PATH']}",
        "ASAN_OPTIONS": reports,
        "UBSAN_OPTIONS": reports,
    }
    try:
        result = subprocess.run(
            ["timeout", "--kill-after=10", "280", *shell, "-c", script],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
    finally:
        for unmount in [SHUFFLEFS, "umount"], ["fusermount3", "-uzq"]:
            subprocess.run([*unmount, folder / "mnt"], capture_output=True, timeout=60)
    assert [report.read_text() for report in folder.glob("sanitizer.*")] == []
    assert result.returncode == 0, result.stdout
    return result.stdout
