"""Tuning a filter for the maps that it leads to, on validation series."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.data.cases import REFERENCE, Case, read_cases
from benchmarks.methods.jobs import fit
from benchmarks.protocol import Table
from benchmarks.studies.perfusion.series import Series
from ctsim.support.errors import refusals_naming
from denoisers.interface import Example
from perfusion.metrics import MIN_REFERENCE, as_reference, compare

MAX_SERIES = 4


class _Trial:
    """One slice of a validation series: that which holds most of its artery, so that a filter's harm to it counts."""

    def __init__(self, case: Case, dose: float, analysis: Table, device: str) -> None:
        self._series = series = Series(case, analysis)
        whole = case.array(REFERENCE)
        artery = series.analyse(whole, series.svd).landmarks.vessels.artery
        z = int(np.bincount(artery // whole[0, 0].size).argmax())
        example = case.example(dose, device)
        reference = np.array(whole[:, z : z + 1])
        low_dose = np.array(example.low_dose[:, z : z + 1])
        source = example.projections
        projections = (lambda frame, _: source(frame, z)) if source else None
        self.example = replace(example, low_dose=low_dose, reference=reference, slices=(0,), projections=projections)
        self._landmarks = series.analyse(reference, series.svd).landmarks
        self._references = {
            estimator: as_reference(series.analyse(reference, estimator, landmarks=self._landmarks))
            for estimator in series.estimators()
        }

    def error(self, frames: np.ndarray) -> float:
        """The mean percentage error of CBF, CBV and MTT against the reference's maps, over both estimators."""
        errors = []
        for estimator, reference in self._references.items():
            scores = compare(self._series.analyse(frames[:, None], estimator, landmarks=self._landmarks), reference)
            errors += [scores[f"{name}_mape"] for name in MIN_REFERENCE]
        return float(np.mean(errors))


def tune(out: Path, *, analysis: Table, validation: list[tuple[Path, float]], device: str, **fitting: Any) -> None:
    """:func:`benchmarks.methods.jobs.fit`, with the error of the maps on offer to the method."""
    cases = [(case, dose) for folder, dose in validation for case in read_cases(folder)]
    step = math.ceil(len(cases) / MAX_SERIES)
    trials = []
    for case, dose in cases[::step]:
        with refusals_naming(f"the validation series of subject {case.info.subject}"):
            trials.append(_Trial(case, dose, analysis, device))

    def map_error(denoise: Callable[[Example], np.ndarray]) -> float:
        return float(np.mean([trial.error(denoise(trial.example)) for trial in trials]))

    fit(out, validation=validation, device=device, map_error=map_error, **fitting)
