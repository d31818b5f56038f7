"""Linear model observers, and what their scores say of detection.

Responses come in pairs: the same site under the same noise, without a lesion and with it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

RIDGE = 1e-7  # of the mean variance, so that a channel which a method has emptied is harmless


@dataclass(frozen=True, eq=False)
class Responses:
    """``(sites, channels)`` of one group of sites, such as those in one body."""

    absent: np.ndarray
    present: np.ndarray

    @property
    def signal(self) -> np.ndarray:
        """The lesion's mean response."""
        return (self.present - self.absent).mean(axis=0)

    @property
    def covariance(self) -> np.ndarray:
        """That of the channels, averaged over both classes."""
        return np.atleast_2d(np.cov(self.absent.T) + np.cov(self.present.T)) / 2


@dataclass(frozen=True, eq=False)
class Observer:
    """Weights on the channels, and the variance that internal noise adds to their sum."""

    weights: np.ndarray
    internal_variance: float = 0.0

    def d_prime(self, responses: Responses) -> float:
        """The difference of the mean scores over their spread, with Hedges' correction for few sites."""
        correction = 1 - 3 / (4 * (len(responses.absent) - 1) - 1)
        variance = self.weights @ responses.covariance @ self.weights / correction**2 + self.internal_variance
        return float(self.weights @ responses.signal / np.sqrt(max(variance, 1e-30)))

    def auc(self, responses: Responses) -> float:
        """The area under the ROC curve, without internal noise."""
        return _share_above(responses.present @ self.weights, responses.absent @ self.weights)


def hotelling(groups: Sequence[Responses], internal_noise: float = 0.0) -> Observer:
    """The best linear observer for these groups. ``internal_noise`` is a factor on each channel's own variance."""
    sizes = [len(group.absent) for group in groups]
    covariance = np.average([group.covariance for group in groups], axis=0, weights=sizes)
    signal = np.average([group.signal for group in groups], axis=0, weights=sizes)
    internal = internal_noise * np.diag(covariance)
    weights = np.linalg.solve(_regularised(covariance) + np.diag(internal), signal)
    return Observer(weights, float(internal @ weights**2))


def held_out_observers(groups: Sequence[Responses], internal_noise: float = 0.0) -> list[Observer]:
    """For each group, the Hotelling observer that was trained on all the others."""
    return [hotelling([other for other in groups if other is not group], internal_noise) for group in groups]


def ideal_d_prime(signal: np.ndarray, noise: np.ndarray) -> float:
    """The most that a linear observer can reach who knows the background, from ``(sites, channels)`` of noise alone."""
    sites, channels = noise.shape
    covariance = _regularised(noise.T @ noise / sites)
    unbiased = (sites - channels - 1) / sites  # the inverse of a sample covariance is too large
    return float(np.sqrt(unbiased * signal @ np.linalg.solve(covariance, signal))) if unbiased > 0.5 else np.nan


def _regularised(covariance: np.ndarray) -> np.ndarray:
    return covariance + (RIDGE * np.diag(covariance).mean() + 1e-12) * np.eye(len(covariance))


def lroc_area(at_lesion: np.ndarray, elsewhere: np.ndarray, without_lesion: np.ndarray) -> float:
    """The area under the localisation ROC curve: how often a lesion is both pointed at and rated above an empty image.

    Each array has a search's highest score for every site: near the lesion, in the rest of the area, and in the whole
    area when it holds none.
    """
    return _share_above(np.where(at_lesion > elsewhere, at_lesion, -np.inf), without_lesion)


def _share_above(present: np.ndarray, absent: np.ndarray) -> float:
    """Over all pairs but those of one site, which share their noise. A tie counts half."""
    wins = (present[:, None] > absent) + 0.5 * (present[:, None] == absent)
    return float(wins[~np.eye(len(wins), dtype=bool)].mean())


def equivalent_dose(d_prime: float, plain: Mapping[float, float]) -> tuple[float, str]:
    """The dose at which plain FDK has this d′, interpolated between the simulated doses and never beyond them.

    Args:
        d_prime: A method's.
        plain: Plain FDK's, by dose.

    Returns:
        The dose, and ``"below"`` or ``"above"`` if the true one lies beyond it.

    >>> equivalent_dose(9.0, {0.25: 1.0, 1.0: 2.0})
    (1.0, 'above')
    """
    doses = sorted(plain)
    rising = np.maximum.accumulate([max(plain[dose], 1e-3) for dose in doses])  # so that it can be inverted
    dose = float(np.exp(np.interp(np.log(max(d_prime, 1e-3)), np.log(rising), np.log(doses))))
    if d_prime < rising[0] - 1e-9:
        return doses[0], "below"
    if d_prime > rising[-1] + 1e-9:
        return doses[-1], "above"
    return dose, ""
