"""A subject's series, and the two estimators through which the study sees it."""

from typing import Any

import numpy as np

from benchmarks.data.cases import REFERENCE, Case
from benchmarks.protocol import Table
from ctsim.scan import Scan
from perfusion.analysis import Analysis, Landmarks, analyse
from perfusion.metrics import Maps
from perfusion.settings import BAYES, USUAL_SVD, Settings
from reports.results.vocabulary import MEASURED_AIF, NOISE_FREE, NORMAL_DOSE, TRUE_AIF


class Series:
    """A prepared series, with a phantom's truth.

    Attributes:
        svd: The protocol's SVD, which is used unless ``bayes`` is asked for.
    """

    def __init__(self, case: Case, analysis: Table) -> None:
        self.case = case
        truth_file = case.file("truth", ".npz")
        self.truth: Maps = dict(np.load(truth_file)) if truth_file.exists() else {}
        self._settings: Table = {"motion": not self.truth} | analysis  # phantoms lie still
        self.svd: str = analysis.get("method", USUAL_SVD)

    @property
    def reference_names(self) -> list[str]:
        """The series against whose maps others are compared."""
        return [NORMAL_DOSE, NOISE_FREE] if self.truth else [NORMAL_DOSE]

    @property
    def arterial_inputs(self) -> dict[str, np.ndarray | None]:
        """The curves to deconvolve with, by name. None stands for the one measured in the series itself."""
        if self.truth:
            return {MEASURED_AIF: None, TRUE_AIF: self.truth["aif"]}
        return {MEASURED_AIF: None}

    def estimators(self, aif_name: str = MEASURED_AIF) -> list[str]:
        """The slower ``bayes`` is used with the measured input alone, as it would be on a patient."""
        return [self.svd, BAYES] if aif_name == MEASURED_AIF else [self.svd]

    def reference(self, name: str) -> np.ndarray:
        """The normal-dose or the noise-free frames."""
        return self.case.array(1.0 if name == NORMAL_DOSE else REFERENCE)

    def analyse(
        self,
        hu: np.ndarray,
        estimator: str,
        aif: np.ndarray | None = None,
        landmarks: Landmarks | None = None,
        **changes: Any,
    ) -> Analysis:
        """The maps of some version of the frames, or of one of their slices."""
        info = self.case.info
        slice_delays_s = info.slice_delays_s if hu.shape[1] > 1 else None
        scan = Scan(hu, info.spacing_mm, info.times_s, slice_delays_s=slice_delays_s)
        settings: Table = self._settings | changes | {"method": estimator}
        if estimator == BAYES:
            settings["threshold"] = None
        return analyse(scan, Settings(**settings), aif=aif, landmarks=landmarks)
