"""The long run: PYTHONPATH=tests python3 -m model tree --operations 1000000"""

import argparse
import collections
import random
import sys

from model.operations import TREE
from model.search import check
from model.twin import FILES

SCENARIOS = {scenario.name: scenario for scenario in (TREE, FILES)}
STEPS_A_SEED = 5000


def main():
    parser = argparse.ArgumentParser(prog="python3 -m model", description=__doc__)
    parser.add_argument("scenario", choices=SCENARIOS)
    parser.add_argument("--operations", type=int, default=STEPS_A_SEED)
    parser.add_argument("--seed", type=int, default=random.randrange(10**9), help="the first seed")
    parser.add_argument("--no-shrink", action="store_true", help="report a failure as it was found")
    arguments = parser.parse_args()

    tally = collections.Counter()
    for seed, done in enumerate(range(0, arguments.operations, STEPS_A_SEED), arguments.seed):
        print(f"seed {seed}: {done} of {arguments.operations} operations done", flush=True)
        count = min(STEPS_A_SEED, arguments.operations - done)
        try:
            tally += check(SCENARIOS[arguments.scenario], seed, count, not arguments.no_shrink)
        except AssertionError as failure:
            sys.exit(str(failure))
    for operation in sorted({operation for operation, _ in tally}):
        counts = [f"{n} {result}" for (name, result), n in tally.most_common() if name == operation]
        print(f"{operation:18}{', '.join(counts)}")
    print(f"{tally.total()} operations agreed")


main()
