"""Which images are scored, and on which subjects."""

import pytest

from benchmarks.engine.jobs import with_inputs
from ctsim import InputError
from tests.benchmarks.runs import config_of, planned, results_of, table, written


def test_keep_governs_the_main_table_and_d_prime_but_not_other_projects_tables(tiny, cache, tmp_path):
    (tmp_path / "mine.py").write_text("def erase(hu):\n    return 0 * hu + 40\n")
    options = {
        "protocol": tiny,
        "dose": 0.1,
        "methods": [f"{tmp_path}/mine.py:erase"],
        "convention": ["redcnn", "ldct-benchmark"],
    }
    raw = results_of(cache, study="images", **options)
    whole = results_of(cache, study=["images", "physics"], keep=1, **options)
    before, after = (one.frames["scores"].groupby("method").mean(numeric_only=True) for one in (raw, whole))
    assert after.psnr.erase == pytest.approx(after.psnr.ldct)
    assert whole.frames["physics"].set_index("method").anatomy_detectability.erase == pytest.approx(1, abs=1e-3)
    for column in ("redcnn_psnr", "ldct-benchmark_psnr"):
        assert after[column].erase == before[column].erase < after[column].ldct - 3
    assert "raw output" in table(whole, "redcnn_10pct").legend
    assert raw.record.fingerprint != whole.record.fingerprint

    inputs = raw.frames["scores"].query("method == 'ldct'")
    for anatomy, expected in inputs.groupby("anatomy")["ldct-benchmark_psnr"].mean().items():
        assert table(raw, f"ldct-benchmark_10pct_{anatomy}").rows[0]["PSNR, dB ↑"].value == pytest.approx(expected)
    assert not table(raw, "ldct-benchmark_10pct").printed


def test_the_validation_split_touches_no_test_subject_and_reuses_the_training(tiny, cache):
    options = {"protocol": tiny, "dose": 0.1, "methods": ["redcnn"], "study": ["images", "perfusion", "physics"]}
    on_test, on_validation = (planned(cache, split=split, **options) for split in ("test", "validation"))
    theirs, ours = ({job.key: job.title for job in with_inputs([run.final_job()])} for run in (on_test, on_validation))
    assert not [title for title in ours.values() if "-test-" in title]
    shared = {ours[key] for key in ours.keys() & theirs.keys()}
    assert "training redcnn" in shared
    assert "scanning test objects" not in shared

    results = results_of(cache, protocol=tiny, dose=0.1, methods=["gaussian"], study="images", split="validation")
    assert all("-validation-" in name for name in results.frames["scores"].subject)
    assert "no test results" in table(results, "table1_10pct").legend
    with pytest.raises(InputError, match="--test-data or folds"):
        config_of(protocol=tiny, split="validation", folds=2)


def test_a_protocols_grid_and_ablations_are_run_against_the_full_method(tiny, cache, tmp_path):
    source = "def make(add=0, more=0):\n    return lambda hu: hu + add + more\n"
    (tmp_path / "mine.py").write_text(source)
    text = f"extends = '{tiny}'\n[settings.make]\nmore = 1\ngrid.add = [10, 20]\nablations.'no more' = {{ more = 0 }}"
    options = {"dose": 0.1, "methods": [f"{tmp_path}/mine.py:make"], "study": ["images", "ablation"]}
    results = results_of(cache, protocol=written(tmp_path, text), **options)
    biases = results.frames["scores"].query("method == 'make'").groupby("variant").bias.mean()
    assert (biases - biases["no more"]).round(2).to_dict() == {"": 1, "add 10": 11, "add 20": 21, "no more": 0}
    changes = {row["Method"]: row.get("Change in PSNR, dB") for row in table(results, "ablation_make_10pct").rows}
    assert changes["make (add 20)"].value < changes["make (add 10)"].value < 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("grid.width = 8", "must be a list"),
        ("grid.recipe.rat = [1]", "Did you mean 'rate'"),
        ("ablations = [1]", "each name"),
    ],
)
def test_a_mistake_in_them_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=f"mine.toml: .*{message}"):
        config_of(protocol=written(tmp_path, f"[settings.redcnn]\n{text}"))
