"""For --beside: our own sides once more, on another build of shufflefs."""

from dataclasses import replace

from driver.suite import CACHED, SHUFFLEFS, Case, Target

# The other build's sides, each with the side of this build whose work it does.
BESIDE = {"beside": SHUFFLEFS, f"beside with {CACHED}": CACHED}


def with_other_build(case: Case) -> Case:
    """Holds this build against the other at its fastest: 0.2.0 may do better without O_DIRECT."""
    sides = {name: case.sides[ours] for name, ours in BESIDE.items() if ours in case.sides}
    if not (sides and case.takes_other_build):
        return case
    targets = [*case.targets, Target(list(sides))]
    return replace(case, sides={**case.sides, **sides}, targets=targets)
