"""What the tests of records share."""

import itertools

import pytest
from harness import run
from map_support import PARTITIONS


@pytest.fixture
def map_file(mount, tmp_path):
    """Maps a file with this content in a new shuffle. Options are a list, or words in a string."""
    numbers = itertools.count()

    def map_it(name, content, options):
        shuffle = mount.shuffle(f"s{next(numbers)}", maps=1, partitions=PARTITIONS)
        (tmp_path / name).write_bytes(content)
        words = options.split() if isinstance(options, str) else options
        return shuffle, run("map", shuffle, 0, *words, name, cwd=tmp_path)

    return map_it
