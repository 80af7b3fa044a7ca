"""Quick seeded runs, and proof that the comparison notices a fault and shrinks to it."""

import dataclasses

import pytest

from model.actual import Actual
from model.operations import TREE
from model.search import check
from model.twin import FILES


@pytest.mark.parametrize("seed", range(6))
def test_the_tree_agrees_with_the_model(seed):
    tally = check(TREE, seed, 2000, shrinks=False)
    for reached in [("commit", "ok"), ("commit", "EEXIST"), ("reduce", "ok"), ("restart", "ok")]:
        assert tally[reached], f"the run never reached {reached}"


@pytest.mark.parametrize("seed", range(6))
def test_an_attempt_agrees_with_its_twin_on_the_plain_disk(seed):
    tally = check(FILES, seed, 1000, shrinks=False)
    assert tally["poke", "ok"] and tally["commit", "ok"]


class ForgetsToAbort(Actual):
    def abort(self, at, key, way):
        self.attempt_status(at, key)


def test_a_planted_fault_is_found_and_shrunk():
    needed = [
        ("make_shuffle", ("a", "s")),
        ("begin", ("a", "s"), (0, "x"), None),
        ("abort", ("a", "s"), (0, "x"), ".abort"),
        ("descriptor", ("a", "s"), 0),
    ]
    padded = [step for each in needed for step in (("tree",), ("register", "a", "e"), each)]
    faulty = dataclasses.replace(TREE, steps=lambda *_: padded, actual=ForgetsToAbort)
    with pytest.raises(AssertionError) as failure:
        check(faulty, 2, len(padded))
    report = str(failure.value).splitlines()
    assert report[:-1] == [*map(repr, needed), "expected 'released'", "     got 'writing'"]
    assert "--seed 2" in report[-1]
