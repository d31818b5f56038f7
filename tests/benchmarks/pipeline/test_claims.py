"""Labels, versions and fingerprints say neither more nor less than is so."""

import shutil

import numpy as np
import pytest
from pydicom.uid import generate_uid
from scipy.ndimage import gaussian_filter

import ctsim
from benchmarks.baselines import FOLDER
from benchmarks.data.fingerprint import fingerprint
from benchmarks.data.subjects import Material
from benchmarks.methods import versions
from ctsim import InputError
from ctsim.support import sources
from denoisers.registry import BUILT_IN
from reports.results.format import read_results
from tests import cases
from tests.benchmarks.runs import (
    conditions_of,
    fingerprint_of,
    planned,
    results_of,
    roles,
    table,
    written,
)
from tests.dicom_files import body, pair, with_noise, write_series


def planned_row(cache, protocol, method="redcnn"):
    run = planned(cache, protocol=protocol, dose=0.1, methods=[method], study="images")
    return next(part.labels() for part in run.contents().rows if part.method == method)


@pytest.mark.parametrize(
    "text",
    [
        "doses = [0.1]",
        "doses = [0.5, 0.1]",
        "studies = ['images']",
        "phantoms.train = 6",
        "perfusion.validation = 2",
        "perfusion.c_arm = {}",
        "training.crop = 128",
    ],
)
def test_other_training_has_another_digest(text, cache, tmp_path):
    usual, other = planned_row(cache, "quick"), planned_row(cache, written(tmp_path, text))
    assert usual["training"].split()[-1] != other["training"].split()[-1]


def test_a_row_names_its_training(cache, tmp_path):
    assert planned_row(cache, "quick")["training"].startswith("phantoms (18 at 50/25/10/5% dose)")
    assert planned_row(cache, written(tmp_path, "doses = [0.1]"))["train_dose"] == "0.1"
    note = planned_row(cache, written(tmp_path, "doses = [0.5, 0.1]\nstudies = ['images']"))["note"]
    assert note == "trained at 50/10% dose; trained on still images alone"


@pytest.mark.parametrize(
    "text",
    [
        "scanner.arc_deg = 360",
        "scanner.source_origin_mm = 595",
        "perfusion.scanner.arc_deg = 360.0",
        "perfusion.analysis = { tmax_s = 6, smoothing_mm = 4, motion = false }",
        "shifts.kernel.test.scanner.views = 720",
        "training.recipe = { rate = 2e-3, clip_norm = 1, betas = [0.9, 0.99] }",
        "settings.redcnn.paper = false",
    ],
)
def test_spelling_out_a_default_changes_nothing(text, cache, tmp_path):
    assert fingerprint_of(written(tmp_path, text)) == fingerprint_of("quick")
    assert planned_row(cache, written(tmp_path, text)) == planned_row(cache, "quick")


def test_the_shipped_quick_rows_have_todays_versions(cache):
    """If this fails, run python -m benchmarks.baselines --protocol quick --methods with the methods that differ."""
    shipped = read_results(FOLDER / "quick").frames["perfusion"].groupby("method").version.first()
    methods = planned(cache, methods=["all"]).methods
    assert {method.title: method.version() for method in methods} == shipped[list(BUILT_IN)].to_dict()


NETWORKS = {"redcnn", "ncs-unet", "noise-aware"}
COMPARED = {*NETWORKS, "gaussian", "bm3d-fast", "dfr"}


@pytest.mark.parametrize(
    ("module", "old", "new", "changed"),
    [
        ("denoisers.training.loop", "(0.5, 0.8, 1.0)", "(0.5, 1.0)", NETWORKS),
        ("denoisers.training.patches", "AIR_HU = -900.0", "AIR_HU = -800.0", NETWORKS),
        ("denoisers.training.randomised", "NOISELESS = 0.08", "NOISELESS = 0.1", {"noise-aware"}),
        ("denoisers.methods.tuning", "CROP = 128", "CROP = 64", {"gaussian", "bm3d-fast", "dfr"}),
        ("denoisers.methods.classical.block_matching", "SHORTLIST = 128", "SHORTLIST = 64", {"bm3d-fast"}),
        ("ctsim.support.simd", '"fsub"', '"fadd"', {"bm3d-fast", "dfr"}),
        ("denoisers.training.loop", "The one training loop.", "A loop.", set()),
        ("denoisers.training.loop", "CURVE_POINTS = 50", "CURVE_POINTS  =  50  # a comment", set()),
        ("denoisers.training.loop", "training diverged", "it blew up", set()),
        ("denoisers.registry", "a tuned blur", "a blur", set()),
        ("ctsim.operators.cpu.strips", "PAIRS = 32", "PAIRS = 16", set()),
    ],
)
def test_a_version_changes_when_and_only_when_its_code_does(module, old, new, changed, monkeypatch):
    def digests():
        versions._parse.cache_clear()
        return {
            name: versions.method_digest(
                [(BUILT_IN[name].module, BUILT_IN[name].attribute)],
                is_network=name in NETWORKS,
                learns=True,
                randomised=name == "noise-aware",
                needs=(),
            )
            for name in COMPARED
        }

    assert old in sources.source_of(module)
    before = digests()
    with monkeypatch.context() as patch:
        patch.setattr(
            versions, "source_of", lambda name: sources.source_of(name).replace(old, new if name == module else old)
        )
        after = digests()
    versions._parse.cache_clear()
    assert {name for name in COMPARED if before[name] != after[name]} == changed


def test_a_real_series_fingerprint_covers_every_frame_and_its_time(tiny, cache, tmp_path):
    times = cases.even_times(slices=1)
    hu, found = cases.perfusion(times), set()
    later = np.concatenate([hu[:-1], hu[-1:] + 1])
    for number, (frames, seconds) in enumerate([(hu, times), (hu, times), (later, times), (hu, 2 * times)]):
        ctsim.save(ctsim.Scan(frames, (5, 2, 2), seconds[:, 0]), tmp_path / f"{number}.nii")
        found.add(fingerprint(conditions_of(cache, protocol=tiny, test_data=tmp_path / f"{number}.nii")))
    assert len(found) == 3


def patients(folder, count=4, **tags):
    for seed in range(count):
        write_series(folder / f"p{seed}", *body(seed), PatientID=f"P{seed}", **tags)
    return folder


def test_one_patient_is_not_on_both_sides(tiny, cache, tmp_path):
    data = patients(tmp_path / "data")
    learned = [
        subject
        for subject in conditions_of(cache, protocol=tiny, data=data)[0].train.subjects
        if subject.role != "test"
    ]
    seed = int(learned[0].volumes[0].place[-1])
    hu, pixel = body(seed)
    write_series(tmp_path / "same id", *body(9), PatientID=f"P{seed}")
    ctsim.save(ctsim.Scan(gaussian_filter(hu, (0, 0.7, 0.7)), (3, pixel, pixel)), tmp_path / "other kernel.nii")
    for name, message in (("same id", "PatientID"), ("other kernel.nii", "same anatomy")):
        with pytest.raises(InputError, match=message):
            conditions_of(cache, protocol=tiny, data=data, test_data=tmp_path / name)
    write_series(tmp_path / "stranger", *body(9), PatientID="P9")
    assert (
        len(conditions_of(cache, protocol=tiny, data=data, test_data=tmp_path / "stranger")[0].tested(Material.STILL))
        == 1
    )


def test_mayo_is_known_by_its_headers_and_its_cases_by_their_names(tiny, cache, tmp_path):
    def write(folder, case, seed):
        full, low, pixel = pair(seed)
        for code, hu in (("FD", full), ("QD", low)):
            write_series(folder / generate_uid(), hu, pixel, PatientID="Anonymous", PatientName=f"{case}_{code}_1")

    for seed, case in enumerate(["L067", "L096", "L192"]):
        write(tmp_path / "b30", case, seed)
    (condition,) = conditions_of(cache, protocol=tiny, data=tmp_path / "b30")
    assert condition.test.layout == "mayo"
    write(tmp_path / "d45", next(name for name, role in roles(condition).items() if role == "train"), 7)
    with pytest.raises(InputError, match="case name"):
        conditions_of(cache, protocol=tiny, data=tmp_path / "b30", test_data=tmp_path / "d45")


def test_tcia_in_folders_named_by_uid(tiny, cache, tmp_path):
    names = ["C002", "C004", "C012"]
    for seed, case in enumerate(names):
        full, low, pixel = pair(seed, 2)
        for described, hu in (
            ("Full Dose Images", full),
            ("Low Dose Images", low),
            ("Full dose projections", full + 9),
        ):
            write_series(tmp_path / generate_uid(), hu, pixel, PatientID=case, SeriesDescription=described)
    (condition,) = conditions_of(cache, protocol=tiny, data=tmp_path)
    assert (condition.test.layout, condition.test.reference, sorted(roles(condition))) == ("tcia", "shared", names)
    assert all(subject.supplied_doses == {0.1} and len(subject.volumes) == 1 for subject in condition.test.subjects)


@pytest.mark.parametrize("count", [1, 4])
def test_patients_with_fbp_series_are_not_a_piglet(count, tiny, cache, tmp_path):
    for seed in range(count):
        full, low, pixel = pair(seed)
        for described, hu in (("Full dose FBP", full), ("25% dose FBP", low)):
            write_series(tmp_path / f"{seed}/{described}", hu, pixel, PatientID=f"P{seed}", SeriesDescription=described)
    cohort = conditions_of(cache, protocol=tiny, test_data=tmp_path)[0].test
    assert (cohort.layout, len(cohort.subjects)) == ("collection", count)
    assert all(subject.supplied_doses == {0.25} and len(subject.volumes) == 1 for subject in cohort.subjects)


def test_a_manifest_with_an_extra_column_or_swapped_scans(tiny, cache, tmp_path, caplog):
    full, low, pixel = pair(0)
    for name, hu in (("full", full), ("low", low), ("lower", with_noise(full, 30, 1))):
        write_series(tmp_path / name, hu, pixel)
    manifest = tmp_path / "pairs.csv"
    manifest.write_text("subject,full,low,dose,Notes\nA,full,low,25%,good\nA,full,lower,10%,")
    assert conditions_of(cache, protocol=tiny, test_data=manifest)[0].test.subjects[0].supplied_doses == {0.25, 0.1}
    assert "not used: notes" in caplog.text
    for rows in ("A,low,full,0.25", "A,full,low,0.1\nA,full,lower,0.25"):
        manifest.write_text(f"subject,full,low,dose\n{rows}")
        with pytest.raises(InputError, match="swapped"):
            conditions_of(cache, protocol=tiny, test_data=manifest)


def test_what_gives_no_subject_is_named_and_blocks_no_other(tiny, cache, tmp_path, caplog):
    data = patients(tmp_path / "data", 5)
    (data / "p0/1.dcm").write_bytes((data / "p0/1.dcm").read_bytes()[:3000])
    shutil.rmtree(data / "p1")
    (data / "p1").mkdir()
    (data / "p1/scan.zip").write_text("packed")
    cases.save(data / "p2/mask", cases.nifti((cases.head() > 0).astype(float)))
    assert len(roles(conditions_of(cache, protocol=tiny, data=data)[0])) == 3
    for told in ("1.dcm: is damaged or truncated", "p1: gives no subject", "mask.nii.gz: is not in HU"):
        assert told in caplog.text
    (data / "p9").symlink_to(tmp_path / "unmounted")
    with pytest.raises(InputError, match="p9: cannot be read"):
        conditions_of(cache, protocol=tiny, data=data)


def test_a_folder_that_may_not_be_listed_is_refused(tiny, cache, tmp_path, monkeypatch):
    import os

    def scandir(path, real=os.scandir):
        if str(path).endswith("p1"):
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    data = patients(tmp_path)
    monkeypatch.setattr(os, "scandir", scandir)  # since the tests may run as the superuser
    with pytest.raises(InputError, match="p1: cannot be read: Permission denied"):
        conditions_of(cache, protocol=tiny, data=data)


def test_every_form_of_scan_can_be_tested_on(tiny, cache, tmp_path):
    for build, slices in (
        (cases.tilted_head, 6),
        (cases.two_slice_spacings, 6),
        (cases.two_phases, 12),
        (cases.metaimage, 6),
    ):
        results = results_of(
            cache, protocol=tiny, dose=0.1, methods=["ldct"], test_data=build(tmp_path / build.__name__)
        )
        assert len(results.frames["scores"].query("method == 'ldct'")) == slices


def test_settings_for_no_method(cache, tmp_path, caplog):
    with pytest.raises(InputError, match=r"settings\.redcn.*Did you mean 'redcnn'"):
        planned_row(cache, written(tmp_path, "settings.redcn.width = 4"))
    planned_row(cache, written(tmp_path, "settings.my-plug-in.width = 4"))
    assert "[settings.my-plug-in] is not used" in caplog.text


def test_the_physics_study_says_what_it_was_of(tiny, cache, tmp_path):
    results = results_of(cache, protocol=tiny, dose=0.1, methods=["ldct"], study="physics", data=patients(tmp_path))
    assert "A simulated water cylinder, and lesions put into" in table(results, "physics_texture_10pct").legend
