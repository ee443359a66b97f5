"""The tests and intervals that the rules rest on. The sample is always distinct examples, never repetitions."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean

ALPHA = 0.05
FIRST_FUTILITY_LOOK = 20
_STEPS = 12  # the exact test needs whole numbers, and the mean of an example's copies is not one
_NEGLIGIBLE = 1e-30
_MOST_EXAMPLES = 10**9


def sign_flip_p(differences: Iterable[float]) -> float:
    """Return the exact chance of a sum at least this large, were each difference's sign a coin flip."""
    import numpy as np

    nonzero = [round(each * _STEPS) or (1 if each > 0 else -1) for each in differences if each]
    if not nonzero:
        return 1.0
    unit = math.gcd(*nonzero)
    sizes = Counter(abs(difference) // unit for difference in nonzero)
    positive_sum = sum(difference for difference in nonzero if difference > 0) // unit
    # One binomial per size, convolved as a product of their Fourier transforms.
    points = 1 << sum(size * count for size, count in sizes.items()).bit_length()
    turns = -2j * np.pi * np.arange(points // 2 + 1) / points
    transform = np.ones(len(turns), dtype=complex)
    live = np.arange(len(turns))
    for size, count in sizes.items():
        transform[live] *= ((1 + np.exp(turns[live] * size)) / 2) ** count
        live = live[abs(transform[live]) > _NEGLIGIBLE]  # no factor exceeds 1, so these stay negligible
    return float(np.clip(np.fft.irfft(transform, points)[positive_sum:].sum(), 0, 1))


def harm_p(differences: Iterable[float]) -> float:
    return sign_flip_p(-difference for difference in differences)


@dataclass(frozen=True)
class Mean:
    """A mean with its Student t uncertainty."""

    value: float
    error: float
    size: int

    @classmethod
    def of(cls, values: Sequence[float]) -> "Mean":
        value = fmean(values)
        variance = math.fsum((each - value) ** 2 for each in values) / (len(values) - 1)
        return cls(value, math.sqrt(variance / len(values)), len(values))

    @classmethod
    def padded(cls, values: Sequence[float], pad: float = 1) -> "Mean":
        """Add one win and one loss, so that a small unanimous sample does not look certain."""
        return cls.of([*values, pad, -pad])

    def bound(self, quantile: float) -> float:
        from scipy.special import stdtrit

        return self.value + float(stdtrit(self.size - 1, quantile)) * self.error

    def p_above(self, threshold: float) -> float:
        """Return the one-sided p-value for "the true mean is above the threshold"."""
        from scipy.special import stdtr

        if not self.error:
            return float(self.value <= threshold)
        return float(stdtr(self.size - 1, (threshold - self.value) / self.error))


def examples_to_show_above(values: Sequence[float], threshold: float, level: float) -> int | None:
    """Estimate how many more examples like these would show the padded mean above it four times in five."""
    mean, square = fmean(values), fmean(each**2 for each in values)
    z = NormalDist().inv_cdf(1 - level) + NormalDist().inv_cdf(0.8)

    def enough(examples: int) -> bool:
        size = examples + 2  # the padding stays one win and one loss, so it weighs ever less
        padded = examples * mean / size
        variance = (examples * square + 2 - size * padded**2) / (size - 1)
        return padded - threshold >= z * math.sqrt(variance / size)

    if mean <= threshold or not enough(_MOST_EXAMPLES):
        return None
    return bisect_left(range(len(values) + 1, _MOST_EXAMPLES), True, key=enough) + 1


def smallest_detectable_win_share(examples: int, tie_share: float, level: float = ALPHA) -> float | None:
    """Return the share of decided examples that a candidate must win to pass four times in five."""
    decided = examples * (1 - tie_share)
    if decided < fewest_wins(level):
        return None
    spread = NormalDist().inv_cdf(0.8)
    # Solves e·√n = z + spread·√(1 − e²) for the net wins e.
    critical = NormalDist().inv_cdf(1 - level)
    root = math.sqrt(decided + spread**2 - critical**2)
    return 0.5 + (critical * math.sqrt(decided) + spread * root) / (decided + spread**2) / 2


def fewest_wins(level: float) -> int:
    """Return how many wins, with no loss, reach the level: five for 0.05."""
    return math.ceil(-math.log2(level))


def fisher_p(candidate_failures: int, baseline_failures: int, runs: int) -> float:
    """Return Fisher's one-sided exact p for "the candidate fails more", each side having had `runs` runs."""
    total = candidate_failures + baseline_failures
    ways = sum(math.comb(runs, k) * math.comb(runs, total - k) for k in range(candidate_failures, min(runs, total) + 1))
    return ways / math.comb(2 * runs, total)


def holm_rejections(p_values: dict[str, float]) -> set[str]:
    rejected: set[str] = set()
    for name in sorted(p_values, key=p_values.__getitem__):
        if p_values[name] > ALPHA / (len(p_values) - len(rejected)):
            break
        rejected.add(name)
    return rejected


@dataclass
class Futility:
    """Follows per-example results in their planned order, and says when a pass is out of reach."""

    planned: int
    margin: float = 0
    seen: int = 0
    _sum: float = 0
    _sum_of_squares: float = 0

    def hopeless_after(self, net_wins: float) -> bool:
        self.seen += 1
        self._sum += net_wins + self.margin
        self._sum_of_squares += (net_wins + self.margin) ** 2
        if not FIRST_FUTILITY_LOOK <= self.seen < self.planned:
            return False
        z = self._sum / math.sqrt(self._sum_of_squares) if self._sum_of_squares else 0
        done = self.seen / self.planned
        return z < 1.7 * math.sqrt(done) - 2.6 * math.sqrt(1 - done)
