import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctsim import InputError
from perfusion import deconvolve

FINE = np.arange(0, 60, 0.01)


def curves(dt, mtt=4.0, delay=0.0, cbf=60.0):
    """A gamma-variate input and its tissue curve, convolved finely and then sampled."""

    def bolus(start):
        since = np.maximum(FINE - start, 0)
        return 100 * since**3 * np.exp(-since / 1.5)

    tissue = np.convolve(bolus(10 + delay), np.exp(-FINE / mtt))[: len(FINE)] * 0.01 * cbf / 6000 * 1.04 / 0.73
    return tissue[:: round(dt * 100)], bolus(10)[:: round(dt * 100)]


@pytest.mark.parametrize(
    ("dt", "mtt", "delay", "expected"),
    [
        (1, 4, 0, (0.62, 0.64, 0.81)),
        (1, 4, -2, (1.02, 0.64, 0.81)),
        (1, 4, 3, (0.59, 0.64, 0.81)),
        (1, 12, 0, (0.79, 0.87, 0.93)),
        (2, 4, 0, (0.53, 0.64, 0.35)),
    ],
)
def test_the_known_bias_without_noise(dt, mtt, delay, expected):
    found = [deconvolve(*curves(dt, mtt, delay), dt, method).cbf / 60 for method in ("ssvd", "csvd", "osvd")]
    np.testing.assert_allclose(found, expected, atol=0.03)


@given(st.integers(0, 1000), st.integers(8, 50), st.floats(0.5, 3))
def test_csvd_is_thresholded_fourier_division(seed, frames, dt):
    rng = np.random.default_rng(seed)
    aif, tissue = (
        np.exp(-((np.arange(frames) - 4) ** 2) / 6) + 0.01 * rng.random(frames),
        rng.normal(size=(frames, 3, 2)),
    )
    spectrum = np.fft.fft(aif, 2 * frames)
    kept = np.where(np.abs(spectrum) >= 0.1 * np.abs(spectrum).max(), 1 / (dt * spectrum), 0)
    k = np.fft.ifft(np.fft.fft(tissue, 2 * frames, axis=0) * kept[:, None, None], axis=0).real
    maps = deconvolve(tissue, aif, dt, kappa=1, rho=1)
    lags_s = np.fft.fftfreq(2 * frames, 1 / (2 * frames)) * dt
    is_plausible = (lags_s > -6 - dt) & (lags_s < 24 + dt) & (np.abs(lags_s) < (frames - 0.5) * dt)
    k[~is_plausible] = -np.inf
    np.testing.assert_allclose(maps.cbf, 6000 * np.maximum(k.max(axis=0), 0), rtol=1e-4)
    np.testing.assert_allclose(np.rint(maps.tmax / dt) % (2 * frames), k.argmax(axis=0))


@pytest.mark.parametrize("dt", [0.5, 1, 2])
def test_units_and_delay(dt):
    prompt, late, early = (deconvolve(*curves(dt, delay=delay), dt, between_frames=dt == 2) for delay in (0, 3, -6))
    assert prompt.cbv == pytest.approx(4, rel=0.03)
    assert prompt.cbf == pytest.approx(0.64 * 60, rel=0.05)
    assert prompt.mtt == pytest.approx(4 / 0.64, rel=0.05)  # the true 4 s, lengthened as the flow is underestimated
    true_peak_s = FINE[curves(0.01)[0].argmax()]
    assert abs(prompt.ttp - true_peak_s) <= dt / 2 + 0.05
    assert late.cbf == pytest.approx(prompt.cbf, rel=0.05)
    assert late.tmax - prompt.tmax == pytest.approx(3, abs=1)
    assert early.tmax < 0


@pytest.mark.parametrize("method", ["ssvd", "csvd", "osvd"])
def test_the_osipi_curves(shared, method):
    for _, case in pd.read_csv(shared / "data/perfusion/osipi_dsc.csv").iterrows():
        maps = deconvolve(
            np.array(case.C_tis.split(), float), np.array(case.C_aif.split(), float), case.tr, method, kappa=1, rho=1
        )
        assert abs(maps.cbv - case.cbv) <= 1 + 0.1 * case.cbv, case.label
        assert abs(maps.cbf - case.cbf) <= 15 + 0.1 * case.cbf, case.label


@pytest.mark.parametrize("method", ["ssvd", "csvd", "osvd"])
def test_voxels_are_independent_and_no_flow_is_finite(method):
    tissue, aif = curves(2)
    many = np.column_stack([0 * tissue, -tissue, *(tissue + np.random.default_rng(0).normal(0, 4, (1500, 30)))])
    maps = deconvolve(many, aif, 2, method)
    assert all(np.isfinite(values).all() for values in vars(maps).values() if values is not None)
    assert maps.mtt[:2].tolist() == [0, 0]
    np.testing.assert_allclose(
        maps.cbf[700:720], [deconvolve(one, aif, 2, method).cbf for one in many.T[700:720]], rtol=1e-4
    )


def test_bad_input():
    tissue, aif = curves(1)
    for arguments, message in (
        ((tissue, 0 * aif, 1), "no bolus"),
        ((tissue[1:], aif, 1), "first axis"),
        ((tissue, aif, 0), "dt_s"),
        ((tissue, aif, 1, "svd"), "unknown"),
    ):
        with pytest.raises(InputError, match=message):
            deconvolve(*arguments)
