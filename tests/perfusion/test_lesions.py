import numpy as np
import pytest

from perfusion import Settings
from perfusion.lesions import Certainty, LesionFinder, Lesions, dice, is_mismatch


def finder(brain, **settings):
    return LesionFinder(tissue=brain, brain=brain, spacing_mm=(4, 5, 5), settings=Settings(**settings))


def test_lesions_follow_the_clinical_thresholds():
    brain = np.ones((1, 60, 40), bool)
    cbf = np.full(brain.shape, 50.0)
    tmax = np.ones(brain.shape)
    tmax[0, 10:30, 2:17] = 8  # 300 voxels
    cbf[0, 10:30, 2:17] = 16  # 32% of the other side
    cbf[0, 15:25, 5:10] = 14  # 28%, in 50 voxels
    tmax[0, 18:22, 6:9] = 0  # noise inside the core
    tmax[0, 50:53, 2:5] = 8  # under 1 mL
    lesions = finder(brain).in_svd_maps(cbf, tmax)
    assert lesions.hypoperfusion_ml == pytest.approx(30)
    assert lesions.core_ml == pytest.approx(5)


@pytest.mark.parametrize(
    ("core_ml", "hypoperfusion_ml", "expected"),
    [(20, 40, True), (0, 15, True), (70, 200, False), (30, 50, False), (10, 24, False)],
)
def test_the_mismatch_decision(core_ml, hypoperfusion_ml, expected):
    assert is_mismatch(core_ml, hypoperfusion_ml) == expected


@pytest.mark.parametrize(
    ("core", "hypoperfusion", "verdict"),
    [
        ((10, 30), (60, 80), "mismatch"),
        ((60, 75), (200, 220), "uncertain"),
        ((10, 30), (45, 80), "uncertain"),
        ((71, 90), (200, 220), "no mismatch"),
        ((0, 0), (0, 10), "no mismatch"),
    ],
)
def test_a_verdict_holds_throughout_the_intervals(core, hypoperfusion, verdict):
    nothing = np.zeros(1, bool)
    masks = {"core": nothing, "hypoperfusion": nothing, "normal_cbf": nothing, "voxel_ml": 1}
    assert Lesions(**masks, core_interval_ml=core, hypoperfusion_interval_ml=hypoperfusion).verdict == verdict


@pytest.mark.parametrize(("cbf_sd", "is_hypodense", "core_ml"), [(1, False, 10), (8, False, 0), (1, True, 0)])
def test_a_core_without_delay_must_be_sure_and_not_an_old_injury(cbf_sd, is_hypodense, core_ml):
    brain = np.ones((1, 60, 40), bool)
    cbf = np.full(brain.shape, 50.0)
    cbf[0, 10:20, 5:15] = 5
    certainty = Certainty(cbf_sd=brain * cbf_sd, tmax_sd=brain * 0.2, is_hypodense=(cbf < 50) & is_hypodense)
    assert finder(brain).in_model_maps(cbf, brain * 2.0, certainty).core_ml == pytest.approx(core_ml)


def test_the_thresholds_are_settings():
    brain = np.ones((1, 60, 40), bool)
    cbf = np.full(brain.shape, 50.0)
    tmax = np.ones(brain.shape)
    tmax[0, 10:30, 2:17] = 5
    tmax[0, 10:20, 2:17] = 9
    cbf[0, 10:15, 2:12] = 18
    lesions = finder(brain, tmax_s=4, core_share=0.4).in_svd_maps(cbf, tmax)
    assert (lesions.core_ml, lesions.hypoperfusion_ml) == pytest.approx((5, 30))
    assert lesions.tmax_volumes_ml == pytest.approx({4: 30, 6: 15, 8: 15, 10: 0})


def test_dice():
    assert dice(np.array([1, 1, 1, 0], bool), np.array([0, 0, 1, 0], bool)) == 0.5
    assert dice(np.zeros(3, bool), np.zeros(3, bool)) == 1
