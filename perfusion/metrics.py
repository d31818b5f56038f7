"""How far one analysis is from another, or from the truth."""

from collections.abc import Mapping

import numpy as np

from perfusion.analysis import Analysis
from perfusion.lesions import dice, is_mismatch

COMPARED_MAPS = ("cbf", "cbv", "mtt", "tmax")
# Percentage errors divide by the reference, so they leave out voxels where it is under these. Tmax gets none.
MIN_REFERENCE = {"cbf": 1.0, "cbv": 0.1, "mtt": 0.5}
LESIONS = ("core", "hypoperfusion")

Maps = Mapping[str, np.ndarray]  # the compared maps, and the masks of the lesions and the tissue


def as_reference(analysis: Analysis) -> dict[str, np.ndarray]:
    """An analysis in the form of :meth:`StrokePhantom.truth`."""
    maps = {name: getattr(analysis.maps, name) for name in COMPARED_MAPS}
    return maps | analysis.masks


def constant_maps(reference: Maps, tissue: np.ndarray) -> dict[str, np.ndarray]:
    """Maps that hold only the reference's own means, and no lesion. An estimate that they beat says nothing."""
    common_tissue = tissue & reference["tissue"]
    maps = {name: np.full(tissue.shape, reference[name][common_tissue].mean()) for name in COMPARED_MAPS}
    return maps | {name: np.zeros_like(tissue) for name in LESIONS} | {"tissue": tissue}


def compare(analysis: Analysis, reference: Maps) -> dict[str, float]:
    """:func:`compare_maps` for an analysis."""
    return compare_maps(as_reference(analysis), reference, analysis.lesions.voxel_ml)


def compare_maps(estimate: Maps, reference: Maps, voxel_ml: float) -> dict[str, float]:
    """Each map's errors over the common tissue, each lesion's Dice and volume error, and whether the decisions agree.

    The keys are columns of ``perfusion.csv``, such as ``cbf_rmse`` and ``core_dice``. A lesion that the reference
    lacks has no Dice.
    """
    common_tissue = estimate["tissue"] & reference["tissue"]
    scores = {}
    for name in COMPARED_MAPS:
        found = estimate[name][common_tissue].astype(float)
        expected = reference[name][common_tissue].astype(float)
        scores[f"{name}_mean"] = found.mean()
        scores[f"{name}_reference"] = expected.mean()
        scores[f"{name}_rmse"] = np.sqrt(np.mean((found - expected) ** 2))
        scores[f"{name}_r"] = _correlation(found, expected)
        if name in MIN_REFERENCE:
            scores[f"{name}_mape"] = _percentage_error(found, expected, MIN_REFERENCE[name])

    found_ml = []
    expected_ml = []
    for name in LESIONS:
        expected = reference[name] & estimate["tissue"]
        found_ml.append(estimate[name].sum() * voxel_ml)
        expected_ml.append(expected.sum() * voxel_ml)
        scores[f"{name}_dice"] = dice(estimate[name], expected) if expected.any() else np.nan
        scores[f"{name}_ml"] = found_ml[-1]
        scores[f"{name}_error_ml"] = found_ml[-1] - expected_ml[-1]
    scores["same_decision"] = is_mismatch(*found_ml) == is_mismatch(*expected_ml)
    return {name: float(value) for name, value in scores.items()}


def _correlation(found: np.ndarray, expected: np.ndarray) -> float:
    both_vary = np.ptp(found) > 0 and np.ptp(expected) > 0
    return np.corrcoef(found, expected)[0, 1] if both_vary else 0.0


def _percentage_error(found: np.ndarray, expected: np.ndarray, min_expected: float) -> float:
    counted = expected >= min_expected
    if not counted.any():
        return 0.0
    return 100 * np.mean(np.abs(found[counted] / expected[counted] - 1))
