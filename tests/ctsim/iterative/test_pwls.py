import itertools
from dataclasses import replace

import numpy as np
import pytest
import scipy.optimize

import ctsim
from ctsim import ConeBeam, InputError
from ctsim.geometry import centres
from ctsim.iterative.penalty import Penalty
from ctsim.iterative.solver import make_subsets, minimise
from ctsim.iterative.weights import estimated_weights, weights_from_counts
from tests.ctsim.operators.test_operators import WATER, ball, chords, relative_rms, slow_projection

BEAM = ConeBeam(
    source_origin_mm=300, source_detector_mm=500, views=120, detector_shape=(24, 80), detector_pixel_mm=(2, 2)
)


def measured(clean, photons, electronic_variance=0):
    rng = np.random.default_rng(0)
    counts = rng.poisson(photons * np.exp(-clean)) + rng.normal(0, electronic_variance**0.5, clean.shape)
    return np.log(photons / np.maximum(counts, 1)).astype(np.float32)


@pytest.fixture(scope="module")
def small_problem():
    """The objective written out with a matrix and a list of pairs, and its minimum by L-BFGS-B."""
    beam = replace(BEAM, views=24, detector_shape=(3, 11), detector_pixel_mm=(5, 4))
    shape, spacing = (3, 8, 8), (3.0, 2.0, 2.0)
    basis = np.eye(np.prod(shape)).reshape(-1, *shape)
    matrix = ctsim.project(basis, spacing, beam, device="cpu").reshape(len(basis), -1).T.astype(float)
    truth = 0.1 * ball(shape, spacing, (0, 1, -1), 5)
    np.testing.assert_allclose(
        matrix @ truth.ravel(), slow_projection(truth, np.array(spacing), beam).ravel(), atol=1e-5
    )
    sinogram = measured((matrix @ truth.ravel()).reshape(beam.sinogram_shape), 300)
    weights = 300 * np.exp(-sinogram)
    penalty = Penalty(weight=3000, edge_per_mm=0.004, spacing_mm=spacing, planar=False)
    pairs = []
    for (i, first), (j, second) in itertools.combinations(enumerate(np.ndindex(shape)), 2):
        dz, dy, dx = step = np.abs(np.subtract(first, second))
        if step.max() == 1 and not (dz and dy + dx):
            pairs.append((i, j, 2 / np.linalg.norm(step * spacing)))
    i, j, closeness = map(np.array, zip(*pairs, strict=True))

    def objective(mu):
        residual = matrix @ mu - sinogram.ravel()
        differences = mu[i] - mu[j]
        value = weights.ravel() @ residual**2 / 2 + 3000 * closeness @ scipy.special.huber(0.004, differences)
        slopes = 3000 * closeness * differences.clip(-0.004, 0.004)
        gradient = matrix.T @ (weights.ravel() * residual)
        return value, gradient + np.bincount(i, slopes, len(mu)) - np.bincount(j, slopes, len(mu))

    options = {"ftol": 1e-15, "gtol": 1e-9, "maxiter": 5000}
    bounds = [(0, None)] * truth.size
    best = scipy.optimize.minimize(objective, truth.ravel(), jac=True, bounds=bounds, options=options).x

    def solve(subsets, passes):
        dealt = make_subsets(sinogram, weights, beam, shape, spacing, subsets, False, "cpu")
        return minimise(dealt, penalty, np.zeros(shape), passes).ravel()

    assert (best == 0).any()
    assert 0.1 < (np.abs(best[i] - best[j]) > 0.004).mean() < 0.9, "both of Huber's branches must be in play"
    return solve, best


def test_one_subset_converges_to_a_plain_solvers_minimum(small_problem):
    solve, best = small_problem
    assert relative_rms(solve(subsets=1, passes=300), best) < 1e-3


def test_subsets_come_close_sooner(small_problem):
    solve, best = small_problem
    assert relative_rms(solve(subsets=3, passes=4), best) < min(0.1, relative_rms(solve(subsets=1, passes=4), best))


@pytest.mark.parametrize("electronic_variance", [0, 200])
def test_weights_are_the_inverse_of_the_variance(electronic_variance):
    sinogram = measured(np.full((2, 100, 200), 3.0), 5000, electronic_variance)
    weights = weights_from_counts(sinogram, np.float32(5000), electronic_variance)
    assert weights.mean() * sinogram.var() == pytest.approx(1, rel=0.05)


def test_without_counts_they_are_read_from_the_noise():
    clean = 2 * WATER * chords(BEAM, (0, 0, 0), 40, cylinder=True)
    ratios = estimated_weights(measured(clean, 2000)) / (2000 * np.exp(-clean))
    assert np.median(ratios) == pytest.approx(1, rel=0.25)


@pytest.mark.parametrize("changes", [{}, {"detector_offset_mm": (5, -50)}, {"arc_deg": -220}])
def test_a_part_of_a_long_noisy_cylinder_is_water_and_quieter_than_by_fdk(changes, device):
    beam = replace(BEAM, **changes)
    sinogram = measured(WATER * chords(beam, (0, 4, -3), 35, cylinder=True), 3000)
    grid = ((3, 12, 12), (2, 2, 2))  # far smaller than what the rays cross
    ours = ctsim.pwls(sinogram, beam, *grid, device=device)
    assert ours.mean() == pytest.approx(WATER, rel=0.01)
    assert ours.std() < 0.3 * ctsim.fdk(sinogram, beam, *grid, "hann", device=device).std()


def test_an_edge_stays_sharp_and_strength_smooths():
    beam = replace(BEAM, detector_shape=(1, 80))
    clean = WATER * (chords(beam, (0, 0, 0), 40, cylinder=True) + chords(beam, (0, 0, 0), 15, cylinder=True))
    radius = np.hypot(*np.meshgrid(*[centres(80, 1.2)] * 2))
    weak, usual = (
        ctsim.pwls(measured(clean, 1e4), beam, (1, 80, 80), (1, 1.2, 1.2), strength=one)[0] for one in (0.1, 1)
    )
    assert usual[(radius > 12) & (radius < 13.5)].mean() == pytest.approx(2 * WATER, rel=0.03)
    assert usual[(radius > 16.5) & (radius < 18)].mean() == pytest.approx(WATER, rel=0.05)
    flat = (radius > 20) & (radius < 35)
    assert usual[flat].std() < 0.3 * weak[flat].std()


def test_truncated_rows_are_extended(caplog):
    beam = replace(BEAM, detector_shape=(1, 50))
    mu = ctsim.pwls(measured(WATER * chords(beam, (0, 0, 0), 40, cylinder=True), 1e5), beam, (1, 10, 10), (1, 2, 2))
    assert mu.mean() == pytest.approx(WATER, rel=0.02)
    assert "truncated" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strength": 0}, "strength must be positive"),
        ({"passes": 2.5}, "passes must be a whole number"),
        ({"weights": np.ones(3)}, "the weights should be shaped"),
        ({"weights": np.zeros(BEAM.sinogram_shape)}, "all zero"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(InputError, match=message):
        ctsim.pwls(np.zeros(BEAM.sinogram_shape), BEAM, (2, 4, 4), (1, 1, 1), **options)


def test_an_empty_scan_is_empty():
    assert not ctsim.pwls(np.zeros(BEAM.sinogram_shape), BEAM, (2, 4, 4), (4, 4, 4), passes=1).any()
