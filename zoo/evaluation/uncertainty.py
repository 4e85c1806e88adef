"""How far a score could move on other data, and whether two combinations really differ.

Clips of one recording or speaker are not independent, so whole groups are resampled and swapped.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from zoo.evaluation.calibration import Floats
from zoo.evaluation.held_out import HeldOut

RESAMPLES, SWAPS, AT_ONCE = 1000, 5000, 100
Z95 = 1.959964


def wilson(share: Any, count: Any) -> tuple[Any, Any]:
    centre, reach = share + Z95**2 / (2 * count), Z95 * np.sqrt(share * (1 - share) / count + (Z95 / count) ** 2 / 4)
    low, high = np.clip(np.array([centre - reach, centre + reach]) / (1 + Z95**2 / count), 0, 1)
    return low, high


def standard_error(values: Floats, groups: Any) -> float:
    """Of their mean, where values of one group are not independent."""
    return float(np.linalg.norm(np.bincount(groups, values - values.mean())) / len(values))


def intervals(held: HeldOut) -> dict[str, list[float]]:
    """95% percentile intervals of the mean over seeds. One group alone gives none."""
    _, member = np.unique(held.groups, return_inverse=True)
    groups, rng, draws = member.max() + 1, np.random.default_rng(0), []
    if groups < 2:
        return {}
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # A resample may lack a class.
        for _ in range(RESAMPLES // AT_ONCE):
            counts = [np.bincount(drawn, minlength=groups) for drawn in rng.integers(groups, size=(AT_ONCE, groups))]
            weights = np.array(counts, np.float32).T[member]
            seeds = [held.weighted_scores(seed, weights) for seed in range(len(held.seeds))]
            draws.append(np.mean([list(scores.values()) for scores in seeds], axis=0))
        ends = dict(zip(seeds[0], np.nanquantile(np.hstack(draws), [0.025, 0.975], axis=1).T, strict=True))
    for name, (low, high) in held.least_intervals(ends).items():
        ends[name] = np.array([min(low, ends[name][0]), max(high, ends[name][1])])
    return {name: ends[name].tolist() for name in ends if name in held.with_intervals and np.isfinite(ends[name]).all()}


def p_against_first(combinations: Sequence[HeldOut]) -> list[float]:
    """For combinations tested on the same clips, the p-value of each against the first.

    A paired permutation test. The first is the best only in hindsight, so each difference is compared with the largest
    over all pairs (Westfall and Young's max-T), which corrects for the number of comparisons and for that choice.
    """
    _, member = np.unique(combinations[0].groups, return_inverse=True)
    credit = np.array([np.bincount(member, held.credit()) for held in combinations])  # [combinations, groups]
    rng = np.random.default_rng(0)
    signs = (rng.integers(2, size=(credit.shape[1], AT_ONCE)) * 2.0 - 1 for _ in range(SWAPS // AT_ONCE))
    totals = np.hstack([credit.sum(axis=1, keepdims=True), *(credit @ swapped for swapped in signs)])

    def standardised(one: int) -> Floats:
        return np.abs(totals - totals[one]) / (np.linalg.norm(credit - credit[one], axis=1, keepdims=True) + 1e-12)

    largest = np.max([standardised(one).max(axis=0) for one in range(len(credit))], axis=0)
    return (largest >= standardised(0)[:, :1] - 1e-6).mean(axis=1).tolist()


def largest_gap(best: HeldOut, other: HeldOut) -> float:
    """How far `other` could be behind `best` on new groups: a one-sided 95% bound, by Student's t over the groups."""
    from scipy.special import stdtrit

    _, member = np.unique(best.groups, return_inverse=True)
    if not (freedom := member.max()):
        return 1.0
    weights = best.shares()
    gaps, shares = np.bincount(member, best.credit() - other.credit()), np.bincount(member, weights)
    # One more disagreement is allowed for, so that a few clips on which both agree prove nothing.
    variance = np.square(gaps - gaps.sum() * shares).sum() * (freedom + 1) / freedom + weights.max() ** 2
    return float(gaps.sum() + stdtrit(freedom, 0.95) * np.sqrt(variance))


def leads_in_every_group(best: HeldOut, other: HeldOut) -> bool:
    _, member = np.unique(best.groups, return_inverse=True)
    return bool((np.bincount(member, best.credit() - other.credit()) > 0).all())


def exceeds_seed_noise(best: Sequence[float], other: Sequence[float]) -> bool:
    """Whether one's scores over its seeds are higher, by Welch's one-sided test. A single score counts as exact."""
    repeated = [own for own in (best, other) if len(own) > 1]
    variances = np.array([np.var(own, ddof=1) / len(own) for own in repeated])
    if not variances.any():
        return True
    from scipy.special import stdtrit

    freedom = variances.sum() ** 2 / (variances**2 / [len(own) - 1 for own in repeated]).sum()
    return bool(np.mean(best) - np.mean(other) > stdtrit(freedom, 0.95) * np.sqrt(variances.sum()))
