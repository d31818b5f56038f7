"""Reading a method's images inside a job, and choosing how much of the removed noise they keep."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.data.cases import REFERENCE, Case, read_cases
from benchmarks.engine.jobs import read_output, write_output
from benchmarks.studies.rows import MethodImages
from denoisers.applying import blend
from denoisers.interface import window_psnr

KEEP_SHARES = np.arange(0, 0.81, 0.025).round(3)


@dataclass(frozen=True)
class CaseImages:
    """A case with a method's final images and the references, both HU shaped ``(t, scored slice, y, x)``."""

    case: Case
    images: np.ndarray
    references: np.ndarray
    raw: np.ndarray  # the method's output, with no noise put back


def kept_share(found: MethodImages[Path]) -> float:
    """The share of the removed noise that is put back."""
    return read_output(found.keep, float) if isinstance(found.keep, Path) else found.keep


def final_images(found: MethodImages[Path]) -> Iterator[CaseImages]:
    """Each of a subject's cases, as it is scored."""
    share = kept_share(found)
    for case in read_cases(found.prepared):
        raw = case.output(found.denoised)
        yield CaseImages(case, blend(raw, case.scored(found.dose), share), case.scored(REFERENCE), raw)


def tune_keep(out: Path, *, validation: list[MethodImages[Path]]) -> None:
    """Write the share of the removed noise that gives the best mean PSNR on validation subjects."""
    totals = np.zeros(len(KEEP_SHARES))
    for subject in validation:
        for found in final_images(subject):
            inputs = found.case.scored(subject.dose)
            for z in range(inputs.shape[1]):
                blends = (blend(found.raw[:, z], inputs[:, z], share) for share in KEEP_SHARES)
                totals += [window_psnr(image, found.references[:, z], found.case.info.window) for image in blends]
    write_output(out, float(KEEP_SHARES[totals.argmax()]))


def mean_psnr(out: Path, *, validation: list[MethodImages[Path]]) -> None:
    """Write the mean PSNR of the subjects' slices."""
    psnrs = []
    for subject in validation:
        for found in final_images(subject):
            for z in range(found.images.shape[1]):
                psnrs.append(window_psnr(found.images[:, z], found.references[:, z], found.case.info.window))
    write_output(out, float(np.mean(psnrs)))
