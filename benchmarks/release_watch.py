"""False alarms and delay of the release watch's CUSUM, on simulated traffic with a fixed seed."""

import argparse
import statistics
import sys

import numpy as np
from harness import print_table

from tiebreak.gate.statistics.cusum import LIMIT, Cusum

RUNS_PER_WATCH = 10_000


def simulate(rate, baseline, watches, dice):
    """Return false alarms per 10,000 scored runs, and the median runs to find a drop of ten points."""
    alarms, runs, delays = 0, 0, []
    for _ in range(watches):
        test = Cusum.from_baseline(int(dice.binomial(baseline, rate)), baseline)
        statistic, read = test.advance(0, (dice.random(RUNS_PER_WATCH) < rate).tolist())
        alarms, runs = alarms + (statistic >= LIMIT), runs + read
        delays.append(test.advance(0, (dice.random(RUNS_PER_WATCH) < rate - 0.1).tolist())[1])
    return alarms / runs * 10_000, statistics.median(delays)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--watches", type=int, default=2000, help="simulated releases for each row")
    watches, dice = parser.parse_args().watches, np.random.default_rng(0)
    found = {(rate, size): simulate(rate, size, watches, dice) for rate in (0.95, 0.9, 0.8) for size in (500, 2000)}
    print_table(
        ("Pass rate", "Baseline runs", "False alarms per 10,000", "Median runs to find a 10-point drop"),
        ((f"{rate:.0%}", size, f"{alarms:.3f}", f"{delay:.0f}") for (rate, size), (alarms, delay) in found.items()),
    )
    if any(alarms > 0.1 or (rate == 0.9 and delay > 250) for (rate, _), (alarms, delay) in found.items()):
        sys.exit("Missed: at most 0.1 false alarms, and 90% to 80% found within a median of 250.")


if __name__ == "__main__":
    main()
