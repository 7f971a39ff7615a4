"""Intervals and tests over per-user figures. All are seeded, so they repeat exactly."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from spectrarec.arrays import Floats, Ints

FEWEST_USERS = 30  # below this, a figure is noise
LEVEL = 0.05
_RESAMPLES = 500


def bootstrap_intervals(figures: Floats) -> Floats:
    """The 95% percentile interval of the mean of each row, resampling its columns (the users)."""
    rng = np.random.default_rng(0)
    users = figures.shape[1]
    scoring = np.flatnonzero(figures.any(0))
    # Users who score nothing add nothing, so only the number of draws that miss them matters.
    draws = rng.binomial(users, len(scoring) / users, _RESAMPLES)
    table = figures[:, scoring]
    totals = [
        table @ np.bincount(rng.integers(len(scoring) or 1, size=count), minlength=len(scoring))
        for count in draws
    ]
    return np.quantile(np.array(totals) / users, [0.025, 0.975], axis=0).T


def ratio_interval(above: Ints, below: Ints) -> tuple[float, float]:
    """The 95% percentile interval of the ratio of two sums over the same users."""
    rng, users = np.random.default_rng(0), len(above)
    draws = (rng.integers(users, size=users) for _ in range(_RESAMPLES))
    ratios = [above[drawn].sum() / (below[drawn].sum() or 1) for drawn in draws]
    low, high = np.quantile(ratios, [0.025, 0.975]).tolist()
    return low, high


def paired_p_value(differences: Floats) -> float:
    """Two-sided paired t-test that the mean of the per-user differences is zero.

    Most users' figures are 0, so the test is not trusted with few of them.
    """
    from scipy.special import stdtr  # scipy.stats would take a second to import

    users = len(differences)
    if users < FEWEST_USERS or not differences.any():
        return 1.0
    error = differences.std(ddof=1) / users**0.5
    return float(2 * stdtr(users - 1, -abs(differences.mean()) / error)) if error else 0.0


def smallest_effect(differences: Floats) -> float:
    """The true mean difference that the paired test would find four times in five."""
    deviations = NormalDist().inv_cdf(1 - LEVEL / 2) + NormalDist().inv_cdf(0.8)
    return deviations * float(differences.std()) / float(np.sqrt(len(differences)))


def verdict(difference: float, p_value: float) -> str:
    return "within noise" if p_value >= LEVEL else "better" if difference > 0 else "worse"


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction, which bounds the chance of any false finding among the tests."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return [min(float(value), 1.0) for value in adjusted]
