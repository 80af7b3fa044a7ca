"""usage: join.py APP_DIR COLUMN LEFT.csv RIGHT.csv...

Prints the inner join of the left file and the right files on a column that they all have.
"""

import csv
import sys
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from shuffles import attempt, declare, partition_of

# One number for both sides: a key meets its match only if both hash it to the same partition.
PARTITIONS = 8


def rows(file: Path) -> Iterator[list[str]]:
    with file.open(newline="", encoding="utf-8-sig") as lines:
        yield from filter(None, csv.reader(lines, strict=True))


def mapper(shuffle: Path, map_number: int, file: Path, column: str) -> None:
    """Writes each row, with its key in front, to the key's partition."""
    table = rows(file)
    header: list[str] = next(table, [])
    if column not in header:
        raise SystemExit(f"{file} has no column {column!r}, only {header}")
    partitions = defaultdict(list)
    for row in table:
        key = row[header.index(column)]
        partitions[partition_of(key, PARTITIONS)].append([key, *row])
    with attempt(shuffle, map_number) as folder:
        for partition, keyed_rows in partitions.items():
            with (folder / f"{partition}.csv").open("w", newline="", encoding="utf-8") as block:
                csv.writer(block).writerows(keyed_rows)


def reducer(app: Path, partition: int) -> Iterator[list[str]]:
    """Holds one partition of the left side in memory, and streams the right side past it."""
    left = defaultdict(list)
    for key, *row in rows(app / f"left/.reduce/{partition}"):
        left[key].append(row)
    for key, *row in rows(app / f"right/.reduce/{partition}"):
        for match in left.get(key, []):
            yield match + row


def main(app: Path, column: str, left: Path, *right: Path) -> None:
    with ProcessPoolExecutor() as pool:
        mappers = []
        for shuffle, files in (app / "left", [left]), (app / "right", list(right)):
            declare(shuffle, maps=len(files), partitions=PARTITIONS)
            mappers += [pool.submit(mapper, shuffle, *each, column) for each in enumerate(files)]
        for each in mappers:
            each.result()
    for partition in range(PARTITIONS):
        csv.writer(sys.stdout).writerows(reducer(app, partition))


if __name__ == "__main__":
    if len(sys.argv) < 5:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2], *map(Path, sys.argv[3:]))
