"""The job that scores a method's images against their references, slice by slice."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks import metrics
from benchmarks.data.cases import BODY
from benchmarks.engine.jobs import read_output
from benchmarks.metrics.local import psnr, ssim
from benchmarks.studies.outputs import CaseImages, final_images, kept_share
from benchmarks.studies.rows import MethodImages, Row, write_rows
from ctsim.measure.regions import regions
from reports.results.schema import PSNR, SCORES, SSIM

MAX_PSNR = 120.0  # stands for equal images, so that no table holds an infinity

Window = tuple[float, float]


def score(out: Path, *, images: MethodImages[Path], study: str, lung_window: Window, conventions: list[str]) -> None:
    """Write one row for each scored slice. A series' frames are averaged."""
    seconds = read_output(images.denoised, list[list[float | None]])
    keep = kept_share(images)
    rows = []
    for found in final_images(images):
        info = found.case.info
        for number, z in enumerate(info.scored):
            row: Row = {"subject": info.subject, "slice": info.first_slice + z, "anatomy": info.anatomy}
            row |= _measure(found, number, lung_window, conventions)
            row |= {"seconds": seconds[found.case.number][number], "keep": keep, "study": study}
            rows.append(row)
    write_rows(out, {SCORES: rows})


def _measure(found: CaseImages, number: int, lung_window: Window, conventions: Sequence[str]) -> dict[str, float]:
    info = found.case.info
    image = found.images[:, number]
    reference = found.references[:, number]
    body = found.case.array(BODY)[info.scored[number]]
    if not body.any():
        body = ~body
    error = (image - reference)[:, body].astype(float)

    scores = metrics.score(image, reference, info.window)
    scores |= {"rmse": np.sqrt(np.mean(error**2)), "bias": error.mean()}
    if info.anatomy == "chest":
        scores |= _prefixed("lung", _psnr_and_ssim(image, reference, lung_window))
    for name, region in regions(reference[0], info.window).items():
        scores |= _prefixed(name, _psnr_and_ssim(image[(..., *region)], reference[(..., *region)], info.window))
    raw = found.raw[:, number]  # those projects put nothing back
    for convention in conventions:
        scores |= _prefixed(convention, metrics.score(raw, reference, convention=convention, anatomy=info.anatomy))
    return {name: MAX_PSNR if _is_over_cap(name, value) else float(value) for name, value in scores.items()}


def _is_over_cap(column: str, value: float) -> bool:
    return column.endswith(PSNR.name) and value > MAX_PSNR


def _prefixed(prefix: str, scores: dict[str, float]) -> dict[str, float]:
    return {f"{prefix}_{name}": value for name, value in scores.items()}


def _psnr_and_ssim(frames: np.ndarray, references: np.ndarray, window: Window) -> dict[str, float]:
    pairs = list(zip(metrics.to_levels(frames, window), metrics.to_levels(references, window), strict=True))
    return {
        PSNR.name: float(np.mean([psnr(*pair) for pair in pairs])),
        SSIM.name: float(np.mean([ssim(*pair) for pair in pairs])),
    }
