"""A mount whose daemon's calls can be counted and held up."""

import contextlib

import pytest
from crash.shim import ShimMount


@pytest.fixture
def steered(tmp_path):
    with contextlib.closing(ShimMount(tmp_path, []).start()) as mount:
        yield mount
