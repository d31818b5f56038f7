import numpy as np
import pytest
import scipy.fft
import torch

import ctsim
from benchmarks.methods.costs import count_work
from ctsim.phantoms import make_phantom
from denoisers import Budget, Context, open_method
from denoisers.interface import window_psnr
from denoisers.methods.networks.layers import dct_matrix
from denoisers.methods.networks.ncs_unet import analyse, synthesise

CONTEXT = Context(spacing_mm=(3, 1, 1))
# Parameters in use and billions of multiply-accumulates at full width, then a small width.
NETWORKS = {
    "redcnn": (463_633, 114.9, 8),
    "edcnn": (80_961, 21.2, 8),
    "ctformer": (1_382_413, 338.8, 8),
    "qae": (223_779, 58, 8),
    "cncl": (43_825_029 + 2_764_736, 290.4, 4),
    "ed-ducnn": (1_528_857, 393.7, 4),
    "ncs-unet": (12_421_976, 236.5, 3),
    "dfcnn": (20_562_581, 89.0, 4),
}
SMALL = {name: width for name, (*_, width) in NETWORKS.items()} | {"noise-aware": 8}
SHORT = {"patch": 32, "batch_pixels": 4096}


def gain(method, example):
    return np.mean(
        [
            window_psnr(method.denoise(low, CONTEXT), truth, example.window) - window_psnr(low, truth, example.window)
            for low, truth in example.pairs()
        ]
    )


@pytest.mark.parametrize("name", NETWORKS)
def test_full_width_has_the_published_size_and_work(name):
    with torch.device("meta"):
        method = open_method(name)
    assert method.info().parameter_count == NETWORKS[name][0]
    assert count_work(method.target.network).gmac == pytest.approx(NETWORKS[name][1], rel=0.02)


@pytest.mark.parametrize("name", SMALL)
def test_any_size_goes_through_and_training_starts_near_the_input(name):
    method = open_method(name, {"width": SMALL[name]})
    limit_hu = 100 if name == "ctformer" else 5  # it has no zeroed layer
    for shape in ((1, 1), (5, 200), (97, 131)):
        image = np.random.default_rng(0).normal(40, 1, shape).astype(np.float32)
        assert np.abs(method.denoise(image, CONTEXT) - image).max() < limit_hu


@pytest.mark.parametrize("name", SMALL)
@pytest.mark.slow
def test_each_learns_and_its_stored_weights_give_the_same_image(name, examples, tmp_path, device):
    method = open_method(name, {"width": SMALL[name]})
    pixels = 1_000_000 if name in ("dfcnn", "ctformer") else 300_000
    method.fit(examples[:1], examples[1:2], Budget(pixels=pixels, recipe=SHORT, device=device))
    assert gain(method, examples[2]) > 0.3
    method.save(tmp_path)
    again, image = open_method(name, {"width": SMALL[name]}), examples[2].low_dose[0, 0]
    again.load(tmp_path)
    np.testing.assert_allclose(
        again.denoise(image, Context(spacing_mm=(3, 1, 1), device=device)), method.denoise(image, CONTEXT), atol=0.05
    )
    plain = 200 * again.target.network.eval()(torch.from_numpy(image / 200)[None, None])[0, 0].detach().numpy()
    np.testing.assert_allclose(plain, method.denoise(image, CONTEXT), atol=0.05)  # folding batch norms changed nothing


def test_the_pyramid_reconstructs_perfectly_and_has_the_toolbox_taps():
    x = torch.randn(2, 3, 24, 40, dtype=torch.float64)
    assert (synthesise(*analyse(x)) - x).abs().max() < 1e-12
    impulse = torch.zeros(1, 1, 41, 41, dtype=torch.float64)
    impulse[..., 20, 20] = 1
    taps = [*analyse(impulse), synthesise(impulse, 0 * impulse), synthesise(0 * impulse, impulse)]
    np.testing.assert_allclose(
        [one[0, 0, 20, 20] for one in taps], [0.3177420191, 0.8218967760, 0.3135872621, 0.8177420191], atol=1e-9
    )


def test_the_dct_is_scipys():
    np.testing.assert_allclose(
        dct_matrix(13, torch.zeros(1)), scipy.fft.dct(np.eye(13), axis=0, norm="ortho"), atol=1e-6
    )


def test_dfcnns_loss_is_the_sum_of_its_terms():
    x = torch.randn(1, 1, 128, 128)
    losses = [
        open_method("dfcnn", {"width": 4, **ablation}).target.network.loss(x, x + 0.1).item()
        for ablation in ({}, {"compound_loss": False}, {"dct": False})
    ]
    # A constant error of 0.1 gives 0.1 for each L1 and Charbonnier term, and has edges only at the border.
    np.testing.assert_allclose(losses, [0.4, 0.3, 0.3], atol=1e-3)


def test_tiled_inference_leaves_no_seams(examples):
    method = open_method("ctformer", {"width": 8})
    method.fit(examples[:1], examples[1:2], Budget(pixels=300_000, recipe=SHORT))
    image = np.random.default_rng(0).normal(40, 30, (256, 256)).astype(np.float32)
    steps = np.abs(np.diff(method.denoise(image, CONTEXT) - image, axis=1)).mean(axis=0)
    assert steps[31::32].mean() < 1.15 * steps[1::2].mean()


@pytest.mark.slow
def test_noise_aware_scales_with_the_noise_and_spares_a_clean_image(examples):
    method = open_method("noise-aware", {"width": 16})
    method.fit(examples[:1], examples[1:2], Budget(pixels=4_000_000))
    low, clean = next(examples[2].pairs())
    fine = ctsim.simulate(make_phantom("abdomen", 9, size=512).scan, 1).reference.hu[0, 128:384, 128:384]
    assert np.abs(method.denoise(fine, CONTEXT) - fine).mean() < 3
    for factor in (0.4, 1, 3):
        noisy = clean + factor * (low - clean)
        assert np.std(method.denoise(noisy, CONTEXT) - clean) < 0.9 * np.std(noisy - clean)


def test_ctformers_first_norm_tells_a_quiet_patch_from_a_noisy_one():
    network = open_method("ctformer", {"width": 8}).network
    norm = next(layer for layer in network.first.modules() if isinstance(layer, torch.nn.LayerNorm))
    spreads = []
    norm.register_forward_hook(lambda layer, given, made: spreads.append(float(made.detach().std())))
    noise = torch.randn(1, 1, 64, 64, generator=torch.Generator().manual_seed(0))
    for noise_hu in (5, 40):
        network(noise * noise_hu / 200)
    epsilon_hu = 4096 * 1e-5**0.5  # on its authors' scale
    assert spreads == pytest.approx([sd / np.hypot(sd, epsilon_hu) for sd in (5, 40)], rel=0.05)


def test_cncl_in_paper_mode_gets_hu_less_their_mean_over_their_variance():
    network = open_method("cncl", {"width": 2, "paper": True}).network
    seen = []
    network.content.register_forward_pre_hook(lambda layer, given: seen.append(given[0].detach()))
    hu = 300 * torch.randn(1, 1, 64, 64, generator=torch.Generator().manual_seed(0)).clamp(-3, 3)
    network.eval()(hu / 200)
    np.testing.assert_allclose(seen[0], (hu - hu.mean()) / hu.var(), atol=1e-5)
