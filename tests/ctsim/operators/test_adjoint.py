from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import ctsim
from ctsim import ConeBeam, InputError, Kernel
from ctsim.operators.interface import fdk_operator
from ctsim.operators.quarter_turns import has_quarter_turns, quarter_turn_operator
from tests.ctsim.operators.test_operators import BEAM, ball, chords, lumpy, relative_rms, slow_projection

SMALL = ConeBeam(
    source_origin_mm=100,
    source_detector_mm=180,
    views=9,
    detector_shape=(4, 12),
    detector_pixel_mm=(3, 2),
    detector_offset_mm=(1.1, -2.7),
)


def dot(first, second):
    return np.vdot(np.asarray(first, float), np.asarray(second, float))


@st.composite
def scenes(draw):
    """Beams up to 130° wide, with rays from a tenth of a voxel to ten voxels apart."""
    detector = (draw(st.integers(1, 70)), draw(st.integers(1, 300)))
    pixel = (draw(st.floats(0.5, 5)), draw(st.floats(0.25, 6)))
    shares = draw(st.just((0, 0)) | st.tuples(st.floats(-0.45, 0.45), st.floats(-0.45, 0.45)))
    beam = ConeBeam(
        source_origin_mm=draw(st.floats(115, 400)),
        source_detector_mm=400,
        views=draw(st.integers(1, 19)),
        start_deg=draw(st.sampled_from([0, 45, 7.3])),
        detector_shape=detector,
        detector_pixel_mm=pixel,
        detector_offset_mm=tuple(np.multiply(shares, pixel) * detector),
    )
    shape = draw(st.tuples(st.integers(1, 37), st.integers(1, 59), st.integers(1, 59)))
    spacing = draw(st.tuples(st.floats(0.2, 9), st.floats(0.5, 2.5), st.floats(0.5, 2.5)))
    return beam, shape, spacing


def assert_is_transposed(operator):
    """With y = A·x nothing cancels, so a wrong weight cannot hide as it can between unrelated vectors."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=operator.input_shape).astype(np.float32)
    forward = operator(x)
    for y in (forward, rng.normal(size=operator.output_shape)):
        limit = 1e-5 * np.linalg.norm(forward) * np.linalg.norm(y)
        assert abs(dot(forward, y) - dot(x, operator.T(y))) <= limit


@settings(max_examples=100)
@given(scenes(), st.booleans())
def test_the_adjoint_is_the_transpose(scene, planar):
    assert_is_transposed(ctsim.operator(*scene, planar=planar, device="cpu"))


@settings(max_examples=50)
@given(scenes(), st.booleans())
def test_so_is_that_of_fdk(scene, planar):
    assert_is_transposed(fdk_operator(*scene, Kernel("hann"), centre_mm=(2, -3), planar=planar, device="cpu"))


def test_every_entry_of_the_adjoint_is_that_of_a_plain_loops_matrix():
    shape, spacing = (3, 4, 5), np.array([2.5, 2, 2.2])
    matrix = np.array(
        [slow_projection(one.reshape(shape), spacing, replace(SMALL, views=3)).ravel() for one in np.eye(60)]
    )
    A = ctsim.operator(replace(SMALL, views=3), shape, spacing, device="cpu")
    ours = A.T(np.eye(matrix.shape[1]).reshape(-1, *A.output_shape)).reshape(-1, 60)
    np.testing.assert_allclose(ours.T, matrix, atol=1e-4)


def test_a_sinogram_longer_than_one_chunk_or_batch(monkeypatch):
    monkeypatch.setattr("ctsim.operators.cpu.backward.BATCH_BYTES", 1)
    beam = replace(BEAM, views=21, detector_shape=(5, 700), detector_pixel_mm=(2, 0.7))
    assert_is_transposed(ctsim.operator(beam, (3, 20, 600), (1, 0.5, 0.5), device="cpu"))
    assert_is_transposed(fdk_operator(beam, (3, 20, 600), (1, 0.5, 0.5), Kernel(), device="cpu"))


def test_an_offset_detector_and_listed_angles_see_a_ball_as_geometry_says(device):
    beam = replace(BEAM, views=0, angles_deg=[200, 3, -47.5, 91], detector_offset_mm=(7.3, -21.4))
    sinogram = ctsim.project(ball((110, 140, 140), (0.5,) * 3, (3, -7, 9), 22), (0.5,) * 3, beam, device=device)
    centred = replace(beam, detector_offset_mm=(0, 0))
    assert (beam.rows_mm[0] - centred.rows_mm[0], beam.columns_mm[0] - centred.columns_mm[0]) == pytest.approx(
        (7.3, -21.4)
    )
    assert relative_rms(sinogram, chords(beam, (3, -7, 9), 22)) < 0.01


@pytest.mark.parametrize("planar", [False, True])
def test_gradients_equal_finite_differences(planar):
    A = ctsim.operator(SMALL, (4, 5, 6), (2, 2, 2), planar=planar, device="cpu")
    generator = torch.Generator().manual_seed(0)
    x, y = (
        torch.rand(shape, dtype=torch.float64, generator=generator).requires_grad_()
        for shape in (A.input_shape, A.output_shape)
    )

    def fdk(sinogram):
        return ctsim.fdk(sinogram, SMALL, (4, 5, 6), (2, 2, 2), "hann", planar=planar, device="cpu")

    options = {"eps": 0.5, "atol": 1e-6, "rtol": 1e-4, "fast_mode": True}  # they are linear, so a long step is exact
    assert torch.autograd.gradcheck(A, x, **options)
    assert torch.autograd.gradcheck(A.T, y, **options)
    assert torch.autograd.gradcheck(fdk, y, **options)
    assert torch.autograd.gradgradcheck(A, x, **options)


@pytest.mark.parametrize("planar", [False, True])
def test_a_batch_is_each_of_its_members_and_keeps_its_kind(planar, device):
    A = ctsim.operator(SMALL, (4, 5, 6), (2, 2, 2), planar=planar, device=device)
    batch = np.random.default_rng(0).random((2, 3, 4, 5, 6), np.float32)
    for operator, values in ((A, batch), (A.T, A(batch))):
        together = operator(values)
        assert isinstance(together, np.ndarray)
        np.testing.assert_allclose(together[1, 2], operator(values[1, 2]), rtol=1e-5)
        from_tensor = operator(torch.tensor(values, device=device, requires_grad=True))
        assert (from_tensor.requires_grad, from_tensor.device.type) == (True, device)
        np.testing.assert_allclose(from_tensor.detach().cpu(), together, rtol=1e-5)


def test_project_keeps_a_tensors_gradient():
    mu = torch.ones(4, 5, 6, requires_grad=True)
    ctsim.project(mu, (2, 2, 2), SMALL, device="cpu").sum().backward()
    np.testing.assert_allclose(
        mu.grad, ctsim.operator(SMALL, mu.shape, (2, 2, 2), device="cpu").T(np.ones(SMALL.sinogram_shape))
    )


def test_four_turns_of_one_image_give_its_whole_sinogram():
    beam = replace(BEAM, views=88, start_deg=1, detector_offset_mm=(0, 9))
    image = lumpy((9, 64, 64))[4:5]
    assert has_quarter_turns(beam, image.shape, (3, 1, 1))
    assert not has_quarter_turns(replace(beam, arc_deg=359), image.shape, (3, 1, 1))
    turned = quarter_turn_operator(beam, image.shape, (3, 1, 1), "cpu")
    assert relative_rms(turned(image), ctsim.project(image, (3, 1, 1), beam, planar=True, device="cpu")) < 1e-5
    assert_is_transposed(turned)


@pytest.mark.gpu
@pytest.mark.parametrize("planar", [False, True])
def test_astras_adjoint_is_near_the_exact_one(planar):
    beam = replace(BEAM, detector_offset_mm=(3.1, -8))
    mu = lumpy((30, 61, 70))
    scene = (beam, mu.shape, (1.3, 1.1, 0.9))
    exact, astra = (ctsim.operator(*scene, planar=planar, device=one) for one in ("cpu", "cuda"))
    sinogram = exact(mu)
    assert relative_rms(astra.T(sinogram), exact.T(sinogram)) < 0.04  # the exact one has the rays' own ripple
    assert np.vdot(mu, astra.T(sinogram)) == pytest.approx(np.vdot(sinogram, sinogram), rel=0.01)
    exact, astra = (fdk_operator(*scene, Kernel("hann"), planar=planar, device=one) for one in ("cpu", "cuda"))
    assert relative_rms(astra(exact.T(mu)), exact(exact.T(mu))) < 0.01
    assert relative_rms(astra.T(mu), exact.T(mu)) < 0.1


def test_values_of_the_wrong_shape_are_named():
    A = ctsim.operator(SMALL, (4, 5, 6), (2, 2, 2))
    with pytest.raises(InputError, match=r"rows, views, columns\) is shaped \(4, 5, 6\), but should be \(4, 9, 12\)"):
        A.T(np.ones((4, 5, 6)))
    with pytest.raises(InputError, match="NaN"):
        A(torch.full((4, 5, 6), torch.nan))
