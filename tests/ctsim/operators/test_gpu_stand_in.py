"""The GPU path without a GPU: tensors that refuse to act as arrays, and the CPU back end in place of ASTRA's two calls.

This checks our filter, noise and transfers. Only the tests marked ``gpu`` check ASTRA and CUDA.
"""

from dataclasses import replace

import numpy as np
import pytest
import torch

from ctsim import ConeBeam, Scanner
from ctsim.operators import backends, cpu
from ctsim.operators.filters import Kernel, RampFilter
from ctsim.operators.interface import fdk_operator, operator
from ctsim.phantoms import make_phantom
from ctsim.simulation import simulate_doses
from tests.ctsim.operators.test_operators import BEAM, lumpy, relative_rms

astra = pytest.importorskip("astra")


class OnDevice(torch.Tensor):
    is_cuda = True

    def numpy(self):
        raise TypeError("a tensor on the device was used as an array")

    def cpu(self):
        downloads.append(tuple(self.shape))
        return plain(self).clone()


downloads = []


def plain(tensor):
    return tensor.as_subclass(torch.Tensor)


def on_the_cpu(operation, source, target, geometry, shape, spacing_mm, centre_mm, planar):
    assert source.is_contiguous(), "ASTRA takes nothing else"
    assert source.dtype == torch.float32, "ASTRA takes nothing else"
    given = plain(source).numpy()
    if operation is astra.projector3d.direct_FP:
        result = cpu.project(given, spacing_mm, geometry, planar)
    else:
        length = 2 * given.shape[-1]
        weight = np.prod(spacing_mm) / np.prod(geometry.detector_pixel_mm) * geometry.magnification**2
        unfiltered = RampFilter(np.float32(weight), None, np.ones(length // 2 + 1, np.float32), length)
        result = cpu.reconstruct(given, unfiltered, geometry, shape, spacing_mm, centre_mm, planar)
    target.copy_(torch.from_numpy(result))


@pytest.mark.parametrize("slices", [1, 5])
def test_only_images_leave_the_device_and_they_are_the_cpus(monkeypatch, slices):
    from ctsim.operators import gpu

    monkeypatch.setattr(backends, "_why_no_gpu", lambda: None)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    monkeypatch.setattr(gpu, "_apply", on_the_cpu)
    monkeypatch.setattr(
        gpu, "to_device", lambda array: array if torch.is_tensor(array) else torch.tensor(array).as_subclass(OnDevice)
    )
    scan = make_phantom("abdomen", 2, size=128, slices=slices).scan
    downloads.clear()
    clean, (low,) = simulate_doses(scan, [0.05], scanner=Scanner(views=180), device="cpu")
    gpu_clean, (gpu_low,) = simulate_doses(scan, [0.05], scanner=Scanner(views=180), device="cuda")
    assert [shape for shape in downloads if len(shape) > 1] == [scan.hu.shape] * 2
    np.testing.assert_allclose(gpu_clean.hu, clean.hu, atol=0.05)
    assert np.std(gpu_low.hu - low.hu) < 0.01 * np.std(low.hu - clean.hu)


@pytest.mark.parametrize("planar", [False, True])
def test_its_transposes_are_near_the_cpus(monkeypatch, planar):
    from ctsim.operators import gpu

    monkeypatch.setattr(backends, "_why_no_gpu", lambda: None)
    monkeypatch.setattr(gpu, "_apply", on_the_cpu)
    monkeypatch.setattr(gpu, "to_device", torch.as_tensor)
    mu = lumpy((30, 61, 70))
    scene = (replace(BEAM, detector_offset_mm=(3.1, -8)), mu.shape, (1.3, 1.1, 0.9))
    exact, ours = (operator(*scene, planar=planar, device=one) for one in ("cpu", "cuda"))
    sinogram = exact(mu)
    assert relative_rms(ours.T(sinogram), exact.T(sinogram)) < 0.04  # the exact one has the rays' own ripple
    assert np.vdot(mu, ours.T(sinogram)) == pytest.approx(np.vdot(sinogram, sinogram), rel=0.002)
    exact, ours = (fdk_operator(*scene, Kernel("hann"), planar=planar, device=one) for one in ("cpu", "cuda"))
    assert relative_rms(ours.T(mu), exact.T(mu)) < 0.1


def test_astra_is_given_the_grid_and_the_cone_in_its_own_terms():
    from ctsim.operators import gpu

    grid = gpu._astra_grid((2, 4, 10), (3, 2, 1), centre_mm=(1, -2))
    assert (grid["GridSliceCount"], grid["GridRowCount"], grid["GridColCount"]) == (2, 4, 10)
    assert grid["option"] == {
        "WindowMinX": -7, "WindowMaxX": 3, "WindowMinY": -3, "WindowMaxY": 5, "WindowMinZ": -3, "WindowMaxZ": 3
    }  # fmt: skip
    beam = ConeBeam(
        source_origin_mm=300, source_detector_mm=500, views=4, detector_shape=(6, 9), detector_pixel_mm=(2, 1)
    )
    cone = gpu._astra_cone(beam)
    assert (cone["DetectorRowCount"], cone["DetectorColCount"]) == (6, 9)
    assert (cone["DetectorSpacingY"], cone["DetectorSpacingX"]) == (2, 1)
    assert (cone["DistanceOriginSource"], cone["DistanceOriginDetector"]) == (300, 200)
    moved = gpu._astra_cone(replace(beam, detector_offset_mm=(5, -7)))
    np.testing.assert_allclose(moved["Vectors"][0, :6], (0, -300, 0, -7, 200, 5))
