"""Spark as another user than the one who mounted."""

import json
import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from harness import Mount
from sparklab.home import Spark, on_shufflefs
from support import require_root

NOBODY = 65534


def link_or_copy(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


@pytest.fixture
def public():
    """A scratch folder that anyone can enter, which pytest's own are not."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o1777)
        yield Path(folder)


@pytest.mark.systems
@pytest.mark.timeout(3600)  # the first run fetches Spark
def test_another_user_runs_a_job_or_learns_why_not(public):
    require_root("to run Spark as another user")
    spark = Spark(public)
    spark.home = shutil.copytree(spark.home, public / "home", copy_function=link_or_copy)
    script = shutil.copy(Path(__file__).with_name("other_user.py"), public)
    options = {"private": [], "unopened": ["allow_other"], "shared": ["allow_other"]}
    with ExitStack() as cleanup:
        for name in options:
            mount = Mount(public / f"{name}-store", public / name, options[name])
            cleanup.callback(mount.close)
            mount.start()
        (public / "shared").chmod(0o1777)
        settings = {"spark.master": "local[2]", **on_shufflefs(public / "shared")}
        job = subprocess.run(
            spark.submit(settings, script, *(public / name for name in options)),
            env=spark.environment() | {"HOME": str(public)},
            cwd=public,
            user=NOBODY,
            group=NOBODY,
            extra_groups=[],
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert job.returncode == 0, job.stdout + job.stderr
        assert list((public / "shared").iterdir()) == []

    private, unopened, shared, over_quota = json.loads(job.stdout.splitlines()[-1])
    assert "is closed to user nobody" in private and "allow_other" in private
    assert "chmod 1777" in unopened
    assert shared == 100_000
    assert "EDQUOT" in over_quota and "its quota" in over_quota
