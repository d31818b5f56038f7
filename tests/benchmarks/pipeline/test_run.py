import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch

import benchmarks
import ctsim
from benchmarks.data.cases import read_cases
from ctsim import InputError
from tests.benchmarks.runs import (
    config_of,
    results_of,
    runner_on,
    table,
)

KEY = ["method", "variant", "train_dose", "repeat", "fold", "condition", "dose", "subject", "slice"]


@pytest.fixture(scope="module")
def run(cli, tiny, cache, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    words = ["benchmarks.run", "--protocol", tiny, "--dose", 0.1, "--cache", cache, "--out", folder]
    return folder, words, cli(*words).stdout


@pytest.mark.slow
def test_the_results_folder(run):
    folder, _, printed = run
    scores, maps = pd.read_csv(folder / "scores.csv"), pd.read_csv(folder / "perfusion.csv")
    assert list(scores)[:9] == KEY
    assert not scores.duplicated(KEY).any()
    assert scores.subject.str.contains("test").all()
    assert np.isfinite(scores[["psnr", "ssim", "gmsd", "fsim", "vif", "rmse", "bias", "seconds"]]).all(axis=None)
    means = scores.groupby("method").psnr.mean()
    assert set(means.index) == {"ldct", "gaussian", "redcnn"}
    assert means.redcnn > means.ldct + 1
    assert means.gaussian > means.ldct
    assert np.isfinite(maps.filter(regex="^(?!bayes).*_(mean|rmse|mape|ml)$")).all(axis=None)
    assert np.isfinite(maps.query("aif == 'measured'").filter(regex="^bayes.*_(mean|rmse|mape|ml)$")).all(axis=None)
    assert np.isfinite(maps.query("aif == 'measured' and reference == 'truth'").filter(like="dice")).all(axis=None)
    errors = maps.query("reference == 'noise-free' and aif == 'measured'").groupby("method").cbf_rmse.mean()
    assert errors["noise-free"] == 0
    assert errors.tips < errors.ldct
    assert errors["normal-dose"] < errors.ldct
    assert "Table 1" in printed
    assert "narrowed to width 8 of 48" in printed
    assert "[-160, 240]" in printed
    assert {f"table3.{suffix}" for suffix in ("csv", "md", "tex")} <= {
        path.name for path in (folder / "tables").iterdir()
    }
    assert json.loads((folder / "run.json").read_text())["backend"] in ("numba", "astra")


def test_only_new_work_runs(cli, run):
    assert "nothing to run" in cli(*run[1], "--dry-run").stdout
    listed = cli(*run[1], "--dry-run", "--dose", 0.5, "--methods", "redcnn", "hypr").stdout
    assert "tuning hypr" in listed
    assert "running redcnn" in listed
    assert "training" not in listed
    assert "scanning" not in listed
    assert "estimated time on this machine: about " in listed


@pytest.mark.slow
def test_the_folder_stands_alone(cli, run, tmp_path):
    folder = shutil.copytree(run[0], tmp_path / "copy")
    before = (folder / "tables/table1_10pct.csv").read_text()
    shutil.rmtree(folder / "tables")
    cli("reports", folder)
    assert (folder / "tables/table1_10pct.csv").read_text() == before
    sample = np.load(folder / "samples/images-0.npz")
    images = dict(
        zip((row["method"] for row in json.loads(str(sample["about"]))["rows"]), sample["images"], strict=True)
    )
    ctsim.save(ctsim.Scan(images["ldct"], (3, 3, 3)), tmp_path / "in.nii")
    for name in ("gaussian", "redcnn"):
        cli("denoisers", "apply", name, "in.nii", "out.nii", "--run", folder, cwd=tmp_path)
        np.testing.assert_allclose(ctsim.load(tmp_path / "out.nii").hu[0], images[name], atol=0.01)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--dose", 0], "(0, 1]"),
        (["--dose", 10], "write 0.1"),
        (["--methods", "redcn"], "Did you mean"),
        (["--data", "absent"], "absent: no such"),
        (["--methods", "a.py:f"], "a.py: no such"),
    ],
)
def test_bad_input_leaves_earlier_results(cli, run, words, message):
    before = (run[0] / "scores.csv").read_bytes()
    complaint = cli(*run[1], *words, status=2).stderr
    assert message in complaint
    assert len(complaint.splitlines()) == 1
    assert (run[0] / "scores.csv").read_bytes() == before


@pytest.mark.slow
def test_other_files_in_the_folder_stay(cli, run, tmp_path):
    (tmp_path / "scores.csv").write_text("mine")
    assert "not a results folder" in cli(*run[1], "--out", tmp_path, status=2).stderr
    folder = shutil.copytree(run[0], tmp_path / "copy")
    (folder / "physics.csv").write_text("mine")
    assert "physics.csv: exists" in cli(*run[1], "--out", folder, status=2).stderr
    (folder / "physics.csv").rename(folder / "tables/notes.txt")
    cli(*run[1], "--out", folder, "--study", "images", "--methods", "ldct")
    assert (folder / "tables/notes.txt").exists()
    assert not (folder / "perfusion.csv").exists()
    assert not list(folder.glob("models/redcnn*"))


@pytest.mark.slow
def test_the_identity_scores_as_ldct_through_every_door(tiny, cache):
    class Plain:
        def denoise(self, hu, context):
            return hu

    def unchanged(hu, context):
        return context.projections.sinogram

    unchanged.needs = ["sinogram"]
    for method in (lambda hu: hu, lambda hu, context: hu, Plain(), torch.nn.Identity(), unchanged, "numpy:copy"):
        for study in ("images", "perfusion") if method is unchanged else ("images",):
            rows = benchmarks.evaluate(method, 0.1, name="mine", protocol=tiny, cache=cache, study=study).set_index(
                "method"
            )
            np.testing.assert_allclose(
                *(rows.loc[name, ["psnr", "ssim"]].astype(float) for name in ("mine", "ldct")), atol=1e-4
            )


def test_flattening_the_lungs_is_seen(tiny, cache):
    chests = benchmarks.evaluate(lambda hu: np.maximum(hu, -160), 0.1, name="flat", protocol=tiny, cache=cache).query(
        "anatomy == 'chest'"
    )
    flat, ldct = (chests[chests.method == name].mean(numeric_only=True) for name in ("flat", "ldct"))
    assert flat.psnr == ldct.psnr
    assert flat.lung_psnr < ldct.lung_psnr - 5
    assert flat.rmse > 2 * ldct.rmse


def test_a_notebooks_object_is_fitted_apart_and_never_cached(tiny, cache):
    class Offset:
        def fit(self, train, validation, budget):
            assert all("test" not in example.subject for example in (*train, *validation))
            self.offset = offsets.pop()

        def denoise(self, hu, context):
            return hu + self.offset

    offsets, mine = [5, 9], Offset()
    biases = [
        benchmarks.evaluate(mine, 0.1, protocol=tiny, cache=cache).groupby("method").bias.mean() for _ in range(2)
    ]
    assert [round(one.Offset - one.ldct) for one in biases] == [9, 5]
    assert not hasattr(mine, "offset")
    with pytest.raises(InputError, match="ZeroDivisionError"):
        benchmarks.evaluate(lambda hu: 1 // 0, 0.1, protocol=tiny, cache=cache)


@pytest.mark.slow
def test_robustness_to_dose_and_to_shifts(tiny, cache):
    results = results_of(
        cache,
        protocol=tiny,
        methods=["redcnn"],
        study="images",
        train_dose=[0.5, "matched"],
        shift=["kernel", "anatomy"],
    )
    rows = {row["Method"]: row for row in table(results, "robustness_dose").rows}
    assert rows["redcnn (fitted at 50%)"]["50%: loss, dB"].value == 0
    assert rows["gaussian (fitted at 50%)"]["10%: loss, dB"].value > 0
    means = (
        results.frames["scores"]
        .query("dose == 0.1 and train_dose in ('none', '0.5')")
        .groupby(["condition", "method"])
        .psnr.mean()
    )
    row = next(
        row
        for row in table(results, "robustness_shift").rows
        if row["Dose"] == "10%" and row["Method"] == "redcnn (fitted at 50%)"
    )
    assert row["kernel: gain, dB"].value == pytest.approx(means["kernel", "redcnn"] - means["kernel", "ldct"])
    assert row["anatomy: loss, dB"].value == pytest.approx(
        means["anatomy, matched", "redcnn"] - means["anatomy", "redcnn"]
    )


@pytest.mark.slow
def test_folds_test_everyone_once_and_repeats_differ(tiny, cache):
    results = results_of(cache, protocol=tiny, dose=0.1, methods=["redcnn"], study="images", folds=2, repeats=2)
    scores = results.frames["scores"].query("method == 'redcnn'")
    assert scores.subject.nunique() == 8
    assert (scores.groupby("subject").fold.nunique() == 1).all()
    assert scores.groupby("repeat").psnr.mean().nunique() == 2
    assert "2 training seeds" in table(results, "ranking_10pct").legend


@pytest.mark.slow
def test_ablations_and_the_control(tiny, cache, tmp_path):
    (tmp_path / "p.toml").write_text(
        f"extends = '{tiny}'\ntraining.pixels = 20000\nsettings = "
        f"{{ dfcnn.width = 2, ncs-unet.width = 2, noise-aware.width = 4 }}"
    )
    results = results_of(cache, protocol=tmp_path / "p.toml", dose=0.1, study="ablation")
    assert [
        len(table(results, name).rows) for name in ("table4_10pct", "perfusion_table7_10pct", "perfusion_table9_10pct")
    ] == [5, 5, 5]
    sizes = results.frames["costs"].set_index(["method", "variant"]).parameters
    assert sizes["dfcnn", "no DCT branch"] < sizes["dfcnn", ""] == sizes["dfcnn", "L1 loss alone"]
    scores = results_of(
        cache, protocol=tmp_path / "p.toml", dose=0.1, study="images", methods=["noise-aware"], train_dose=0.5
    ).frames["scores"]
    assert set(scores[scores.note.str.contains("varied noise")].method) == {"noise-aware", "redcnn"}


@pytest.mark.parametrize(("paper", "name"), [("dfcnn-paper", "table1_25pct"), ("ncs-paper", "perfusion_table5_10pct")])
@pytest.mark.slow
def test_a_shortened_paper_protocol(cache, tmp_path, caplog, paper, name):
    methods = (
        ["redcnn", "ncs-unet"]
        if paper == "ncs-paper"
        else ["redcnn", "edcnn", "ctformer", "qae", "cncl", "ed-ducnn", "dfcnn"]
    )
    (tmp_path / "p.toml").write_text(
        f"extends = '{paper}'\nfolds = {2 if paper == 'ncs-paper' else 1}\ndoses = [0.25, "
        "0.1]\ntraining.share = 1e-6\nscanner.views = 120\n"
        "phantoms = { train = 2, validation = 1, test = 1, size = 128, slices = 1 }\n"
        "perfusion = { train = 2, validation = 1, test = 1, size = 128, slices = 1, frames = 24, scanner = { "
        "views = 180, cutoff_per_mm = 0.4 } }\n"
        + "".join(
            f"settings.{one} = {{ width = 8, recipe.batch_pixels = 4096{', perceptual = false' * (one == 'edcnn')} }}\n"
            for one in methods
        )
    )
    caplog.set_level("INFO", "ctsim")
    shown = table(results_of(cache, protocol=tmp_path / "p.toml", methods=methods), name)
    assert "estimated training time" in caplog.text
    assert len(shown.rows) == len(methods) + 2
    assert shown.rows[0]["Method"] == "ldct"
    assert any(heading.endswith("(reported, not comparable)") for heading in shown.rows[0])


@pytest.mark.slow
def test_c_arm_sweeps_give_maps(tiny, cache, tmp_path):
    (tmp_path / "p.toml").write_text(
        f"extends = '{tiny}'\n[perfusion]\nc_arm = {{ sweep_s = 2.8, sweeps = 14 }}\nscanner.arc_deg = 220"
    )
    maps = results_of(cache, protocol=tmp_path / "p.toml", dose=0.5, methods=["ldct"], study="perfusion").frames[
        "perfusion"
    ]
    assert maps.query("method == 'noise-free' and reference == 'truth'").hypoperfusion_dice.min() > 0.6


def test_the_dataset_holds_the_harnesss_pairs(tiny, cache):
    whole, patches = (
        benchmarks.Pairs(protocol=tiny, cache=cache),
        benchmarks.Pairs(protocol=tiny, cache=cache, patch=32, low_dose_only=True),
    )
    assert len(whole) == 3 * 3 * 2
    assert whole[0][0].shape == (1, 96, 96)
    assert len(list(whole)) == len(whole)
    assert patches[5].shape == (1, 32, 32)
    assert patches.pixels == pytest.approx(400_000, rel=0.01)
    again = benchmarks.Pairs(protocol=tiny, cache=cache, patch=32, low_dose_only=True)
    assert torch.equal(again[5], patches[5])
    assert not torch.equal(again[6], patches[5])
    with runner_on(cache) as runner:
        config = config_of(protocol=tiny)
        cohort = config.conditions(runner)[0].train
        job = config.job_factory().prepared(cohort, cohort.subjects[0], 0.5)
        np.testing.assert_allclose(200 * whole[0][0][0], read_cases(runner.folder(job))[0].array(0.5)[0, 0], atol=1e-3)
