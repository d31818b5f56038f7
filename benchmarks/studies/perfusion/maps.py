"""The perfusion study's jobs: maps from a method's output, against those of the normal dose and the truth."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.data.cases import read_cases
from benchmarks.protocol import Table
from benchmarks.studies.outputs import final_images
from benchmarks.studies.perfusion.series import Series
from benchmarks.studies.rows import MethodImages, Row, read_rows, write_rows
from ctsim.support.errors import refusals_naming
from perfusion.analysis import Analysis, Landmarks
from perfusion.metrics import COMPARED_MAPS, Maps, as_reference, compare, compare_maps, constant_maps
from perfusion.settings import BAYES
from perfusion.vessels import Vessels
from reports.results.schema import PERFUSION, PSNR, SCORES, SSIM
from reports.results.vocabulary import BAYES_PREFIX, MEASURED_AIF, NOISE_FREE, NORMAL_DOSE, TRUTH

SHOWN_FILE = "shown.npz"
BAYES_SHOWN_FILE = "shown-bayes.npz"
LANDMARKS_FILE = "landmarks.npz"
FRAME_COLUMNS = (PSNR.name, SSIM.name, "seconds", "keep")  # that a row takes over from its series' image scores


def analyse_references(out: Path, *, prepared: Path, analysis: Table) -> None:
    """Write the maps of the normal-dose and noise-free series, and the landmarks.

    The brain, the vessels' voxels and the baseline are found at normal dose, so that every method is measured in the
    same places.
    """
    series = Series(read_cases(prepared)[0], analysis)
    with refusals_naming(f"the series of subject {series.case.info.subject}"):
        landmarks = series.analyse(series.reference(NORMAL_DOSE), series.svd).landmarks
    np.savez(out / LANDMARKS_FILE, brain=landmarks.brain, tissue=landmarks.tissue, **vars(landmarks.vessels))
    for name in series.reference_names:
        for aif_name, aif in series.arterial_inputs.items():
            for estimator in series.estimators(aif_name):
                found = series.analyse(series.reference(name), estimator, aif, landmarks)
                np.savez(_maps_file(out, name, aif_name, estimator), **_as_maps(found))  # type: ignore[arg-type]


def score_method(
    out: Path, *, images: MethodImages[Path], frame_scores: Path, references: Path, analysis: Table
) -> None:
    """Write a method's rows, one for each reference and arterial input, and its middle slice's maps."""
    found = next(final_images(images))
    series = Series(found.case, analysis)
    landmarks = _read_landmarks(references)

    def estimate(aif_name: str, estimator: str) -> Maps:
        return _as_maps(series.analyse(found.images, estimator, series.arterial_inputs[aif_name], landmarks))

    slices = read_rows(frame_scores)[SCORES.name]
    means = {column: float(np.array([row[column] for row in slices], float).mean()) for column in FRAME_COLUMNS}
    write_rows(out, {PERFUSION: [means | row for row in _compare(out, series, estimate, references)]})


def score_reference(out: Path, *, prepared: Path, name: str, references: Path, analysis: Table) -> None:
    """The same for the normal-dose or the noise-free series."""
    series = Series(read_cases(prepared)[0], analysis)
    rows = _compare(out, series, partial(_read_maps, references, name), references)
    for row in rows:
        if name == NOISE_FREE and row["reference"] == TRUTH:  # its fidelity, apart from the blur that noise calls for
            aif = series.arterial_inputs[row["aif"]]
            sharp = series.analyse(series.reference(name), series.svd, aif, _read_landmarks(references), smoothing_mm=0)
            scores = compare(sharp, series.truth)
            row |= {"cbf_r_unsmoothed": scores["cbf_r"], "cbv_r_unsmoothed": scores["cbv_r"]}
    write_rows(out, {PERFUSION: rows})


def score_constant(out: Path, *, prepared: Path, references: Path, analysis: Table) -> None:
    """The rows of maps that hold only each reference's own means."""
    series = Series(read_cases(prepared)[0], analysis)
    tissue = _read_landmarks(references).tissue
    rows: dict[str, Row] = {}
    for estimator in series.estimators():
        for name, reference in _references(series, references, MEASURED_AIF, estimator).items():
            row = rows.setdefault(name, _row_key(series, name, MEASURED_AIF))
            row |= _errors(series, estimator, constant_maps(reference, tissue), reference)
    write_rows(out, {PERFUSION: list(rows.values())})


def _compare(out: Path, series: Series, estimate: Callable[[str, str], Maps], references: Path) -> list[Row]:
    """``estimate`` gives the maps for an arterial input and an estimator, by their names."""
    rows: dict[tuple[str, str], Row] = {}
    for aif_name in series.arterial_inputs:
        for estimator in series.estimators(aif_name):
            found = estimate(aif_name, estimator)
            if aif_name == MEASURED_AIF:
                _write_shown(out / (BAYES_SHOWN_FILE if estimator == BAYES else SHOWN_FILE), series, found)
            for name, reference in _references(series, references, aif_name, estimator).items():
                row = rows.setdefault((name, aif_name), _row_key(series, name, aif_name))
                row |= _errors(series, estimator, found, reference)
                row["arterial_peak_loss"] = float(100 * (1 - found["aif"].max() / reference["aif"].max()))
                row["noise_hu"] = float(found["noise_hu"])
    return list(rows.values())


def _references(series: Series, folder: Path, aif_name: str, estimator: str) -> dict[str, Maps]:
    references = {name: _read_maps(folder, name, aif_name, estimator) for name in series.reference_names}
    if series.truth:
        references[TRUTH] = series.truth
    return references


def _row_key(series: Series, reference: str, aif_name: str) -> Row:
    return {"subject": series.case.info.subject, "reference": reference, "aif": aif_name}


def _errors(series: Series, estimator: str, found: Maps, reference: Maps) -> Row:
    voxel_ml = float(np.prod(series.case.info.spacing_mm)) / 1000
    prefix = f"{BAYES_PREFIX}_" if estimator == BAYES else ""
    return {prefix + column: value for column, value in compare_maps(found, reference, voxel_ml).items()}


def _as_maps(analysis: Analysis) -> Maps:
    """The maps and masks, with the artery as measured and a frame's noise."""
    assert analysis.artery is not None
    return as_reference(analysis) | {"aif": analysis.artery, "noise_hu": np.array(analysis.noise_hu)}


def _write_shown(path: Path, series: Series, found: Maps) -> None:
    info = series.case.info
    tissue = found["tissue"]
    z = len(tissue) // 2
    assert info.times_s is not None
    shown: dict[str, Any] = {
        "slice": info.first_slice + z,
        "times_s": np.subtract(info.times_s, info.times_s[0]),
        "artery": found["aif"],
        "maps": [np.where(tissue, found[name], np.nan)[z] for name in COMPARED_MAPS],
    }
    if series.truth:
        shown["truth"] = [np.where(tissue, series.truth[name], np.nan)[z] for name in COMPARED_MAPS]
    np.savez(path, **shown)


def _maps_file(folder: Path, name: str, aif_name: str, estimator: str) -> Path:
    return folder / f"{name}-{aif_name}-{estimator}.npz"


def _read_maps(folder: Path, name: str, aif_name: str, estimator: str) -> Maps:
    return dict(np.load(_maps_file(folder, name, aif_name, estimator)))


def _read_landmarks(references: Path) -> Landmarks:
    stored = np.load(references / LANDMARKS_FILE)
    vessels = Vessels(int(stored["baseline_frames"]), stored["artery"], stored["vein"])
    return Landmarks(stored["brain"], stored["tissue"], vessels)
