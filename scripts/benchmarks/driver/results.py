"""The outcome of a case, in the form in which it is saved as JSON."""

from collections.abc import Mapping, Sequence
from statistics import median
from typing import TypedDict

from driver.bench import PEAK_MEMORY
from driver.beside import BESIDE
from driver.suite import Case, Sample, Table, Target

DAEMON_LIMITS = {PEAK_MEMORY: 256.0}


class SideResult(TypedDict):
    seconds: float
    rounds: list[float]
    phases: dict[str, float]
    figures: dict[str, float]
    requests: dict[str, float]


class Comparison(TypedDict):
    side: str
    against: str
    ratio: float
    at_least: float | None


class Limit(TypedDict):
    figure: str
    value: float
    at_most: float


class CaseResult(TypedDict):
    name: str
    title: str
    table: str
    seed: int
    sides: dict[str, SideResult]
    comparisons: list[Comparison]
    limits: list[Limit]


def is_missed(comparison: Comparison) -> bool:
    return comparison["ratio"] < (comparison["at_least"] or 0)


def is_exceeded(limit: Limit) -> bool:
    return limit["value"] > limit["at_most"]


def medians(rounds: Sequence[Mapping[str, float]]) -> dict[str, float]:
    labels = dict.fromkeys(label for numbers in rounds for label in numbers)
    return {label: median(each[label] for each in rounds if label in each) for label in labels}


def summarise_side(samples: Sequence[Sample]) -> SideResult:
    return {
        "seconds": median(sample.seconds for sample in samples),
        "rounds": [sample.seconds for sample in samples],
        "phases": medians([sample.phases for sample in samples]),
        "figures": medians([sample.figures for sample in samples]),
        "requests": medians([sample.requests for sample in samples]),
    }


def compare(target: Target, sides: Mapping[str, SideResult]) -> Comparison:
    fastest = min(target.against, key=lambda name: sides[name]["seconds"])
    return {
        "side": target.side,
        "against": fastest,
        "ratio": sides[fastest]["seconds"] / sides[target.side]["seconds"],
        "at_least": target.at_least,
    }


def check_limits(case: Case, samples: Mapping[str, Sequence[Sample]]) -> list[Limit]:
    """A limit holds for the worst round, not just for the median."""
    runs = [sample.figures for name in samples if name not in BESIDE for sample in samples[name]]
    return [
        {"figure": figure, "value": max(values), "at_most": at_most}
        for figure, at_most in {**DAEMON_LIMITS, **case.limits}.items()
        if (values := [figures[figure] for figures in runs if figure in figures])
    ]


def summarise(
    table: Table, case: Case, seed: int, samples: Mapping[str, Sequence[Sample]]
) -> CaseResult:
    sides = {name: summarise_side(rounds) for name, rounds in samples.items()}
    # A target is judged only if all its sides ran: the fastest may be one that was left out.
    judged = [target for target in case.targets if {target.side, *target.against} <= set(sides)]
    return {
        "name": case.name,
        "title": case.title,
        "table": table.name,
        "seed": seed,
        "sides": sides,
        "comparisons": [compare(target, sides) for target in judged],
        "limits": check_limits(case, samples),
    }
