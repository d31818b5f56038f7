import numpy as np
import pytest
import scipy.ndimage
from hypothesis import given
from hypothesis import strategies as st

from denoisers import Budget, Context, Example, open_method
from denoisers.interface import window_psnr
from denoisers.methods.classical.block_matching import ACROSS, CANDIDATES, REACH, bordered, match_row
from denoisers.methods.classical.bm3d_fast import bm3d
from denoisers.methods.classical.bm3d_package import run_package
from denoisers.methods.classical.k_svd import k_svd
from denoisers.methods.classical.omp import omp

CONTEXT = Context(spacing_mm=(3, 1.5, 1.5))


def scored(name, examples, settings=None):
    method = open_method(name, settings)
    method.fit(examples[:1], examples[1:2], Budget(pixels=500_000))
    return np.mean(
        [window_psnr(method.denoise(low, CONTEXT), truth, (-160, 240)) for low, truth in examples[2].pairs()]
    )


@pytest.mark.slow
def test_the_filters_rank_as_they_should(examples):
    ldct = np.mean([window_psnr(low, truth, (-160, 240)) for low, truth in examples[2].pairs()])
    gaussian, fast = scored("gaussian", examples), scored("bm3d-fast", examples)
    assert gaussian > ldct
    assert fast > gaussian
    assert scored("dfr", examples, {"atoms": 64, "patches": 5000, "rounds": 4}) > gaussian
    pytest.importorskip("bm3d")
    assert fast > scored("bm3d", examples) - 0.1


def test_fast_bm3d_keeps_up_with_the_package_on_white_noise(examples):
    pytest.importorskip("bm3d")
    clean = examples[0].reference[0, 0]
    noisy = (clean + np.random.default_rng(0).normal(0, 30, clean.shape)).astype(np.float32)
    assert (
        window_psnr(bm3d(noisy, 30), clean, (-160, 240))
        > window_psnr(run_package(noisy, 900), clean, (-160, 240)) - 0.1
    )


@given(st.integers(1, 300), st.integers(1, 70))
def test_fast_bm3d_returns_what_has_no_noise_to_remove(height, width):
    image = np.random.default_rng(0).normal(0, 100, (height, width)).astype(np.float32)
    np.testing.assert_allclose(bm3d(image, 0.05), image, atol=0.3)
    np.testing.assert_allclose(bm3d(0 * image + 35, 20), 35, atol=0.01)


def test_block_matching_finds_what_a_full_search_finds():
    image = np.random.default_rng(0).normal(size=(50, 50)).astype(np.float32)
    matches, sizes = np.zeros((15, 16), np.int32), np.zeros(15, np.int64)
    match_row(bordered(image), 21, np.zeros(CANDIDATES, np.float32), np.float32(1e6), matches, sizes)
    blocks = np.lib.stride_tricks.sliding_window_view(bordered(image).astype(float), (8, 8))
    for block in range(15):
        near = blocks[21 : 22 + 2 * REACH, 3 * block : 3 * block + ACROSS]
        assert (
            matches[block].tolist()
            == np.argsort(((near - near[REACH, ACROSS // 2]) ** 2).sum(axis=(2, 3)).ravel())[:16].tolist()
        )


def unit_rows(rng, count, size):
    atoms = rng.normal(size=(count, size))
    return atoms / np.linalg.norm(atoms, axis=1, keepdims=True)


@given(st.integers(0, 99), st.integers(10, 100), st.integers(1, 8))
def test_omp_agrees_with_scikit_learn(seed, count, sparsity):
    from sklearn.linear_model import orthogonal_mp

    rng = np.random.default_rng(seed)
    atoms, signals = unit_rows(rng, count, 64), rng.normal(size=(20, 64))
    indices, weights = omp(signals, atoms, sparsity)
    theirs = orthogonal_mp(atoms.T, signals.T, n_nonzero_coefs=sparsity).T @ atoms
    np.testing.assert_allclose(np.einsum("nk,nkd->nd", weights, atoms[indices]), theirs, atol=1e-3)


def test_omp_stops_once_the_residual_is_within_the_tolerance():
    signal = np.array([[1.0, 10.0, 0.0, -3.0]])
    indices, weights = omp(signal, np.eye(4), sparsity=4, tolerance=2.0)
    assert indices.tolist() == [[1, 3, 0, 0]]
    np.testing.assert_allclose(weights, [[10, -3, 0, 0]], atol=1e-5)


def test_k_svd_recovers_a_planted_dictionary():
    rng = np.random.default_rng(0)
    planted = unit_rows(rng, 20, 32)
    signals = np.einsum("nk,nkd->nd", rng.normal(size=(3000, 2)), planted[rng.integers(20, size=(3000, 2))]).astype(
        np.float32
    )
    assert (np.abs(k_svd(signals, 24, 25, rng, sparsity=2) @ planted.T).max(axis=0) > 0.98).mean() >= 0.9


def test_dfr_takes_no_more_from_a_sharp_edge_than_noise_explains(examples):
    method = open_method("dfr", {"atoms": 32, "patches": 2000, "rounds": 3})
    method.fit(examples[:1], examples[1:2], Budget(pixels=500_000))
    lung_wall = np.where(np.add.outer(np.arange(64), 2 * np.arange(64)) > 96, 40, -850)
    noisy = (lung_wall + np.random.default_rng(0).normal(0, 5, lung_wall.shape)).astype(np.float32)
    assert np.std(method.denoise(noisy, CONTEXT) - noisy) < 15


def test_a_filter_learns_a_spectrum_for_each_size_of_pixel():
    rng = np.random.default_rng(0)
    flat = np.full((1, 1, 128, 128), 40, np.float32)

    def example(pixel_mm, blur_pixels):
        noise = scipy.ndimage.gaussian_filter(rng.normal(size=(128, 128)), blur_pixels)
        low = (flat + 20 * noise / noise.std()).astype(np.float32)
        return Example(
            low_dose=low, reference=flat, spacing_mm=(3, pixel_mm, pixel_mm), slices=(0,), subject="a", dose=1
        )

    method = open_method("gaussian")
    method.fit([], [example(0.75, 0.3), example(0.44, 1.0)], Budget(pixels=500_000))
    for pixel_mm, blur_pixels in ((0.75, 0.3), (0.44, 1.0)):
        texture = method.target.texture((3, pixel_mm, pixel_mm))
        assert texture.sd_hu(example(pixel_mm, blur_pixels).low_dose[0, 0]) == pytest.approx(20, rel=0.1)
