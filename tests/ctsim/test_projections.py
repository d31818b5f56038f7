import json

import numpy as np
import pytest

from ctsim import Scanner
from ctsim.phantoms import make_phantom
from ctsim.projections import Projections, acquire

SMALL = Scanner(views=180)


def test_a_cropped_reconstruction_is_a_crop(device):
    body = make_phantom("chest", 0, size=96, slices=3).scan
    whole = acquire(body.hu, body.spacing_mm, SMALL, slice(0, 3), device=device)
    np.testing.assert_allclose(
        whole.cropped(slice(5, 45), slice(30, 91)).reconstruct(), whole.reconstruct()[:, 5:45, 30:91], atol=1
    )


def test_the_two_halves_average_to_the_whole(device):
    body = make_phantom("chest", 0, size=96, slices=3).scan
    whole = acquire(body.hu, body.spacing_mm, SMALL, slice(0, 3), device=device)
    np.testing.assert_allclose(np.mean(whole.halves(), axis=0), whole.reconstruct(), atol=1)


@pytest.mark.parametrize("anatomy", ["abdomen", "chest", "head"])
@pytest.mark.parametrize("slab", [None, slice(2, 8)])
@pytest.mark.parametrize("crop", [None, (slice(40, 141), slice(90, 200))])
def test_the_whole_object_explains_the_data_and_crops_to_what_is_scored(anatomy, slab, crop):
    body = make_phantom(anatomy, 1, size=384, slices=10 if slab else 1).scan
    scan = acquire(body.hu, body.spacing_mm, Scanner(views=240), slab, grid=(256, 256))
    if crop:
        scan = scan.cropped(*crop)
    scan = Projections.restore(
        json.loads(json.dumps(scan.describe())), sinogram=scan.sinogram, incident_counts=scan.incident_counts
    )
    mu = scan.whole()
    assert np.linalg.norm(scan.operator()(mu) - scan.sinogram) < 0.01 * np.linalg.norm(scan.sinogram)
    np.testing.assert_allclose(scan.crop(mu), scan.reconstruct(), atol=1)
