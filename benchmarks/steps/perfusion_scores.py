"""The perfusion study: maps from a method's output, against those of the normal dose and the truth."""

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.data.cases import Case, read_cases
from benchmarks.steps.scores import outputs
from ctsim.errors import InputError
from ctsim.files import write_json
from ctsim.scan import Scan
from perfusion.analysis import Analysis, Settings, analyse
from perfusion.errors import as_reference, compare

SHOWN = ("cbf", "cbv", "mtt", "tmax")
NORMAL, NOISE_FREE = "normal-dose", "noise-free"


def _scan(case: Case, hu: np.ndarray) -> Scan:
    return Scan(hu, case.facts["spacing_mm"], case.facts["times_s"])


def _settings(case: Case, analysis: dict[str, Any]) -> Settings:
    moves: dict[str, Any] = {"motion": not case.file("truth", ".npz").exists()}
    return Settings(**moves | analysis)  # phantoms lie still


def _normal(case: Case, analysis: dict[str, Any]) -> Analysis:
    try:
        return analyse(_scan(case, case.array(1.0)), _settings(case, analysis))
    except InputError as error:
        raise InputError(f"the series of subject {case.facts['subject']}: {error}") from None


def score_maps(
    out: Path, *, prepared: Path, denoised: Path | str, dose: float, keep: Path | float, analysis: dict[str, Any]
) -> None:
    """Write a row for each reference and arterial input, and the middle slice's maps.

    ``denoised`` may instead name the normal-dose or the noise-free series. The brain, the vessels' voxels and the
    baseline are found once, at normal dose, so that every method is measured in the same places.
    """
    if isinstance(denoised, Path):
        case, images, _ = next(outputs(prepared, denoised, dose, keep))
    else:
        case = read_cases(prepared)[0]
        images = case.array(1.0 if denoised == NORMAL else "reference")
    normal = _normal(case, analysis)
    truth = dict(np.load(case.file("truth", ".npz"))) if case.file("truth", ".npz").exists() else {}

    def analysed(hu: np.ndarray, aif: np.ndarray | None) -> Analysis:
        return analyse(_scan(case, hu), _settings(case, analysis), aif=aif, landmarks=normal.landmarks)

    rows = []
    for input_name, aif in {"measured": None, **({"true": truth["aif"]} if truth else {})}.items():
        ours = analysed(images, aif)
        others = {NORMAL: normal if aif is None else analysed(case.array(1.0), aif)}
        others |= {NOISE_FREE: analysed(case.array("reference"), aif)} if truth else {}
        references = {name: (as_reference(other), other.artery) for name, other in others.items()}
        references |= {"truth": (truth, truth["aif"])} if truth else {}
        for name, (reference, artery) in references.items():
            assert ours.artery is not None and artery is not None
            loss = {
                "arterial_peak_loss": float(100 * (1 - ours.artery.max() / artery.max())),
                "noise_hu": ours.noise_hu,
            }
            rows.append(
                {"subject": case.facts["subject"], "reference": name, "aif": input_name}
                | compare(ours, reference)
                | loss
            )
        if truth and denoised == NOISE_FREE:  # the pipeline's fidelity, apart from the blur that noise calls for
            sharp = compare(
                analyse(
                    _scan(case, images),
                    _settings(case, analysis | {"smoothing_mm": 0}),
                    aif=aif,
                    landmarks=normal.landmarks,
                ),
                truth,
            )
            rows[-1] |= {f"{name}_r_unsmoothed": sharp[f"{name}_r"] for name in ("cbf", "cbv")}
        if aif is None:
            z, tissue = len(normal.landmarks.tissue) // 2, normal.landmarks.tissue
            np.save(out / "maps.npy", [np.where(tissue, getattr(ours.maps, name), np.nan)[z] for name in SHOWN])
            curves = {
                "slice": case.facts["first_slice"] + z,
                "times_s": ours.times_s.tolist(),
                "artery": np.asarray(ours.artery).tolist(),
            }
            write_json(out / "curves.json", curves)
            if truth:
                np.save(out / "truth.npy", [np.where(tissue, truth[name], np.nan)[z] for name in SHOWN])
    write_json(out / "answer.json", rows)
