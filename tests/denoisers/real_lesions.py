"""The general models' figures in docs/methods.md: ``python -m tests.denoisers.real_lesions SHARED_FOLDER``.

Real slices are lowered to a quarter of their dose, and denoised with and without lesions under the same noise.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

import ctsim
import denoisers
from ctsim import Scan
from ctsim.lesions import Sphere, paint_spheres, with_blur_of
from ctsim.measure.channels import SiteGrid
from ctsim.measure.masks import body_mask
from ctsim.measure.sites import host_mask, scatter_sites
from denoisers.interface import window_psnr
from denoisers.registry import GENERAL_MODELS

DOSE = 0.25
BORDER = 40  # pixels without sites


@dataclass(frozen=True)
class Case:
    full: Scan
    low: Scan
    lesions: np.ndarray
    sites: list
    diameter_mm: float


def with_lesions(full, mask, sphere):
    pixel_mm = full.spacing_mm[-1]
    inner = np.pad(mask[BORDER:-BORDER, BORDER:-BORDER], BORDER)
    sites = scatter_sites(inner, round(24 / pixel_mm), np.random.default_rng(0))
    placed = [(sphere, tuple((np.array(site) - np.array(mask.shape) / 2) * pixel_mm)) for site in sites]
    noise = ctsim.estimate_noise(full)
    sharp = paint_spheres(full.hu.shape, full.spacing_mm, full.thickness_mm, placed)
    low = ctsim.reduce_dose(full, DOSE, model=noise)
    return Case(full, low, with_blur_of(noise, sharp, full.spacing_mm), sites, sphere.diameter_mm)


def liver_slices(shared, per_patient=4):
    for path in sorted((shared / "data/liver").glob("*.nii.gz")):
        scan = ctsim.load(path)
        for z in np.linspace(0, len(scan.hu), per_patient + 2)[1:-1].astype(int):
            yield with_lesions(
                Scan(scan.hu[z], scan.spacing_mm), host_mask(scan.hu[z], scan.spacing_mm[-1]), Sphere(6, -20)
            )


def chest_slices(shared, contrast_hu):
    for path in sorted((shared / "data/chest-slices").rglob("*.dcm"))[::5]:
        scan = ctsim.load(path)
        hu = scan.hu[0]
        is_lung = body_mask(hu) & (np.abs(cv2.blur(hu, (5, 5)) + 820) < 130)
        deep = cv2.erode(is_lung.view(np.uint8), np.ones((11, 11), np.uint8)).view(bool)
        case = with_lesions(scan, deep, Sphere(4, contrast_hu))
        if len(case.sites) >= 3:
            yield case


def measure(method, case):
    """The gain in PSNR against the full dose, and the share of the lesions' contrast that is kept."""
    without, marked = (denoisers.apply(method, case.low.with_hu(case.low.hu + added)).hu for added in (0, case.lesions))
    grid = SiteGrid(12, case.full.spacing_mm[-1])
    weights = grid.contrast(case.diameter_mm)[:, 0]
    kept, given = (
        sum(grid.cut(hu[0], *site) @ weights for site in case.sites) for hu in (marked - without, case.lesions)
    )
    after, before = (window_psnr(hu, case.full.hu, (-160, 240)) for hu in (without, case.low.hu))
    return after - before, kept / given


def main(shared):
    sets = {
        "livers, 6 mm and -20 HU": list(liver_slices(shared)),
        "chests, 4 mm and +800 HU": list(chest_slices(shared, 800)),
        "chests, 4 mm and +200 HU": list(chest_slices(shared, 200)),
    }
    for name in GENERAL_MODELS:
        method = denoisers.load_method(name)
        for title, cases in sets.items():
            gains, kept = np.transpose([measure(method, case) for case in cases])
            print(
                f"{name}, {len(cases)} {title}: {gains.mean():.2f} dB ({gains.min():.2f} to {gains.max():.2f}), "
                f"{kept.mean():.1%} kept ({kept.min():.0%} to {kept.max():.0%})"
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
