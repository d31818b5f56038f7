"""Measurements of images whose right result is known in closed form."""

import numpy as np
import pytest
import scipy.ndimage

from ctsim.measure.edges import disc, edge_transfer, falls_to
from ctsim.measure.regions import regions
from ctsim.measure.spectra import noise_power


def test_white_noise_has_a_flat_spectrum_of_its_variance_times_the_pixel_area():
    noise = np.random.default_rng(0).normal(0, 10, (8, 256, 256))
    _, power = noise_power(noise, (0.5, 0.5))
    np.testing.assert_allclose(power[4:32], 10**2 * 0.5**2, rtol=0.07)


def test_a_gaussian_blur_halves_the_transfer_where_theory_says():
    sigma_mm = 1.5
    image = scipy.ndimage.gaussian_filter(disc(256, 0.25, radius_mm=18), sigma_mm / 0.25)
    half_per_mm = falls_to(*edge_transfer(image, 0.25, radius_mm=18, reach_mm=10))
    assert half_per_mm == pytest.approx(np.sqrt(np.log(2) / 2) / (np.pi * sigma_mm), rel=0.02)


def test_the_regions_lie_on_the_texture_and_away_from_it():
    image = np.zeros((160, 160), np.float32)
    image[100:148, 20:68] = np.random.default_rng(0).normal(0, 60, (48, 48))
    found = regions(image, (-160, 240))
    assert found["detail"] == (slice(100, 148), slice(20, 68))
    assert not image[found["uniform"]].any()
