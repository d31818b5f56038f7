import importlib.util
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.ndimage
from hypothesis import given
from hypothesis import strategies as st

import ctsim
from ctsim import ConeBeam, InputError
from ctsim.geometry import centres
from ctsim.operators.backends import resolve_device
from ctsim.operators.filters import Kernel, ramp_filter
from ctsim.support import threads
from ctsim.tomosipo import to_tomosipo
from tests import rtk_peer

BEAM = ConeBeam(
    source_origin_mm=300, source_detector_mm=500, views=90, detector_shape=(48, 100), detector_pixel_mm=(1.9, 1.7)
)
WATER = 0.02


def relative_rms(ours, theirs):
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


def ball(shape, spacing, centre, radius):
    z, y, x = np.ix_(*map(centres, shape, spacing))
    distance = np.sqrt((z - centre[0]) ** 2 + (y - centre[1]) ** 2 + (x - centre[2]) ** 2)
    return np.clip(0.5 + (radius - distance) / np.mean(spacing), 0, 1).astype(np.float32)


def chords(beam, centre, radius, cylinder=False):
    """Path lengths through a ball, or an upright cylinder, from the geometry's definition."""
    sin, cos = np.sin(beam.angles_rad)[None, :, None], np.cos(beam.angles_rad)[None, :, None]
    u = beam.columns_mm[None, None]
    v = beam.rows_mm[:, None, None]
    source = np.stack(np.broadcast_arrays(0 * v, -beam.source_origin_mm * cos + 0 * u, beam.source_origin_mm * sin))
    ray = np.stack(
        np.broadcast_arrays(v, beam.source_detector_mm * cos + u * sin, -beam.source_detector_mm * sin + u * cos)
    )
    ray = ray / np.linalg.norm(ray, axis=0)
    to_centre = np.reshape(centre, (3, 1, 1, 1)) - source
    flat = np.linalg.norm(ray[1:], axis=0) if cylinder else 1
    axes = slice(1, 3) if cylinder else slice(3)
    missed = (to_centre[axes] ** 2).sum(0) - ((to_centre[axes] * ray[axes]).sum(0) / flat) ** 2
    return 2 * np.sqrt(np.maximum(radius**2 - missed, 0)) / flat


def lumpy(shape):
    mu = np.zeros(shape, np.float32)
    mu[3:-4, 6:-12, 14:-5] = np.random.default_rng(0).random((shape[0] - 7, shape[1] - 18, shape[2] - 19)) * 0.04
    return scipy.ndimage.gaussian_filter(mu, 1.2)


def slow_backprojection(filtered, beam, shape, spacing):
    z, y, x = np.meshgrid(*map(centres, shape, spacing), indexing="ij")
    total = np.zeros(shape)
    for view, angle in enumerate(beam.angles_rad):
        zoom = beam.source_origin_mm / (beam.source_origin_mm - x * np.sin(angle) + y * np.cos(angle))
        places = np.array([z, x * np.cos(angle) + y * np.sin(angle)]) * zoom * beam.magnification
        index = [
            place / size + (count - 1) / 2
            for place, size, count in zip(places, beam.detector_pixel_mm, beam.detector_shape, strict=True)
        ]
        total += zoom**2 * scipy.ndimage.map_coordinates(filtered[:, view], index, order=1, mode="grid-constant")
    return total


def slow_projection(mu, spacing, beam):
    result = np.zeros(beam.sinogram_shape)
    for view, angle in enumerate(beam.angles_rad):
        sin, cos = np.sin(angle), np.cos(angle)
        source = np.array([0, -cos, sin]) * beam.source_origin_mm / spacing + (np.array(mu.shape) - 1) / 2
        for row, column in np.ndindex(beam.detector_shape):
            u = beam.columns_mm[column]
            far = beam.source_detector_mm
            ray = np.array([beam.rows_mm[row], far * cos + u * sin, -far * sin + u * cos])
            run = ray / spacing
            axis = 2 if abs(run[2]) > abs(run[1]) else 1
            points = source[:, None] + run[:, None] * (np.arange(mu.shape[axis]) - source[axis]) / run[axis]
            result[row, view, column] = (
                scipy.ndimage.map_coordinates(mu, points, order=1, mode="grid-constant").sum()
                * np.linalg.norm(ray)
                / abs(run[axis])
            )
    return result


@pytest.mark.parametrize(
    ("shape", "spacing"), [((110, 140, 140), (0.5, 0.5, 0.5)), ((111, 181, 219), (0.48, 0.4, 0.32))]
)
def test_line_integrals_of_an_off_centre_ball(device, shape, spacing):
    centre = (3.0, -7.0, 9.0)
    radius = 22.0
    sinogram = ctsim.project(ball(shape, spacing, centre, radius), spacing, BEAM, device=device)
    assert relative_rms(sinogram, chords(BEAM, centre, radius)) < 0.01


@pytest.mark.parametrize(
    ("changes", "shape", "spacing", "kernel"),
    [
        ({}, (5, 64, 64), (1, 1, 1), "ramp"),
        ({"views": 181}, (1, 51, 77), (3, 1.3, 0.8), "hann"),
        ({"source_detector_mm": 1200, "detector_pixel_mm": (5, 3.7)}, (19, 33, 33), (0.4, 2, 2), "shepp-logan"),
        ({"source_detector_mm": 300, "detector_pixel_mm": (0.3, 1)}, (3, 90, 90), (2.5, 0.7, 0.7), "cosine"),
        ({"arc_deg": 205, "views": 200, "start_deg": 30}, (3, 64, 64), (1, 1, 1), "ramp"),
        ({"arc_deg": -260, "views": 200}, (3, 64, 64), (1, 1, 1), "hann"),
    ],
)
def test_fdk_gives_water_zero_hu(device, changes, shape, spacing, kernel):
    beam = replace(BEAM, **changes)
    # Each reading is the mean over its pixel, as a detector's is.
    fine = replace(
        beam, detector_shape=(48, 800), detector_pixel_mm=(beam.detector_pixel_mm[0], beam.detector_pixel_mm[1] / 8)
    )
    sinogram = WATER * chords(fine, (0, 4, -6), 35, cylinder=True).reshape(48, -1, 100, 8).mean(-1)
    hu = 1000 * (ctsim.fdk(sinogram, beam, shape, spacing, kernel, device=device) / WATER - 1)
    y = centres(shape[1], spacing[1])[:, None] - 4
    x = centres(shape[2], spacing[2]) + 6
    for place in ((0, 0), (15, 0), (-15, 0), (0, 15), (0, -15)):
        assert abs(hu[:, np.hypot(y - place[0], x - place[1]) < 8].mean()) < 3


@pytest.mark.skipif(not importlib.util.find_spec("itk"), reason="needs itk-rtk")
@pytest.mark.slow
def test_an_asymmetric_object_agrees_with_rtk():
    shape = (30, 61, 70)
    spacing = (1.3, 1.1, 0.9)
    mu = lumpy(shape)
    sinogram = ctsim.project(mu, spacing, BEAM, device="cpu")
    assert relative_rms(sinogram, rtk_peer.projector(mu, spacing, BEAM)()) < 0.005
    ours = ctsim.fdk(sinogram, BEAM, shape, spacing, device="cpu")
    assert relative_rms(ours, rtk_peer.reconstructor(sinogram, BEAM, shape, spacing)()) < 0.002


def test_the_central_plane_agrees_with_astra_in_two_dimensions(device):
    astra = pytest.importorskip("astra")
    image = lumpy((9, 64, 64))[4]
    fan = astra.create_proj_geom("fanflat", 1.7, 100, BEAM.angles_rad, 300, 200)
    projector = astra.create_projector("line_fanflat", fan, astra.create_vol_geom(64, 64))
    theirs = astra.create_sino(np.ascontiguousarray(image[::-1]), projector)[1]
    assert relative_rms(ctsim.project(image[None], (1, 1, 1), BEAM, planar=True, device=device)[0], theirs) < 0.01
    one_row = replace(BEAM, detector_shape=(1, 100))
    assert relative_rms(ctsim.project(np.stack([image] * 3), (1, 1, 1), one_row, device=device)[0], theirs) < 0.01


@pytest.mark.gpu
@pytest.mark.parametrize("planar", [False, True])
def test_the_back_ends_agree(planar):
    shape = (30, 61, 70)
    spacing = (1.3, 1.1, 0.9)
    cpu, cuda = (ctsim.project(lumpy(shape), spacing, BEAM, planar=planar, device=one) for one in ("cpu", "cuda"))
    assert relative_rms(cuda, cpu) < 0.005
    options = {"kernel": "hann", "planar": planar, "centre_mm": (3, -5)}
    on_gpu = ctsim.fdk(cpu, BEAM, shape, spacing, **options, device="cuda")
    on_cpu = ctsim.fdk(cpu, BEAM, shape, spacing, **options, device="cpu")
    assert relative_rms(on_gpu, on_cpu) < 0.005


@pytest.mark.gpu
def test_tensors_stay_on_the_gpu_and_are_not_changed():
    import torch

    mu = torch.tensor(lumpy((30, 61, 70)), device="cuda", dtype=torch.float64, requires_grad=True)
    sinogram = ctsim.project(mu, (1, 1, 1), BEAM)
    before = sinogram.clone()
    image = ctsim.fdk(sinogram, BEAM, mu.shape, (1, 1, 1))
    assert image.is_cuda
    assert torch.equal(sinogram, before)
    assert np.array_equal(image.detach().cpu(), ctsim.fdk(before.detach().cpu().numpy(), BEAM, mu.shape, (1, 1, 1)))
    with pytest.raises(InputError, match="NaN"):
        ctsim.project(mu * torch.nan, (1, 1, 1), BEAM)


@given(
    st.tuples(st.integers(1, 40), st.integers(1, 20), st.integers(1, 20)),
    st.floats(0.1, 9),
    st.integers(1, 37),
    st.integers(1, 45),
)
def test_backprojection_at_any_size_and_step_matches_a_plain_loop(shape, thickness, views, rows):
    beam = replace(BEAM, views=views, detector_shape=(rows, 23), detector_pixel_mm=(1.9, 4), start_deg=7)
    sinogram = np.random.default_rng(0).random(beam.sinogram_shape, np.float32)
    ramp = ramp_filter(beam, Kernel(), False)
    filtered = np.fft.irfft(np.fft.rfft(sinogram * ramp.cosine, ramp.length) * ramp.response)[..., :23]
    expected = slow_backprojection(filtered, beam, shape, (thickness, 4, 5))
    np.testing.assert_allclose(ctsim.fdk(sinogram, beam, shape, (thickness, 4, 5), device="cpu"), expected, atol=2e-4)


@given(
    st.tuples(st.integers(1, 40), st.integers(1, 40), st.integers(1, 40)),
    st.floats(0.15, 9),
    st.integers(1, 6),
    st.integers(1, 36),
)
def test_projection_at_any_size_and_step_matches_a_plain_loop(shape, thickness, views, rows):
    beam = replace(BEAM, views=views, detector_shape=(rows, 5), detector_pixel_mm=(1.9, 25), start_deg=7)
    mu = np.random.default_rng(0).random(shape, np.float32)
    spacing = (thickness, 2, 2.5)
    np.testing.assert_allclose(
        ctsim.project(mu, spacing, beam, device="cpu"), slow_projection(mu, np.array(spacing), beam), atol=5e-3
    )


def test_threads_do_not_change_a_bit():
    results = []
    before = threads.thread_count()
    for count in (1, 3):
        threads.set_thread_count(count)
        sinogram = ctsim.project(lumpy((20, 50, 50)), (1, 1, 1), BEAM, device="cpu")
        results.append(ctsim.fdk(sinogram, BEAM, (20, 50, 50), (1, 1, 1), device="cpu"))
    threads.set_thread_count(before)
    assert np.array_equal(*results)


def test_tomosipo_geometries_go_in_and_out(monkeypatch):
    def volume(shape, size):
        return SimpleNamespace(shape=shape, voxel_size=np.divide(size, shape), pos=np.zeros((1, 3)), extent=size)

    def cone(angles, shape, size, src_orig_dist, src_det_dist):
        return SimpleNamespace(
            angles=angles, det_shape=shape, det_size=size, src_orig_dist=src_orig_dist, src_det_dist=src_det_dist
        )

    if not importlib.util.find_spec("tomosipo"):  # it is not on PyPI, so a stand-in with its attributes serves
        monkeypatch.setitem(importlib.sys.modules, "tomosipo", SimpleNamespace(volume=volume, cone=cone))
    mu = lumpy((12, 30, 40))
    spacing = (2, 1, 1.5)
    grid, beam = to_tomosipo(BEAM, mu.shape, spacing)
    # A mistake made both ways would cancel below, so first the values that tomosipo must be given.
    np.testing.assert_allclose(grid.voxel_size, (2, 1, 1.5))
    np.testing.assert_allclose(beam.det_size, (91.2, 170))
    assert (beam.src_orig_dist, beam.src_det_dist) == (300, 500)
    np.testing.assert_allclose(beam.angles[[0, 45]], (0, np.pi))
    sinogram = ctsim.project(mu, grid, beam)
    np.testing.assert_allclose(sinogram, ctsim.project(mu, spacing, BEAM), atol=1e-5)
    np.testing.assert_allclose(ctsim.fdk(sinogram, beam, grid), ctsim.fdk(sinogram, BEAM, mu.shape, spacing), atol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ctsim.project(np.full((2, 2, 2), np.nan), (1, 1, 1), BEAM), "NaN"),
        (lambda: ctsim.project(np.ones((2, 500, 500)), (1, 1, 1), BEAM), "orbit"),
        (lambda: ctsim.fdk(np.ones((90, 48, 100)), BEAM, (2, 2, 2), (1, 1, 1)), "rows, views, columns"),
        (lambda: ctsim.fdk(np.ones(BEAM.sinogram_shape), BEAM, (2, 2, 2), (1, 1, 1), "han"), "Did you mean 'hann'"),
        (lambda: replace(BEAM, source_detector_mm=100), "source_origin_mm"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.skipif(resolve_device() == "cuda", reason="needs a machine without a GPU")
def test_an_absent_gpu_is_one_clear_error():
    with pytest.raises(InputError, match="no usable GPU"):
        ctsim.project(np.ones((2, 2, 2)), (1, 1, 1), BEAM, device="cuda")
