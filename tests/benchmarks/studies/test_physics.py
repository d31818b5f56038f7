"""A Gaussian blur is linear, so every figure of the study is known in closed form."""

import numpy as np
import pandas as pd
import pytest
import scipy.ndimage

import benchmarks
from benchmarks.data.cases import read_cases
from benchmarks.studies.physics.measurement import measure_images
from benchmarks.studies.physics.stored import read_record
from benchmarks.studies.physics.study import scanned_objects
from ctsim import InputError
from ctsim.measure.edges import disc
from reports.sections.base import Report
from reports.sections.catalogue import IMAGES, PHYSICS
from tests.benchmarks.runs import config_of, planned, results_of, runner_on, table, written

pytestmark = pytest.mark.slow
SIGMA_MM = 0.75
PIXEL_MM = 0.75


def blurred(case):
    return scipy.ndimage.gaussian_filter(case.scored(0.1), SIGMA_MM / case.info.spacing_mm[-1], axes=(2, 3))


def transfer(per_mm):
    return np.exp(-2 * (np.pi * SIGMA_MM * per_mm) ** 2)


@pytest.fixture(scope="module")
def objects(cache):
    cohort = config_of().conditions(None)[0].test
    with runner_on(cache) as runner:
        job = scanned_objects(cohort, [], 0.1, "cpu", projections=False)
        runner.run([job])
        return runner.folder(job)


@pytest.fixture(scope="module")
def plain(objects):
    return measure_images(objects, lambda case: case.scored(0.1), 0.1)


@pytest.fixture(scope="module")
def blur(objects):
    return measure_images(objects, blurred, 0.1)


def changed(objects, noise=1.0, lesions=1.0):
    """The figures of a method that scales the noise and the lesions."""
    cases = read_cases(objects)
    images = {0: cases[0].scored(0.1)}
    for pair in read_record(objects).pairs:
        absent = cases[pair.absent]
        clean = absent.scored("reference")
        images[pair.absent] = clean + noise * (absent.scored(0.1) - clean)
        images[pair.present] = images[pair.absent] + lesions * absent.array("lesions")[:, None]
    return measure_images(objects, lambda case: images[case.number], 0.1).figures


def curve(found, name):
    per_mm, values = found.curves[name]
    return pd.Series(values, per_mm)


@pytest.mark.parametrize("column", ["equivalent_dose", "anatomy_equivalent_dose"])
def test_a_blur_saves_no_dose(plain, blur, column):
    assert plain.figures[column] == pytest.approx(0.1)
    assert blur.figures[column] == pytest.approx(0.1, rel=0.1)


def test_a_blur_loses_resolution_and_shifts_the_spectrum(plain, blur):
    for hu in (25, 100, 300, 900):
        assert blur.figures[f"ttf50_{hu}hu"] < 0.75 * plain.figures[f"ttf50_{hu}hu"]
    assert abs(blur.figures["bias_hu"]) < 0.3
    assert blur.figures["nps_shift_percent"] < -20
    assert plain.figures["nps_shift_percent"] == 0


def test_resolution_and_noise_power_follow_the_blurs_transfer_function(plain, blur):
    for name, power in (("ttf 25", 1), ("ttf 900", 1), ("nps", 2)):
        ratio = (curve(blur, name) / curve(plain, name))[0.03:0.35]
        np.testing.assert_allclose(ratio, transfer(ratio.index.to_numpy()) ** power, atol=0.03)


def test_the_contrast_that_a_blur_keeps(plain, blur):
    lesion = disc(64, PIXEL_MM, 3)
    # The mean of a 3 mm disc under the blur. The scanner's own blur, which comes first, accounts for the tolerance.
    kept = scipy.ndimage.gaussian_filter(lesion, 1)[lesion > 0.5].mean() / lesion[lesion > 0.5].mean()
    assert plain.figures["uniform_contrast_kept"] == pytest.approx(1, abs=0.001)
    assert blur.figures["uniform_contrast_kept"] == pytest.approx(kept, abs=0.05)


def test_erasing_half_of_each_lesion_halves_its_detectability_and_spoils_the_search(objects, plain):
    erased = changed(objects, lesions=0.5)
    assert erased["anatomy_detectability"] == pytest.approx(0.5, abs=0.01)
    assert erased["anatomy_contrast_kept"] == pytest.approx(0.5, abs=0.001)
    assert erased["anatomy_lroc"] < plain.figures["anatomy_lroc"]
    assert erased["equivalent_dose"] is None
    assert erased["equivalent_dose_note"] == "below 0.05"


def test_half_the_noise_is_four_times_the_dose(objects):
    quieter = changed(objects, noise=0.5)
    assert quieter["uniform_detectability"] == pytest.approx(2, rel=0.01)
    assert quieter["equivalent_dose"] == pytest.approx(0.4, rel=0.2)


def test_the_observers_stand_in_order_under_the_ceiling(plain):
    figures = plain.figures
    assert figures["uniform_cho_low"] < figures["uniform_ideal"] < 1.3 * figures["uniform_cho"]
    assert figures["uniform_cho"] > figures["uniform_human_quiet"] > figures["uniform_human_noisy"]
    assert figures["anatomy_cho_high"] < figures["anatomy_ideal"]


def test_every_task_has_a_row_for_every_body(plain):
    rows = pd.DataFrame(plain.detection).query("background == 'anatomy'")
    assert rows.groupby("task", sort=False).subject.nunique().to_dict() == {
        "6 mm, -15 HU": 12,
        "3 mm, +14 HU": 12,
        "5 mm, +7 HU": 12,
        "7 mm, +5 HU": 12,
        "10 mm, +3 HU": 12,
    }


def test_a_method_sees_the_lesions_in_neighbouring_slices(tiny, cache):
    def from_below(hu, context):
        return context.neighbours[0]

    from_below.needs = ("neighbours",)
    rows = benchmarks.evaluate(from_below, 0.1, protocol=tiny, study="physics", cache=cache).set_index("method")
    # A 3 mm neighbour holds 18 mm³ of a 6 mm sphere, and its own slice holds 78.
    assert 0.15 < rows.uniform_contrast_kept["from_below"] < 0.35


def test_the_stored_projections_give_the_images(tiny, cache):
    def again(hu, context):
        return context.projections.sinogram

    again.needs = ("sinogram",)
    rows = benchmarks.evaluate(again, 0.1, protocol=tiny, study="physics", cache=cache).set_index("method")
    for column in ("anatomy_cho", "uniform_cho", "noise_hu", "ttf50_300hu"):
        assert rows[column]["again"] == pytest.approx(rows[column]["ldct"], rel=0.005)


def test_the_verdict_and_the_main_table_give_the_cost_in_lesions(tiny, cache):
    results = results_of(cache, protocol=tiny, dose=0.1, methods=["ldct"], study=["images", "physics"])
    share = results.frames["physics"].set_index("method").anatomy_detectability["gaussian"]
    row = table(results, "table1_10pct").rows[1]
    assert list(row)[2:4] == [heading for heading in row if "PSNR" in str(heading) or "d′" in str(heading)]
    assert row["d′ over ldct's"].value == pytest.approx(share)
    (answer,) = IMAGES.answers(Report(results))
    assert f"It leaves {share:.0%} (" in answer
    assert "6 mm, -15 HU lesion in anatomy" in next(PHYSICS.answers(Report(results)))


def test_a_run_can_be_ranked_by_detectability(tiny, cache):
    options = {"protocol": tiny, "dose": 0.1, "methods": ["ldct"], "rank_by": "detectability"}
    results = results_of(cache, study=["images", "physics"], **options)
    order = results.frames["physics"].sort_values("anatomy_detectability", ascending=False).method
    assert [row["Method"] for row in table(results, "ranking_10pct").rows] == list(order)
    with pytest.raises(InputError, match="needs --study images physics"):
        planned(cache, study="images", **options)


@pytest.mark.parametrize("acquisition", ["simulate", "reduce-dose"])
def test_lesions_go_into_the_test_subjects_scans(acquisition, shared, cache, tmp_path):
    text = f"physics_realisations = 4\n[detection]\nbodies = 3\n[data]\nacquisition = '{acquisition}'\ntrain_slices = 2"
    options = {"protocol": written(tmp_path, text), "data": shared / "data/liver", "dose": 0.25}
    results = results_of(cache, methods=["ldct"], study="physics", **options)
    rows = results.frames["detection"].query("background == 'anatomy' and method == 'ldct'")
    (subject,) = results.record.data.test
    assert rows.subject.str.startswith(f"{subject} slice").all()
    first = rows[rows.task == "6 mm, -15 HU"]
    assert 0.3 < first.cho.mean() < first.ideal.mean()
