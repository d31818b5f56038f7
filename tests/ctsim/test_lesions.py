import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ctsim
from ctsim import InputError, Scan, Scanner
from ctsim.lesions import Sphere, paint_spheres
from ctsim.measure.edges import disc

SPACING = (2.0, 0.75, 0.75)


@given(diameter=st.floats(3, 14), y=st.floats(-3, 3), thickness=st.floats(1, 5))
def test_a_painted_sphere_holds_its_volume(diameter, y, thickness):
    added = paint_spheres((17, 40, 40), (thickness, 0.7, 0.8), thickness, [(Sphere(diameter, -10), (y, 0.0))])
    assert added.sum() * thickness * 0.7 * 0.8 == pytest.approx(-10 * np.pi * diameter**3 / 6, rel=0.01)


@pytest.mark.parametrize(("kernel", "cutoff"), [("hann", 0.45), ("shepp-logan", 0.66)])
def test_an_inserted_lesion_is_blurred_as_a_scanned_one_is(kernel, cutoff):
    scanner = Scanner(kernel=kernel, cutoff_per_mm=cutoff, views=360)
    water = Scan(np.stack([1000 * disc(256, 0.75, 85) - 1000] * 5), SPACING)
    sharp = paint_spheres(water.hu.shape, SPACING, SPACING[0], [(Sphere(3, 100), (0.0, 0.0))])
    pair = ctsim.simulate(water, 0.1, scanner=scanner)
    scanned = ctsim.simulate(water.with_hu(water.hu + sharp), 0.1, scanner=scanner).reference.hu - pair.reference.hu
    inserted = ctsim.insert_lesion(pair.low_dose, (2, 127.5, 127.5), 3, 100).scan.hu - pair.low_dose.hu
    # The projector's own interpolation blurs the object and not the noise, so a little of the blur cannot be read.
    error = np.linalg.norm((inserted - scanned).sum(axis=0))
    assert error < 0.4 * np.linalg.norm((sharp - scanned).sum(axis=0))


def test_the_command_writes_the_scan_and_its_mask(cli, tmp_path):
    scan = Scan(np.random.default_rng(0).normal(40, 10, (7, 96, 96)), SPACING)
    ctsim.save(scan, tmp_path / "scan.nii")
    words = ["--at", 3, 30, 60, "--diameter", 8, "--contrast", -20]
    cli("ctsim", "insert-lesion", tmp_path / "scan.nii", tmp_path / "out.nii", *words)
    added = ctsim.load(tmp_path / "out.nii").hu - ctsim.load(tmp_path / "scan.nii").hu
    assert added[3, 30, 60] == pytest.approx(-20, abs=1.5)
    before, after, mask = (
        nibabel.load(tmp_path / name).get_fdata() for name in ("scan.nii", "out.nii", "out-mask.nii")
    )
    assert mask.sum() * np.prod(SPACING) == pytest.approx(np.pi * 8**3 / 6, rel=0.15)
    assert (after - before)[mask > 0].mean() < -15


@pytest.mark.parametrize(
    ("at", "diameter", "contrast", "message"),
    [((1, 5, 5), 6, 10, "outside"), ((0, 5, 5), 0, 10, "diameter"), ((0, 5, 5), 6, np.nan, "contrast")],
)
def test_mistakes_are_refused(at, diameter, contrast, message):
    with pytest.raises(InputError, match=message):
        ctsim.insert_lesion(Scan(np.zeros((16, 16)), SPACING), at, diameter, contrast)
