"""How far a score could move on other data, and whether two combinations really differ.

Clips of one recording or speaker are not independent, so whole groups are resampled and swapped.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from zoo.evaluation.balance import equal_class_weights
from zoo.evaluation.calibration import Floats
from zoo.evaluation.held_out import HeldOut
from zoo.evaluation.metrics import counts_from_top, weighted_scores

RESAMPLES, SWAPS, AT_ONCE = 1000, 5000, 100
Z95 = 1.959964
WITH_INTERVALS = "accuracy", "map", "auc", "mcc", "uar", "macro_f1"


def _wilson(share: Any, count: Any) -> tuple[Any, Any]:
    centre, reach = share + Z95**2 / (2 * count), Z95 * np.sqrt(share * (1 - share) / count + (Z95 / count) ** 2 / 4)
    return (centre - reach) / (1 + Z95**2 / count), (centre + reach) / (1 + Z95**2 / count)


def _uar_by_count(held: HeldOut) -> tuple[float, float]:
    """Each class's Wilson interval, combined as in Newcombe's method. A rare class then shows how little is known."""
    support = held.truth.sum(axis=0)
    recall = (held.truth & held.decisions).sum(axis=1).mean(axis=0)[support > 0] / support[support > 0]
    low, high = (np.linalg.norm(end - recall) / len(recall) for end in _wilson(recall, support[support > 0]))
    return recall.mean() - low, recall.mean() + high


def intervals(held: HeldOut) -> dict[str, list[float]]:
    """95% percentile intervals of the mean over seeds. One group alone gives none."""
    _, member = np.unique(held.groups, return_inverse=True)
    groups, rng, draws = member.max() + 1, np.random.default_rng(0), []
    if groups < 2:
        return {}
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # A resample may lack a class.
        for _ in range(RESAMPLES // AT_ONCE):
            counts = [np.bincount(rng.integers(groups, size=groups), minlength=groups) for _ in range(AT_ONCE)]
            weights = np.array(counts, np.float32).T[member]
            seeds = [weighted_scores(held, seed, weights) for seed in range(len(held.seeds))]
            draws.append(np.mean([list(scores.values()) for scores in seeds], axis=0))
        ends = dict(zip(seeds[0], np.nanquantile(np.hstack(draws), [0.025, 0.975], axis=1).T, strict=True))
    # With no mistakes to resample, a bootstrap claims certainty. Wilson's interval is the least that the count allows.
    low, high = _wilson(float((held.truth == held.decisions).all(axis=2).mean()), len(member))
    ends["accuracy"] = np.clip([min(low, ends["accuracy"][0]), max(high, ends["accuracy"][1])], 0, 1)
    if held.ranked_by == "uar":
        low, high = _uar_by_count(held)
        ends["uar"] = np.clip([min(low, ends["uar"][0]), max(high, ends["uar"][1])], 0, 1)
    for name in ends.keys() - {"accuracy"}:
        if ends[name][0] > 1 - 1e-6:
            perfect = _wilson(1.0, len(member))[0]
            ends[name] = np.array([2 * perfect - 1 if name == "mcc" else perfect, 1])  # MCC runs from -1.
    return {name: pair.tolist() for name, pair in ends.items() if name in WITH_INTERVALS and np.isfinite(pair).all()}


def clip_credit(held: HeldOut) -> Floats:
    """Each clip's part of the score that ranks combinations."""
    if not held.multi_label:
        weights = equal_class_weights(held.truth) if held.ranked_by == "uar" else 1 / len(held.truth)
        return (held.truth == held.decisions).all(axis=2).mean(axis=0) * weights
    credit, ones = np.zeros(len(held.truth)), np.ones((len(held.truth), 1))
    for probabilities in held.probabilities:
        for true, scores in zip(held.truth.T, probabilities.T, strict=True):
            _, peers, _, negatives = counts_from_top(scores, true, ones)
            credit[true] += (peers / (peers + negatives))[:, 0] / max(true.sum(), 1)
    return credit / len(held.seeds) / max(held.truth.any(axis=0).sum(), 1)


def p_against_first(combinations: Sequence[HeldOut]) -> list[float]:
    """For combinations tested on the same clips, the p-value of each against the first.

    A paired permutation test. The first is the best only in hindsight, so each difference is compared with the largest
    over all pairs (Westfall and Young's max-T), which corrects for the number of comparisons and for that choice.
    """
    _, member = np.unique(combinations[0].groups, return_inverse=True)
    credit = np.array([np.bincount(member, clip_credit(held)) for held in combinations])  # [combinations, groups]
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
    by_uar = best.ranked_by == "uar"
    weights = equal_class_weights(best.truth) if by_uar else np.full(len(member), 1 / len(member))
    gaps, shares = np.bincount(member, clip_credit(best) - clip_credit(other)), np.bincount(member, weights)
    # One more disagreement is allowed for, so that a few clips on which both agree prove nothing.
    variance = np.square(gaps - gaps.sum() * shares).sum() * (freedom + 1) / freedom + weights.max() ** 2
    return float(gaps.sum() + stdtrit(freedom, 0.95) * np.sqrt(variance))
