"""Methods that start from the projections, and the reference that is fair to them."""

import numpy as np
import pytest
import torch

import benchmarks
from benchmarks.data.cases import REFERENCE, read_cases
from benchmarks.data.subjects import TEST, Material
from ctsim import InputError, Scanner
from ctsim.phantoms import make_phantom
from ctsim.projections import Projections, acquire
from denoisers import Context, Method
from tests.benchmarks.runs import config_of, fingerprint_of, runner_on
from tests.conftest import ROOT
from tests.test_docs import blocks


def extending(tiny, tmp_path, text):
    (tmp_path / "mine.toml").write_text(f"extends = '{tiny}'\n{text}")
    return tmp_path / "mine.toml"


def gains(method, **options):
    means = benchmarks.evaluate(method, 0.1, name="mine", **options).groupby("method").psnr.mean()
    return means - means.ldct


@pytest.mark.slow
def test_a_method_gets_an_operator_that_explains_its_data(tiny, cache):
    residuals = []

    def consistent(hu, context):
        scan = context.projections
        mu = scan.whole()
        residuals.append(np.linalg.norm(scan.operator()(mu) - scan.sinogram) / np.linalg.norm(scan.sinogram))
        return scan.crop(mu)[context.slice]

    consistent.needs = ["sinogram"]
    assert gains(consistent, protocol=tiny, cache=cache).mine == pytest.approx(0, abs=0.01)
    assert np.median(residuals) < 0.02  # with the noise, on 3 mm pixels


@pytest.mark.slow
def test_the_primal_dual_example_learns(tiny, tmp_path, cache):
    protocol = extending(tiny, tmp_path, "studies = ['images']\ntraining.pixels = 1_200_000")
    assert gains(f"{ROOT}/examples/primal_dual.py:PrimalDual", protocol=protocol, cache=cache).mine > 0.5


@pytest.mark.slow
def test_a_module_is_trained_on_whole_rotations_within_the_budget(tiny, cache):
    seen = []

    class Shift(torch.nn.Module):
        needs = ("sinogram",)

        def __init__(self):
            super().__init__()
            self.offset = torch.nn.Parameter(torch.tensor(0.0))

        def forward(self, x, scan):
            np.testing.assert_allclose(200 * x[:, 0], scan.reconstruct(), atol=0.1)
            return x + self.offset

        def loss(self, x, target, scan):
            seen.append(x.numel())
            return (self(x, scan) - target).square().mean()

    scores = benchmarks.evaluate(Shift, 0.1, protocol=tiny, cache=cache).query("method == 'Shift'")
    assert set(scores.saw) == {"image + sinogram"}
    assert sum(seen) == pytest.approx(400_000, rel=0.2)


def test_a_module_cannot_need_both_neighbours_and_the_sinogram():
    network = torch.nn.Conv2d(3, 1, 1)
    network.needs = ("neighbours", "sinogram")
    with pytest.raises(InputError, match="'neighbours' or 'sinogram'"):
        Method(network)


def test_the_object_as_the_reference_is_the_phantom_and_is_never_ranked_with_the_other(tiny, tmp_path, cache):
    config = config_of(protocol=tiny, reference="object")
    with runner_on(cache) as runner:
        cohort = config.conditions(runner)[0].test
        subject = cohort.having(TEST, Material.STILL)[0]
        job = config.job_factory().prepared(cohort, subject, 0.1)
        runner.run([job])
        (case,) = read_cases(runner.folder(job))
    recipe = subject.phantom
    painted = make_phantom(recipe.anatomy, recipe.seed, size=192, slices=3, thickness_mm=3).scan.hu
    averaged = painted.repeat(2, 1).repeat(2, 2).reshape(3, 128, 3, 128, 3).mean(axis=(2, 4))
    crops = np.lib.stride_tricks.sliding_window_view(averaged[1], (64, 64))
    assert np.abs(crops - case.array(REFERENCE)[0, 1]).max(axis=(2, 3)).min() < 0.01
    assert fingerprint_of(extending(tiny, tmp_path, "data.reference = 'object'")) != fingerprint_of(tiny)


@pytest.mark.parametrize(("options", "message"), [({"data": ROOT}, "only phantoms"), ({"study": "perfusion"}, "truth")])
def test_that_reference_is_refused_where_it_is_not_known(options, message):
    with pytest.raises(InputError, match=message):
        config_of(reference="object", **options)


@pytest.mark.parametrize("crop", [None, (slice(20, 90), slice(50, 170))])
def test_the_manuals_data_consistency_leaves_under_one_per_cent(crop):
    manual = {}
    exec(blocks(ROOT / "docs/reconstruction.md", "python")[1], manual)
    body = make_phantom("chest", 3, size=288, slices=8).scan
    scan = acquire(body.hu, body.spacing_mm, Scanner(views=180), slice(2, 6), grid=(192, 192))
    scan = scan.cropped(*crop) if crop else scan
    found = []

    class Watched(Projections):
        def crop(self, mu):
            found.append(mu)
            return super().crop(mu)

    hu = scan.reconstruct()[1]
    image = manual["landweber"](hu, Context(spacing_mm=scan.spacing_mm, projections=Watched(**vars(scan)), slice=1))
    before, after = (np.linalg.norm(scan.operator()(mu) - scan.sinogram) for mu in (scan.whole(), *found))
    assert after < min(before, 0.01 * np.linalg.norm(scan.sinogram))
    assert np.abs(image - hu).mean() < 10
