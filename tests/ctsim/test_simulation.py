import numpy as np
import pytest

import ctsim
from ctsim import Scan, Scanner
from ctsim.measure.edges import disc, distance_mm
from ctsim.phantoms import make_phantom
from ctsim.simulation import simulate_doses

SMALL = Scanner(views=180)


def cylinder(slices, thickness=3.0):
    return Scan(np.stack([1000 * disc(96, 2.5, 100) - 1000] * slices), (thickness, 2.5, 2.5))


def noise_sd(pair):
    return (pair.low_dose.hu - pair.reference.hu)[..., distance_mm(96, 2.5) < 80].std()


def test_starved_rays_stay_finite():
    metal = Scan(30 * cylinder(1).hu + 30000, (3, 2.5, 2.5))
    assert np.isfinite(ctsim.simulate(metal, 1e-4, scanner=SMALL).low_dose.hu).all()


def test_noise_follows_the_root_of_dose_and_of_thickness(device):
    quantum = Scanner(views=180, electronic_variance_per_mm2=0)

    def noise_at(thickness_mm, dose):
        return noise_sd(ctsim.simulate(cylinder(4, thickness_mm), dose, scanner=quantum, device=device))

    full = noise_at(thickness_mm=2, dose=1)
    assert noise_at(thickness_mm=2, dose=0.1) / full == pytest.approx(10**0.5, rel=0.03)
    assert full / noise_at(thickness_mm=8, dose=1) == pytest.approx(2, rel=0.03)


def test_noise_in_a_cylinder_matches_the_closed_form():
    scanner = Scanner(
        views=360, kernel="ramp", cutoff_per_mm=None, bowtie_mm=0, exposure_control=0, electronic_variance_per_mm2=0
    )
    series = Scan(np.stack([cylinder(1).hu] * 48), (3, 2.5, 2.5), np.arange(48))
    pair = ctsim.simulate(series, 1, scanner=scanner)
    photons = scanner.fluence_per_mm2 * 3 * 2.5 / 360 * np.exp(-0.0192 * 200)
    # The ramp's taps have squares summing to 1/12 and neighbours' products to -1/(2π²); linear interpolation mixes them
    # 2:1.
    variance = np.pi**2 / 360 / 2.5**2 / photons * (2 / 3 / 12 - 1 / 3 / (2 * np.pi**2))
    noise_at_centre = (pair.low_dose.hu - pair.reference.hu)[..., distance_mm(96, 2.5) < 15]
    assert noise_at_centre.std() == pytest.approx(1000 / 0.0192 * variance**0.5, rel=0.05)


@pytest.mark.parametrize("slices", [1, 2, 23])
def test_every_slice_of_a_long_cylinder_is_water(device, slices):
    reference = ctsim.simulate(cylinder(slices, 5), 0.5, scanner=SMALL, device=device).reference
    assert np.abs(reference.hu[:, distance_mm(96, 2.5) < 80].mean(axis=1)).max() < 3


def test_seeds_doses_and_frames_are_independent_and_repeatable():
    scan = Scan(np.stack([cylinder(2).hu] * 2), (3, 2.5, 2.5), [0, 1])
    reference, (half, tenth) = simulate_doses(scan, [0.5, 0.1], 1, scanner=SMALL)
    assert np.array_equal(tenth.hu, ctsim.simulate(scan, 0.1, 1, scanner=SMALL).low_dose.hu)
    other = ctsim.simulate(scan, 0.1, 2, scanner=SMALL).low_dose
    draws = [(one.hu - reference.hu)[frame].ravel() for one, frame in ((tenth, 0), (tenth, 1), (half, 0), (other, 0))]
    assert np.abs(np.corrcoef(draws) - np.eye(4)).max() < 0.04


def test_quarter_dose_abdomens_have_clinical_noise():
    for seed in range(3):
        pair = ctsim.simulate(make_phantom("abdomen", seed, size=512, slices=3).scan, 0.25)
        soft = (pair.reference.hu > 0) & (pair.reference.hu < 150)
        assert 20 < (pair.low_dose.hu - pair.reference.hu)[soft].std() < 45


@pytest.mark.gpu
@pytest.mark.parametrize("slices", [1, 20])
def test_a_scan_kept_on_the_gpu_agrees_with_the_cpu(slices):
    scan = make_phantom("abdomen", 2, size=256, slices=slices).scan
    seen = []
    clean, (low,) = simulate_doses(scan, [0.05], device="cpu", on_projections=lambda _, noisy: seen.append(noisy))
    gpu_clean, (gpu_low,) = simulate_doses(
        scan, [0.05], device="cuda", on_projections=lambda _, noisy: seen.append(noisy)
    )
    assert all(isinstance(one.sinogram, np.ndarray) for one in seen)
    assert np.linalg.norm(gpu_low.hu - low.hu) < 0.005 * np.linalg.norm(low.hu + 1000)
    assert np.corrcoef((low.hu - clean.hu).ravel(), (gpu_low.hu - gpu_clean.hu).ravel())[0, 1] > 0.99
