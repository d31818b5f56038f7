"""Each observer against a closed form, in white noise."""

import numpy as np
import pytest
import scipy.integrate
import scipy.ndimage
import scipy.spatial
import scipy.stats

from ctsim.measure import observers
from ctsim.measure.channels import SiteGrid
from ctsim.measure.edges import disc
from ctsim.measure.observers import Observer, Responses
from ctsim.measure.sites import host_mask, scatter_sites
from reports.stats.estimates import estimate

GRID = SiteGrid(radius_mm=12, pixel_mm=0.75)
SD = 10
LESION = 2 * scipy.ndimage.gaussian_filter(disc(32, 0.75, 3), 1).ravel().astype(float)
IDEAL = np.linalg.norm(LESION) / SD


def responses(channels, sites, rng, strength=1.0):
    """White noise through the channels, drawn with its exact covariance."""
    noise = rng.multivariate_normal(np.zeros(channels.shape[1]), SD**2 * channels.T @ channels, sites)
    return Responses(noise, noise + strength * LESION @ channels)


def test_the_hotelling_observer_is_nearly_ideal():
    rng = np.random.default_rng(0)
    train, test = (responses(GRID.laguerre_gauss(6), 20_000, rng) for _ in range(2))
    observer = observers.hotelling([train])
    assert observer.d_prime(test) == pytest.approx(IDEAL, rel=0.03)
    some = Responses(test.absent[:3000], test.present[:3000])
    assert observer.auc(some) == pytest.approx(scipy.stats.norm.cdf(IDEAL / 2**0.5), abs=0.01)


def test_the_ideal_observer_is_unbiased_on_few_sites():
    rng = np.random.default_rng(0)
    rings = GRID.rings()
    found = [observers.ideal_d_prime(LESION @ rings, responses(rings, 100, rng).absent) for _ in range(200)]
    assert np.mean(found) == pytest.approx(IDEAL, rel=0.02)


def test_npwe_equals_its_integral_over_frequency():
    power = np.abs(np.fft.fft2(LESION.reshape(32, 32), (256, 256))) ** 2
    frequency = np.hypot(*np.meshgrid(*[np.fft.fftfreq(256, 0.75)] * 2))
    eye = frequency**1.3 * np.exp(-0.65 * (frequency / 0.37) ** 2)
    expected = (power * eye**2).mean() / np.sqrt((power * eye**4).mean()) / SD
    found = responses(GRID.through_the_eye(LESION), 20_000, np.random.default_rng(0))
    assert Observer(np.ones(1)).d_prime(found) == pytest.approx(expected, rel=0.02)


def test_internal_noise_divides_d_prime_by_its_root_on_independent_channels():
    channels, _ = np.linalg.qr(GRID.differences_of_gaussians())
    found = responses(channels, 20_000, np.random.default_rng(0))
    expected = np.linalg.norm(LESION @ channels) / SD / np.sqrt(1 + 2.5)
    assert observers.hotelling([found], internal_noise=2.5).d_prime(found) == pytest.approx(expected, rel=0.02)


def test_the_bands_peak_where_their_formula_says():
    band = GRID.differences_of_gaussians()[:, -2].reshape(32, 32)
    response = np.abs(np.fft.rfft2(band, (512, 512)))[0]
    sigma = 0.025 * 1.4**5
    peak = sigma * np.sqrt(4 * np.log(1.67) / (1 - 1.67**-2))
    assert np.fft.rfftfreq(512, 0.75)[response.argmax()] == pytest.approx(peak, rel=0.02)


def test_the_lroc_area_of_a_search_among_independent_places():
    places = 5
    scores = np.random.default_rng(0).standard_normal((3000, places))
    found = observers.lroc_area(scores[:, 0] + 1.5, scores[:, 1:].max(axis=1), scores.max(axis=1))
    normal = scipy.stats.norm
    expected, _ = scipy.integrate.quad(lambda t: normal.pdf(t - 1.5) * normal.cdf(t) ** (2 * places - 1), -8, 10)
    assert found == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("sites", [20, 80])
def test_intervals_over_unlike_bodies_cover_the_truth(sites):
    """Twelve bodies whose d′ differ by 15%. The truth is what an observer so trained scores on endless new sites."""
    rng = np.random.default_rng(0)
    channels = GRID.laguerre_gauss(6)
    covariance = SD**2 * channels.T @ channels
    found = []
    truths = []
    for _ in range(300):
        bodies = [responses(channels, sites, rng, strength) for strength in rng.normal(1, 0.15, 12)]
        trained = observers.held_out_observers(bodies)
        found.append(estimate(np.array([one.d_prime(body) for one, body in zip(trained, bodies, strict=True)])))
        weights = trained[0].weights
        truths.append(LESION @ channels @ weights / np.sqrt(weights @ covariance @ weights))
    assert np.mean([one.low < np.mean(truths) < one.high for one in found]) == pytest.approx(0.95, abs=0.035)


@pytest.mark.parametrize(("d_prime", "dose", "beyond"), [(2, 0.25, ""), (1, 0.1, "below"), (5, 1, "above")])
def test_the_equivalent_dose_when_detectability_follows_the_root_of_dose(d_prime, dose, beyond):
    plain = {simulated: 4 * simulated**0.5 for simulated in (0.1, 0.5, 1)}
    assert observers.equivalent_dose(d_prime, plain) == (pytest.approx(dose), beyond)


def test_sites_lie_apart_and_deep_in_soft_tissue():
    hu = 1060 * disc(128, 1, 40) - 1000
    sites = np.array(scatter_sites(host_mask(hu, 1), 18, np.random.default_rng(0)))
    assert len(sites) > 5
    assert np.hypot(*(sites - 63.5).T).max() < 40 - 6
    assert scipy.spatial.distance.pdist(sites).min() > 17
