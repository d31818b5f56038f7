"""FDK with offset detectors, listed angles and objects wider than the beam."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ctsim
from ctsim import ConeBeam, InputError
from ctsim.geometry import centres
from ctsim.operators.redundancy import line_weights
from ctsim.phantoms import make_phantom
from tests.ctsim.operators.test_operators import BEAM, WATER, chords, lumpy, relative_rms

FAN = ConeBeam(
    source_origin_mm=600, source_detector_mm=1000, views=360, detector_shape=(1, 64), detector_pixel_mm=(2, 2)
)
GRID = ((1, 64, 64), (2, 2, 2))
RADIUS_MM = np.hypot(*np.meshgrid(centres(64, 2), centres(64, 2)))


@pytest.mark.parametrize("offset_mm", [50, -50, 24.7])
def test_a_half_fan_gives_water(offset_mm, device, caplog):
    beam = replace(FAN, detector_offset_mm=(0, offset_mm))
    mu = ctsim.fdk(WATER * chords(beam, (0, 0, 0), 50, cylinder=True), beam, *GRID, device=device)[0]
    for inner, outer in ((0, 6), (6, 20), (20, 44)):
        assert mu[(inner <= RADIUS_MM) & (outer > RADIUS_MM)].mean() == pytest.approx(WATER, rel=0.003)
    assert not caplog.text


@pytest.mark.parametrize(
    "changes",
    [
        {"detector_offset_mm": (6.3, 5.6)},
        {"detector_offset_mm": (-4, -50)},
        {"views": 0, "angles_deg": np.random.default_rng(0).permutation(np.arange(400) * 137.508)},
        {"views": 0, "angles_deg": np.linspace(0, 360, 181)},
        {"views": 0, "angles_deg": np.r_[0:100:0.5, 100:360:2]},
        {"views": 0, "angles_deg": np.linspace(100, -130, 160), "detector_offset_mm": (0, 3)},
    ],
)
def test_the_image_does_not_depend_on_how_it_was_scanned(changes, device):
    mu = lumpy((14, 50, 56))
    usual = replace(BEAM, views=180, detector_shape=(30, 100))
    ours, expected = (
        ctsim.fdk(ctsim.project(mu, (1, 1, 1), beam), beam, mu.shape, (1, 1, 1), "hann", device=device)
        for beam in (replace(usual, **changes), usual)
    )
    assert relative_rms(ours, expected) < 0.04


@given(st.lists(st.floats(-2, 2), min_size=90, max_size=90), st.floats(-60, 60), st.integers(1, 3))
def test_each_line_of_a_whole_circle_counts_once(jitter, offset_mm, turns):
    angles = np.tile(np.arange(90) * 4 + jitter, turns)
    beam = replace(FAN, views=0, angles_deg=angles, detector_offset_mm=(0, round(offset_mm)))
    by_place = dict(zip(beam.columns_mm.round(3), line_weights(beam).sum(axis=0), strict=True))
    for place, weight in by_place.items():
        assert weight + by_place.get(-place, 0) == pytest.approx(2 * np.pi)


@pytest.mark.parametrize("arc_deg", [360, 215, -215])
def test_listing_even_angles_changes_nothing(arc_deg):
    beam = replace(FAN, arc_deg=arc_deg, start_deg=300)
    np.testing.assert_allclose(line_weights(beam.with_views(slice(None))), line_weights(beam), atol=1e-5)


def test_truncation_is_warned_of_or_made_up_for(caplog):
    beam = replace(FAN, start_deg=0.123)  # which no other test has been warned about
    sinogram = WATER * chords(beam, (0, 0, 0), 50, cylinder=True)
    extended = ctsim.fdk(sinogram, beam, *GRID, extend=True)[0]
    assert extended[RADIUS_MM < 34] == pytest.approx(WATER, rel=0.02)
    assert not caplog.text
    assert ctsim.fdk(sinogram, beam, *GRID)[0, 32, 32] > 1.05 * WATER
    assert "truncated" in caplog.text


@pytest.mark.parametrize("anatomy", ["abdomen", "chest", "head"])
def test_extension_removes_most_of_the_error_when_a_body_is_half_as_wide_again(anatomy):
    scan = make_phantom(anatomy, 5, size=128, slices=1).scan
    mu = ctsim.Scanner().to_mu(scan.hu)
    full = ctsim.Scanner(views=180).geometry(mu.shape, scan.spacing_mm)
    sinogram = ctsim.project(mu, scan.spacing_mm, full)
    shadow = (sinogram.max(axis=(0, 1)) > 0.5).sum()
    cut = round((sinogram.shape[-1] - shadow / 1.5) / 2)
    narrow = full.widened(-cut, -cut)
    grid = ((1, 40, 40), scan.spacing_mm)
    expected = ctsim.fdk(sinogram, full, *grid)
    plain, extended = (ctsim.fdk(sinogram[..., cut:-cut], narrow, *grid, extend=one) for one in (False, True))
    assert relative_rms(extended, expected) < 0.5 * relative_rms(plain, expected)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"angles_deg": [0, 90]}, "360 views, but 2 angles"),
        ({"views": 0, "angles_deg": [0, np.nan]}, "finite"),
        ({"views": 0, "angles_deg": [0, 90], "arc_deg": 200}, "one or the other"),
        ({"detector_offset_mm": (1,)}, "two lengths"),
        ({"detector_offset_mm": (0, 64)}, "axis on the detector"),
        ({"angles_deg": np.linspace(0, 2 * np.pi, 360)}, "not radians"),
    ],
)
def test_bad_geometry_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        ctsim.fdk(np.zeros(FAN.sinogram_shape), replace(FAN, **changes), *GRID)
