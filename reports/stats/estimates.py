"""Intervals and tests with the subject as the unit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.special

MIN_SUBJECTS = 3
SIGNIFICANCE = 0.05
MEASURED_SEED_FREEDOM = 8  # of a protocol's seed_sd: four networks, each from three seeds


@dataclass(frozen=True)
class Estimate:
    """A mean, its 95% interval, and the p-value of its being zero. With too few subjects only the mean is known."""

    mean: float
    low: float = np.nan
    high: float = np.nan
    p: float = np.nan


def estimate(values: np.ndarray, strata: np.ndarray | None = None, seed_variance: float = 0.0) -> Estimate:
    """The mean of a score, with Student's t interval and test.

    With several seeds, subjects and seeds are crossed random effects. The mean's variance is the part that subjects
    give plus the part that seeds give, with the degrees of freedom of Satterthwaite, "An approximate distribution of
    estimates of variance components", Biometrics Bulletin, 1946.

    Args:
        values: One value for each subject, or ``(subjects, training seeds)``.
        strata: Each subject's group, where the design fixes the groups' sizes. Differences between groups are then
            not chance, so only the spread within them counts, provided that each has two subjects.
        seed_variance: What training seeds would add to the mean's variance, where that was measured elsewhere.

    >>> found = estimate(np.array([1.0, 2.0, 3.0]))
    >>> print(f"{found.mean:.2f} [{found.low:.2f}, {found.high:.2f}]")
    2.00 [-0.48, 4.48]
    """
    values = np.reshape(values, (len(values), -1)).astype(float)
    mean = float(values.mean())
    if len(values) < MIN_SUBJECTS:
        return Estimate(mean)

    variance, freedom = _variance_from_subjects(values.mean(axis=1), strata)
    seed_parts = ((_variance_from_seeds(values), values.shape[1] - 1), (seed_variance, MEASURED_SEED_FREEDOM))
    for from_seeds, seed_freedom in seed_parts:
        if from_seeds:
            freedom = (variance + from_seeds) ** 2 / (variance**2 / freedom + from_seeds**2 / seed_freedom)
            variance += from_seeds
    if variance < 1e-18:  # every subject gives the same value
        return Estimate(mean, mean, mean, p=1.0 if abs(mean) < 1e-6 else 0.0)

    standard_error = np.sqrt(variance)
    half_width = float(scipy.special.stdtrit(freedom, 1 - SIGNIFICANCE / 2) * standard_error)
    p = float(2 * scipy.special.stdtr(freedom, -abs(mean) / standard_error))
    return Estimate(mean, mean - half_width, mean + half_width, p)


def _variance_from_subjects(means: np.ndarray, strata: np.ndarray | None) -> tuple[float, float]:
    """The variance that subjects give the mean, and its degrees of freedom."""
    subjects = len(means)
    stratum = np.zeros(subjects, int)
    if strata is not None:
        _, numbers, counts = np.unique(strata, return_inverse=True, return_counts=True)
        if counts.min() >= 2:
            stratum = numbers
    sizes = np.bincount(stratum)
    stratum_means = np.bincount(stratum, means) / sizes
    freedom = float(subjects - len(sizes))
    variance = ((means - stratum_means[stratum]) ** 2).sum() / freedom / subjects
    return variance, freedom


def _variance_from_seeds(values: np.ndarray) -> float:
    """The variance that training seeds give the mean, beyond the residual that the subjects' part holds already."""
    subjects, seeds = values.shape
    if seeds == 1:
        return 0
    between_seeds = values.mean(axis=0).var(ddof=1) / seeds
    if not between_seeds > 0:
        return 0
    residuals = values - values.mean(axis=0) - values.mean(axis=1, keepdims=True) + values.mean()
    residual_variance = (residuals**2).sum() / (subjects - 1) / (seeds - 1) / values.size
    return max(between_seeds - residual_variance, 0)


def paired(
    first: np.ndarray, second: np.ndarray, strata: np.ndarray | None = None, seed_variance: float = 0.0
) -> Estimate:
    """The difference of two methods' ``(subjects, seeds)`` scores on the same subjects and noise.

    A method with one seed is paired with each of the other's. Otherwise the seeds that both have are used.
    """
    several = [scores.shape[1] for scores in (first, second) if scores.shape[1] > 1]
    seeds = min(several, default=1)
    return estimate(first[:, :seeds] - second[:, :seeds], strata, seed_variance)


def signed_rank(differences: np.ndarray) -> float:
    """The two-sided p-value of Wilcoxon's test that the subjects' differences lie evenly about zero.

    >>> signed_rank(np.array([1.0, 2.0, 3.0, 4.0, 5.0, 6.0]))  # two of the 64 ways to sign them are as lopsided
    0.03125
    """
    import scipy.stats  # which is slow to load

    if len(differences) < MIN_SUBJECTS:
        return np.nan
    return float(scipy.stats.wilcoxon(differences).pvalue) if differences.any() else 1.0


def holm(p_values: Sequence[float]) -> np.ndarray:
    """p-values corrected for the number of comparisons. NaN stays NaN and does not count.

    Holm, "A simple sequentially rejective multiple test procedure", Scandinavian Journal of Statistics, 1979.

    >>> holm([0.01, 0.04]).tolist()
    [0.02, 0.04]
    """
    given = np.asarray(p_values, float)
    count = np.isfinite(given).sum()
    rising = np.argsort(given)[:count]
    scaled = given[rising] * np.arange(count, 0, -1)
    corrected = given.copy()
    corrected[rising] = np.minimum(np.maximum.accumulate(scaled), 1)
    return corrected


def limits_of_agreement(differences: np.ndarray) -> tuple[float, float, float]:
    """The bias, and the bias ∓ 1.96 standard deviations.

    Bland and Altman, "Statistical methods for assessing agreement between two methods of clinical measurement",
    The Lancet, 1986.

    >>> limits_of_agreement(np.array([-1.0, 0.0, 1.0]))
    (0.0, -1.96, 1.96)
    """
    bias = float(np.mean(differences))
    sd = float(np.std(differences, ddof=1)) if len(differences) > 1 else 0.0
    return bias, bias - 1.96 * sd, bias + 1.96 * sd
