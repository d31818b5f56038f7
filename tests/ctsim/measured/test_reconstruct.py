import re
from pathlib import Path

import h5py
import nibabel
import numpy as np
import pytest
import scipy.io
import scipy.ndimage
import tifffile
from PIL import Image

import ctsim
from ctsim import ConeBeam, InputError
from ctsim.__main__ import main
from ctsim.phantoms import make_phantom
from perfusion import make_stroke_phantom
from tests.ctsim.operators.test_operators import WATER, chords, relative_rms

BEAM = ConeBeam(
    source_origin_mm=300, source_detector_mm=500, views=120, detector_shape=(12, 96), detector_pixel_mm=(2, 2)
)
GEOMETRY = "source_origin_mm = 300\nsource_detector_mm = 500\ndetector_pixel_mm = 2\n"
FLAT = np.random.default_rng(0).uniform(30000, 50000, BEAM.detector_shape).round()
DARK = np.random.default_rng(1).uniform(90, 110, BEAM.detector_shape).round()


def line_integrals(beam=BEAM):
    """A cylinder with a dense ball off every axis, as (views, rows, columns)."""
    sinogram = WATER * (chords(beam, (0, 3, -4), 42, cylinder=True) + chords(beam, (3, -20, 14), 9))
    return sinogram.transpose(1, 0, 2).astype(np.float32)


def counts(beam=BEAM):
    return (DARK + (FLAT - DARK) * np.exp(-line_integrals(beam))).round().astype(np.uint16)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("ctsim.measured.readings.BATCH_VALUES", 50 * 12 * 96)  # so that every scan is streamed


def reconstruct(source, *options, geometry="views = 120", base=GEOMETRY):
    with open("scan.toml", "w", encoding="utf-8") as file:
        file.write(base + geometry)
    main(["reconstruct", str(source), "out.npy", "--geometry", "scan.toml", *options])
    return np.load("out.npy")


@pytest.fixture(scope="module")
def expected():
    mu = ctsim.fdk(line_integrals().transpose(1, 0, 2), BEAM, (12, 94, 94), (1.2, 1.2, 1.2))
    is_in_the_field = 1.2 * np.hypot(*np.indices((94, 94)) - 46.5) <= 300 * np.sin(np.arctan(96 / 500))
    return mu * is_in_the_field


def as_folder(values, name="views", skip=None):

    Path(name).mkdir()
    for number, picture in enumerate(values):
        if number != skip:
            tifffile.imwrite(f"{name}/View {number + 1}.TIF", picture, compression="lzw")  # 10 sorts before 2 as text
    Path(name, "Thumbs.db").touch()
    Path(name, "._View 1.TIF").touch()
    return name


def as_tiff(values, name="views", **options):
    tifffile.imwrite(f"{name}.tif", values, **options)
    return f"{name}.tif"


def as_npy(values, name="views"):
    np.save(name, values)
    return f"{name}.npy"


def as_mat(values, name="views"):
    scipy.io.savemat(f"{name}.mat", {"scan": {"images": values, "angles": np.arange(120.0), "by": "me"}})
    return f"{name}.mat"


def as_hdf5_mat(values, name="views"):
    with h5py.File(f"{name}.mat", "w", userblock_size=512) as file:
        file["scan/images"] = values.T
        file["scan/angles"] = np.arange(120.0)[None]
    return f"{name}.mat"


def as_npz(values, name="views"):
    np.savez(name, sinogram=values, pixel_mm=(2, 2))
    return f"{name}.npz"


def as_imagej(values, name="views"):
    return as_tiff(values, name, imagej=True, truncate=True, byteorder=">")


@pytest.mark.parametrize(
    ("save", "order"),
    [
        (as_folder, (0, 1, 2)),
        (as_tiff, (0, 1, 2)),
        (as_imagej, (0, 1, 2)),
        (as_npy, (1, 0, 2)),
        (as_npy, (1, 2, 0)),
        (as_npz, (1, 0, 2)),
        (as_mat, (2, 0, 1)),
        (as_hdf5_mat, (2, 1, 0)),
    ],
)
def test_counts_in_every_form_give_the_same_volume(save, order, expected, caplog):
    flats = np.stack([FLAT - 7, FLAT + 7] * 4).astype(np.uint16)
    options = [
        "--flat",
        save(flats.transpose(order), "flat"),
        "--dark",
        as_tiff(DARK, "dark") if order[0] < 2 else as_npy(DARK.T, "dark"),
    ]
    mu = reconstruct(save(counts().transpose(order)), *options, geometry="views = 120\ndetector_shape = [12, 96]")
    assert relative_rms(mu, expected) < 1e-3
    assert "warning" not in caplog.text


def test_the_command_writes_hu_and_a_picture(cli, tmp_path):
    (tmp_path / "scan.toml").write_text(f"{GEOMETRY}water_per_mm = {WATER}\nspacing_mm = 2", encoding="utf-8-sig")
    done = cli("ctsim", "reconstruct", as_tiff(line_integrals()), "out.nii.gz", "--geometry", "scan.toml", cwd=tmp_path)
    scan = ctsim.load("out.nii.gz")
    assert scan.spacing_mm == (2, 2, 2)
    ball = np.array(scipy.ndimage.center_of_mass(scan.hu[3] > 500))
    np.testing.assert_allclose((ball - (np.array(scan.hu.shape[1:]) - 1) / 2) * 2, (-20, 14), atol=0.6)
    assert abs(scan.hu[3, 26:36, 20:30].mean()) < 5
    assert np.std(Image.open("out-preview.png")) > 20
    assert "HU" in done.stderr


def test_dead_pixels_flipped_rows_and_a_file_of_angles(expected, caplog, tmp_path):
    order = np.random.default_rng(0).permutation(120)
    (tmp_path / "angles.txt").write_bytes("\r\n".join(map(str, order * 3)).encode() + b"\r\n\r\n")
    readings, flat = counts()[order], FLAT.copy()
    readings[:, 5, 40] = flat[5, 40] = 0
    options = ["--flat", as_npy(flat[::-1], "flat"), "--dark", as_npy(DARK[::-1], "dark")]
    mu = reconstruct(as_npy(readings[:, ::-1]), *options, geometry='angles_deg = "angles.txt"\nflip_rows = true')
    assert relative_rms(mu, expected) < 0.01
    assert "1 pixel(s) are dead" in caplog.text


@pytest.mark.parametrize(("offset_mm", "tolerance", "is_truncated"), [(50, 0.005, False), (0, 0.02, True)])
def test_a_half_fan_and_a_truncated_scan_give_water(offset_mm, tolerance, is_truncated, caplog):
    across = (np.arange(64) - 31.5) * 2 + offset_mm
    miss = 600 * np.sin(np.arctan(across / 1000))
    sinogram = np.tile(2 * WATER * np.sqrt(np.maximum(50**2 - miss**2, 0)), (1, 360, 1))
    geometry = GEOMETRY.replace("300", "600").replace("500", "1000") + f"detector_offset_mm = [0, {offset_mm}]\n"
    mu = reconstruct(as_npz(sinogram), base=geometry, geometry="views = 360\nshape = [1, 16, 16]\nspacing_mm = 2")
    assert mu.mean() == pytest.approx(WATER, rel=tolerance)
    assert ("truncated" in caplog.text) == is_truncated


def found_offset_mm(caplog):
    return float(re.findall(r"detector_offset_mm = \[0, (\S+)\]", caplog.text)[-1])


@pytest.mark.parametrize(("offset_mm", "arc_deg"), [(6.6, 360), (-1.1, -360), (70, 360), (6.6, 230)])
def test_the_axis_is_found_in_noise(offset_mm, arc_deg, caplog):
    caplog.set_level("INFO")
    beam = ConeBeam(**vars(BEAM) | {"detector_offset_mm": (0, offset_mm), "arc_deg": arc_deg})
    noisy = line_integrals(beam) + np.random.default_rng(0).normal(0, 0.02, (120, 12, 96))
    reconstruct(as_npy(noisy), "--find-centre", geometry=f"views = 120\narc_deg = {arc_deg}")
    assert found_offset_mm(caplog) == pytest.approx(offset_mm, abs=0.4)
    assert "warning" not in caplog.text


@pytest.mark.parametrize(
    ("changes", "warning"), [({"detector_offset_mm": (0, 4)}, "--find-centre"), ({"arc_deg": -360}, "other way")]
)
def test_a_wrong_axis_or_sense_of_rotation_is_warned_of(changes, warning, caplog):
    reconstruct(as_npy(line_integrals(ConeBeam(**vars(BEAM) | changes))))
    assert warning in caplog.text


def test_pwls_of_noisy_counts_is_nearer_than_fdk(expected):
    noisy = as_npy(np.random.default_rng(0).poisson(1000 * np.exp(-line_integrals())))
    inside = expected[3:-3, 15:-15, 15:-15]  # the measured field
    fdk, pwls = (
        reconstruct(noisy, "--flat", "1000", "--method", method)[3:-3, 15:-15, 15:-15] for method in ("fdk", "pwls")
    )
    assert relative_rms(pwls, inside) < 0.5 * relative_rms(fdk, inside)


HELSINKI = (
    "source_origin_mm = 410.66\nsource_detector_mm = 553.74\ndetector_pixel_mm = 0.2\nviews = 721\nend_deg = 360\n"
)


@pytest.mark.parametrize("name", ["ta", "tb"])
def test_measured_sinograms_give_their_authors_images_and_an_offset_is_found(name, shared, caplog):
    caplog.set_level("INFO")
    source = shared / f"data/projections/htc2022_{name}_full.mat"
    grid = "shape = [1, 512, 512]\nspacing_mm = 0.148322"
    theirs = scipy.io.loadmat(source.with_stem(f"{source.stem}_recon_fbp"))["reconFullFbp"]
    assert relative_rms(reconstruct(source, base=HELSINKI, geometry=grid)[0, ::-1] * 0.148322, theirs) < 0.01

    reconstruct(source, "--find-centre", base=HELSINKI, geometry="spacing_mm = 2")
    own_mm = found_offset_mm(caplog)
    sinogram = scipy.io.loadmat(source, simplify_cells=True)["CtDataFull"]["sinogram"]
    shifted = scipy.ndimage.shift(sinogram, (0, -3.3), mode="nearest")
    reconstruct(as_npy(shifted), "--find-centre", base=HELSINKI, geometry="spacing_mm = 2")
    assert (found_offset_mm(caplog) - own_mm) / 0.2 == pytest.approx(3.3, abs=0.2)


@pytest.mark.parametrize("is_series", [False, True])
def test_a_simulated_scans_file_gives_its_images_again(is_series):
    scan = make_phantom("abdomen", 0, size=64, slices=14).scan
    if is_series:
        scan = make_stroke_phantom(0, size=64, slices=1).series(np.arange(18) * 2.0)
    ctsim.save(scan, "body.nii")
    main(["simulate", "body.nii", "low.nii", "--dose", "0.1", "--views", "90", "--sinogram", "data.npz"])
    main(["reconstruct", "data.npz", "again.nii"])
    low, again = ctsim.load("low.nii"), ctsim.load("again.nii")
    np.testing.assert_allclose(again.hu, low.hu, atol=0.01)
    np.testing.assert_equal(again.times_s, low.times_s)
    main(["reconstruct", "data.npz", "pwls.nii", "--method", "pwls", "--units", "attenuation", "--passes", "2"])
    assert nibabel.load("pwls.nii").get_fdata().mean() == pytest.approx(ctsim.Scanner().to_mu(scan.hu).mean(), rel=0.02)


def with_nan():
    values = line_integrals()
    values[77, 3, 5] = np.nan
    return as_npy(values)


def with_a_flat_among_them():
    folder = as_folder(line_integrals())
    as_tiff(FLAT, f"{folder}/flat")
    return folder


@pytest.mark.parametrize(
    ("source", "options", "geometry", "message"),
    [
        (lambda: as_tiff(counts()), [], "", "views.tif: holds counts, not line integrals"),
        (lambda: as_tiff(np.exp(-line_integrals())), [], "", "views.tif: .* transmissions"),
        (lambda: as_tiff(line_integrals()), ["--flat", "40000"], "", "leave out --flat"),
        (lambda: as_tiff(counts()), ["--flat", "100", "--dark", "40000"], "", "swapped"),
        (lambda: as_tiff(counts()), ["--flat", "4000"], "", "as bright as the flat field"),
        (lambda: as_tiff(counts()), ["--flat", "flat.tif"], "", "flat.tif: no such file"),
        (lambda: as_tiff(counts()), ["--dark", "100"], "", "--dark needs --flat"),
        (lambda: as_folder(line_integrals(), skip=9), [], "", "View 9.TIF and View 11.TIF .* missing"),
        (with_a_flat_among_them, [], "", "Keep flat and dark fields elsewhere"),
        (with_nan, [], "views = 120", "views.npy: .* view 77, row 3, column 5"),
        (lambda: as_npy(line_integrals()), [], "", "not clear which axis"),
        (lambda: as_mat(line_integrals()), [], "views = 120", "not clear which axis"),
        (lambda: as_npy(line_integrals()), [], "views = 121", "the geometry has 121 views"),
        (lambda: as_mat(line_integrals()), [], 'variable = "images"', "Did you mean 'scan.images'"),
        (lambda: as_tiff(np.zeros((5, 9, 9, 3), np.uint8)), [], "", "colour"),
        (lambda: as_tiff(line_integrals()), [], "arc_deg = 180", "180° plus the fan"),
        (lambda: as_tiff(line_integrals()), [], "arc = 200", "scan.toml: unknown key 'arc'"),
        (lambda: as_tiff(line_integrals()), [], "spacing_mm = -1", "scan.toml: spacing_mm: .* greater than 0"),
        (lambda: as_tiff(line_integrals()), [], "arc_deg = 200\nend_deg = 200", "not both"),
        (lambda: as_tiff(line_integrals()), [], "shape = [9999, 99999, 99999]", "memory"),
        (lambda: as_tiff(line_integrals()), ["--units", "HU"], "", "water_per_mm"),
        (lambda: as_tiff(line_integrals()), ["--strength", "2"], "", "for --method pwls"),
        (lambda: as_tiff(line_integrals()), ["--preview", "scan.toml"], "", "overwrite the input"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(source, options, geometry, message, tmp_path):
    with pytest.raises(InputError, match=message):
        reconstruct(source(), *options, geometry=geometry)
    assert not list(tmp_path.glob("out*"))
