"""usage: resume.py SHUFFLE_DIR FILE

Runs map 0, which sends each line of FILE to the partition of its length, in slices. Run it again
after any crash, and it carries on from the last slice that it finished.
"""

import sys
from collections import defaultdict
from pathlib import Path

from shuffles import act, declare

PARTITIONS, SLICE_BYTES = 4, 64 * 1024

shuffle = Path(sys.argv[1])
declare(shuffle, maps=1, partitions=PARTITIONS)

# A fixed tag lets the next run find the attempt, so only one run at a time may use it.
folder = shuffle / "0.resumable"
folder.mkdir(exist_ok=True)
act(folder, ".rollback")
state = folder / ".state"

with open(sys.argv[2], "rb") as source:
    source.seek(int(state.read_text()) if state.exists() else 0)
    print("starting at byte", source.tell(), file=sys.stderr)
    while lines := source.readlines(SLICE_BYTES):
        partitions = defaultdict(list)
        for line in lines:
            partitions[len(line) % PARTITIONS].append(line)
        for partition, its_lines in partitions.items():
            with (folder / f"{partition}.txt").open("ab") as block:
                block.writelines(its_lines)
        state.write_text(str(source.tell()))
        act(folder, ".checkpoint")
        print("kept up to byte", source.tell(), flush=True)
act(folder, ".commit")
