"""The helpers that other tests measure with cannot pass for a name that is misspelt."""

import pytest
from harness import commit, metric, requests


def test_only_a_metric_that_exists_has_a_value(mount):
    assert (metric(mount, "commits_total"), requests(mount, "rmdir")) == (0, 0)
    commit(mount.shuffle(), 0, {0: b"x"})
    assert metric(mount, "commits_total") == 1
    with pytest.raises(AssertionError, match="no whole-numbered series"):
        metric(mount, "commits")
    with pytest.raises(AssertionError, match="wirte"):
        requests(mount, "wirte")
