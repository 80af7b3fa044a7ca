"""Results as text for the terminal."""

from driver.beside import BESIDE
from driver.results import CaseResult, Comparison, Limit, is_exceeded, is_missed


def number(value: float) -> str:
    """Three significant digits, never with an exponent."""
    if value == int(value):
        return f"{int(value):,}"
    for limit, decimals in ((99.95, 0), (9.995, 1), (0.9995, 2)):
        if value >= limit:
            return f"{value:,.{decimals}f}"
    return f"{value:.3f}" if value >= 0.1 else f"{value:.4f}".rstrip("0").rstrip(".")


def duration(seconds: float) -> str:
    return f"{number(seconds)} s" if seconds >= 1 else f"{number(seconds * 1000)} ms"


def ratio(value: float) -> str:
    return f"{value:.2f}x" if value < 10 else f"{number(value)}x"


def verdict(comparison: Comparison) -> str:
    if comparison["at_least"] is None:
        return ""
    return f"{round(comparison['at_least'], 2):g}x, {'MISSED' if is_missed(comparison) else 'met'}"


def limit_text(limit: Limit) -> str:
    outcome = "MISSED" if is_exceeded(limit) else "met"
    return f"{limit['figure']} {number(limit['value'])} (at most {limit['at_most']:g}, {outcome})"


def describe(result: CaseResult, with_requests: bool) -> str:
    width = max(map(len, result["sides"]), default=0)
    lines = []
    for name, side in result["sides"].items():
        spread = f"({duration(min(side['rounds']))} to {duration(max(side['rounds']))})"
        spread *= len(side["rounds"]) > 1
        phases = ", ".join(f"{phase} {duration(time)}" for phase, time in side["phases"].items())
        lines.append(f"  {name:{width}} {duration(side['seconds']):>9}  {spread:22} {phases}")
        for numbers in (side["figures"], side["requests"] if with_requests else {}):
            if numbers:
                items = (f"{label} {number(value)}" for label, value in numbers.items())
                lines.append(f"  {'':{width}} {'':9}  {', '.join(items)}")
    for each in result["comparisons"]:
        goal = f"  (target {verdict(each)})" if verdict(each) else ""
        lines.append(f"  => {each['side']} is {ratio(each['ratio'])} {each['against']}{goal}")
    lines += [f"  => {limit_text(limit)}" for limit in result["limits"] if is_exceeded(limit)]
    return "\n".join(line.rstrip() for line in lines)


def scoreboard(results: list[CaseResult]) -> str:
    """How many targets were met, the missed ones, worst first, and the other build's ratios."""
    judged = [
        (each["ratio"] / each["at_least"], result["name"], each)
        for result in results
        for each in result["comparisons"]
        if each["at_least"]
    ]
    missed = [row for row in sorted(judged, key=lambda row: row[0]) if is_missed(row[2])]
    lines = [f"{len(judged) - len(missed)} of {len(judged)} ratios on target"] if judged else []
    for _, name, each in missed:
        lines.append(f"  {name}: {ratio(each['ratio'])} {each['against']} ({verdict(each)})")
    for result in results:
        exceeded = filter(is_exceeded, result["limits"])
        lines += [f"  {result['name']}: {limit_text(limit)}" for limit in exceeded]
    for result in results:
        lines += [
            f"{result['name']}: {ratio(each['ratio'])} as fast as the other build"
            for each in result["comparisons"]
            if each["against"] in BESIDE
        ]
    return "\n".join(lines)
