import subprocess
import sys

import numpy as np
import pytest
import tifffile

import ctsim
from ctsim.iterative.weights import weights_from_counts
from ctsim.noise import detector
from ctsim.phantoms import make_phantom
from tests.speed.test_simulation import SHAPES, scene


@pytest.mark.parametrize("air", ["no air", "air"])
@pytest.mark.parametrize("name", SHAPES)
def test_adjoint(against, name, air):
    """The projector skips air, which its adjoint cannot. The ratio is the projection's time over the adjoint's."""
    mu, spacing, beam = scene(name)
    mu += 1e-3 * (air == "no air")
    A = ctsim.operator(beam, mu.shape, spacing, device="cpu")
    sinogram = A(mu)
    back, _ = against(lambda: A.T(sinogram), lambda: lambda: A(mu), "our projection", 0.67, peer_rounds=3, rounds=3)
    assert np.sum(back * mu, dtype=float) == pytest.approx(np.sum(sinogram**2, dtype=float), rel=1e-5)


def test_pwls(against, tmp_path):
    """Both have their default settings and the same weights. The body is painted twice as finely as it is sought."""
    mbirjax = pytest.importorskip("mbirjax", reason="needs the extra `peers`")
    body = make_phantom("abdomen", 3, size=512, slices=16, thickness_mm=1.6).scan
    fine = ctsim.Scanner().to_mu(body.hu)
    fine[:, np.hypot(*np.indices((512, 512)) - 255.5) > 240] = 0  # mbirjax sees only the field's circle
    truth = fine.reshape(16, 256, 2, 256, 2).mean(axis=(2, 4))
    voxel_mm = 2 * body.spacing_mm[-1]
    beam = ctsim.ConeBeam(
        source_origin_mm=800,
        source_detector_mm=1600,
        views=360,
        detector_shape=(16, 256),
        detector_pixel_mm=(2 * voxel_mm, 2 * voxel_mm),
    )
    clean = ctsim.project(fine, (voxel_mm, *body.spacing_mm[1:]), beam, device="cpu")
    photons = np.float32(1e5)
    sinogram = detector.measure(clean, photons, 0, list(range(16)))
    weights = weights_from_counts(sinogram, photons, 0)

    def peer():
        model = mbirjax.ConeBeamModel((360, 16, 256), beam.angles_rad, 1600, 800)
        model.set_params(delta_det_channel=2 * voxel_mm, delta_det_row=2 * voxel_mm, verbose=0)
        model.auto_set_recon_geometry()
        by_view = sinogram.swapaxes(0, 1), weights.swapaxes(0, 1) / photons
        return lambda: np.asarray(model.recon(*by_view, logfile_path=str(tmp_path / "log"), print_logs=False)[0])

    def ours():
        return ctsim.pwls(sinogram, beam, truth.shape, (voxel_mm,) * 3, weights=weights, device="cpu")

    mu, theirs = against(ours, peer, "mbirjax", 20, rounds=3)
    inside = truth > 0.002
    inside[:3] = inside[-3:] = False  # which the cone does not cover
    our_hu, their_hu = (
        np.sqrt(np.mean((one - truth)[inside] ** 2)) / 1.92e-5 for one in (mu, theirs[::-1].transpose(2, 0, 1))
    )
    print(f"RMSE in the body: ours {our_hu:.1f} HU, mbirjax {their_hu:.1f} HU")
    assert our_hu <= their_hu < 100


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's record of the peak")
def test_memory_of_a_large_scan(tmp_path):
    """512³ from 720 views of 768², through the command. The goal is 3 GB."""
    across = (np.arange(768) - 383.5) * 0.5
    radius = np.hypot(across, across[:, None])
    miss = 600 * radius / np.hypot(1000, radius)
    counts = (40000 * np.exp(-0.04 * np.sqrt(np.maximum(95**2 - miss**2, 0)))).round().astype(np.uint16)
    tifffile.imwrite(tmp_path / "ball.tif", (counts for _ in range(720)), shape=(720, 768, 768), dtype=np.uint16)
    geometry = "source_origin_mm = 600\nsource_detector_mm = 1000\ndetector_pixel_mm = 0.5\nshape = [512, 512, 512]"
    (tmp_path / "scan.toml").write_text(geometry)
    program = "import sys; from ctsim.__main__ import main; main(sys.argv[1:]); print(open('/proc/self/status').read())"
    words = ["reconstruct", "ball.tif", "out.npy", "--geometry", "scan.toml", "--flat", "40000", "--device", "cpu"]
    done = subprocess.run(
        [sys.executable, "-c", program, *words], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    print(f"peak memory: {int(done.stdout.partition('VmHWM:')[2].split()[0]) * 1024 / 1e9:.2f} GB")
    assert np.load(tmp_path / "out.npy", "r")[256, 200:300, 200:300].mean() == pytest.approx(0.02, rel=0.005)
