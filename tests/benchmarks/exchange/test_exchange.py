import json
import shutil

import nibabel
import numpy as np
import pytest
import scipy.io
import scipy.ndimage

import benchmarks
import ctsim
from benchmarks import export
from ctsim import InputError
from tests.benchmarks.runs import (
    results_of,
    table,
)


@pytest.fixture(scope="module")
def exported(tiny, cache, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    for form in ("nifti", "dicom", "mat"):
        export.main(
            [
                str(folder / form),
                "--protocol",
                str(tiny),
                "--cache",
                str(cache),
                "--format",
                form,
                "--scheduler",
                "here",
            ]
        )
    return folder


@pytest.fixture
def returned(exported, tmp_path):
    return shutil.copytree(exported / "nifti/test", tmp_path / "returned")


def rewrite(path, change):
    image = nibabel.load(path)
    nibabel.Nifti1Image(change(image.get_fdata()), image.affine, image.header).to_filename(path)


def test_no_test_reference_is_written(exported):
    items = json.loads((exported / "nifti/manifest.json").read_text())["items"]
    assert all(("reference" in item) == (item["role"] != "test") for item in items)
    assert sorted(item["low_dose"] for item in items if item["role"] == "test") == sorted(
        f"test/{path.name}" for path in (exported / "nifti/test").iterdir()
    )


@pytest.mark.slow
def test_unchanged_files_score_as_ldct_in_each_format(exported, tiny, cache):
    results = results_of(
        cache, protocol=tiny, methods=[f"{form}={exported / form / 'test'}" for form in ("nifti", "dicom", "mat")]
    )
    for name in ("scores", "perfusion"):
        means = results.frames[name].groupby(["dose", "method"]).psnr.mean().unstack()
        assert means[["nifti", "dicom", "mat"]].sub(means.ldct, axis=0).abs().max(axis=None) < 0.02
    row = next(row for row in table(results, "ranking_10pct").rows if row["Method"] == "mat")
    assert "training data unknown" in row["Setup"]
    assert "gaussian" in row["On unlike terms with"]


def test_a_filter_elsewhere_scores_as_the_plugin(exported, tiny, cache, tmp_path):
    def blur(hu):
        return scipy.ndimage.gaussian_filter(hu, 1.0, axes=(-2, -1))

    for number, path in enumerate(sorted((exported / "mat/test").glob("[ach]*_10pct*"))):
        hu = scipy.io.loadmat(path)["hu"].transpose(3, 2, 0, 1)[0]
        if number == 2:  # a writer that knows nothing of orientation
            nibabel.Nifti1Image(blur(hu).T, np.eye(4)).to_filename(tmp_path / f"{path.stem}.nii")
        else:
            ctsim.save(ctsim.Scan(blur(hu), (3, 3, 3)), tmp_path / f"{path.stem}_denoised{('.nii.gz', '')[number]}")
    (tmp_path / "method.toml").write_text("trained_on = []\ntrain_pixels = 0")
    ours, theirs = (
        benchmarks.evaluate(method, 0.1, name="blur", protocol=tiny, cache=cache).query("method == 'blur'")
        for method in (blur, str(tmp_path))
    )
    np.testing.assert_allclose(theirs.psnr, ours.psnr, atol=0.02)
    assert theirs.training.iloc[0] == "declared by its author"


@pytest.mark.parametrize("subject", ["abdomen", "head"])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda hu: hu[::-1], "flipped left to right"),
        (lambda hu: hu.swapaxes(0, 1), "transposed"),
        (lambda hu: np.roll(hu, 1, 1), "shifted"),
        (lambda hu: np.roll(scipy.ndimage.gaussian_filter(hu, (1, 1, 0)), 3, 0), "shifted by 3"),
        (lambda hu: hu[..., ::-1], "swapped"),
        (lambda hu: hu + 1024, "rescaled"),
        (lambda hu: hu / 200, "rescaled"),
        (lambda hu: hu[..., :1], "missing"),
        (lambda hu: hu * np.nan, "NaN"),
    ],
)
def test_spoiled_images_are_refused(returned, tiny, cache, subject, change, cause):
    path = returned / f"{subject}-test-1_10pct_000.nii.gz"
    rewrite(path, change)
    with pytest.raises(InputError, match=f"{path.name}: .*{cause}"):
        results_of(cache, protocol=tiny, dose=0.1, study="images", methods=[f"x={returned}"])


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (None, "is missing"),
        ("chest-test-1_10pct", "swapped with another file"),
        ("abdomen-test-1_50pct", "made from the export at 50%"),
    ],
)
def test_missing_and_swapped_files_are_refused(returned, tiny, cache, source, cause):
    path = returned / "abdomen-test-1_10pct_000.nii.gz"
    path.unlink()
    if source:
        shutil.copy(returned / f"{source}_000.nii.gz", path)
    with pytest.raises(InputError, match=f"abdomen-test-1_10pct_000.*{cause}"):
        results_of(cache, protocol=tiny, dose=0.1, study="images", methods=[f"x={returned}"])
