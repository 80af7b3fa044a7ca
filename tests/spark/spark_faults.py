"""Ways to catch a job at a known point, and to harm it there."""

from harness import eventually
from spark_jobs import jvm_jobs


class Gate:
    """Holds tasks part of the way through their rows, until its `with` block ends."""

    def __init__(self, folder):
        self.path = folder / "gate"

    def hold(self, spark, pairs, first_task, rows_before):
        return jvm_jobs(spark).held(pairs, first_task, rows_before, str(self.path))

    def await_tasks(self, count):
        def reached():
            return len(list(self.path.parent.glob("gate-reached-*"))) >= count

        eventually(reached, f"{count} tasks at the gate", 180)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.path.touch()


def damage(mount):
    """Inverts a byte of one map, in the store."""
    with max(mount.data_files(), key=lambda file: file.stat().st_size).open("r+b") as file:
        file.seek(file.seek(0, 2) // 3)
        (byte,) = file.read(1)
        file.seek(-1, 1)
        file.write(bytes([byte ^ 0xFF]))
