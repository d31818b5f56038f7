"""What the first release stored still opens. Its files are made by its own code, taken from the history."""

import json
import shutil
import subprocess
import tomllib

import numpy as np
import pandas as pd
import pytest

import denoisers
import reports
from benchmarks.protocol_files import load_protocol
from tests.benchmarks.runs import fingerprint_of
from tests.conftest import ROOT

pytestmark = pytest.mark.slow
RELEASE = "10bfcf4"
METHODS = ["gaussian", "bm3d-fast", "dfr", "redcnn", "ctformer", "cncl", "noise-aware"]
BY_HOLM = ("p, corrected", "Verdict", "Rank", "Tied with")  # it corrected over all pairs, asked for or not
BEYOND_THE_DOSES = ["below 10", "above 100"]  # words among the equivalent doses
PROTOCOL = """
extends = "tests/tiny.toml"
settings = { ctformer.width = 8, cncl.width = 2, noise-aware.width = 4 }
"""


@pytest.fixture(scope="module")
def release(cli, tmp_path_factory):
    """The release's source, with a results folder that it wrote under ``out``."""
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("needs the repository's history")
    subprocess.run(["tar", "x"], input=archive.stdout, cwd=folder, check=True)
    (folder / "narrow.toml").write_text(PROTOCOL)
    words = ["--protocol", "narrow.toml", "--dose", 0.1, "--cache", "cache", "--out", "out", "--methods", *METHODS]
    words += ["--study", "images", "perfusion", "physics"]
    cli("benchmarks.run", *words, cwd=folder, env={"PYTHONPATH": str(folder)})
    return folder


def test_its_results_open_whole(release):
    results = reports.read_results(release / "out")
    record = json.loads((release / "out/run.json").read_text())
    del record["files"]  # the folder's own listing
    assert results.run == record
    for name in ("scores", "perfusion", "physics", "curves", "costs"):
        numbers = pd.read_csv(release / f"out/{name}.csv").select_dtypes("number").dropna(axis=1, how="all")
        pd.testing.assert_frame_equal(results.frames[name][numbers.columns], numbers, check_dtype=False)


def test_its_tables_and_page_are_rebuilt(cli, release, tmp_path):
    copy = shutil.copytree(release / "out", tmp_path / "copy")
    shutil.rmtree(copy / "tables")
    (copy / "report.html").unlink()
    cli("reports", copy)
    tables = sorted((release / "out/tables").glob("*.csv"))
    assert len(tables) > 5
    for table in tables:
        rebuilt = pd.read_csv(copy / "tables" / table.name, na_values=BEYOND_THE_DOSES)
        stored = pd.read_csv(table, na_values=BEYOND_THE_DOSES)
        unchanged = [column for column in stored if column not in BY_HOLM]
        pd.testing.assert_frame_equal(rebuilt[unchanged], stored[unchanged], rtol=2e-5)
        if "p, corrected" in stored:
            assert (rebuilt["p, corrected"] <= stored["p, corrected"] + 1e-6).all()
    assert "redcnn" in (copy / "report.html").read_text()


@pytest.mark.parametrize("name", METHODS)
def test_its_models_give_the_images_that_they_gave(release, name):
    sample = np.load(release / "out/samples/images-0.npz")
    methods = [row["method"] for row in json.loads(str(sample["about"]))["rows"]]
    images = dict(zip(methods, sample["images"], strict=True))
    method = denoisers.load_method(name, run=release / "out")
    denoised = method.denoise(images["ldct"], denoisers.Context(spacing_mm=(3, 3, 3)))
    np.testing.assert_allclose(denoised, images[name], atol=0.01)
    assert method.default_keep == 0


def test_its_protocol_keeps_all_that_it_states_but_is_not_ranked_with_new_phantoms(release):
    stated = tomllib.loads((release / "tests/tiny.toml").read_text())
    del stated["extends"]
    assert_holds(load_protocol(release / "narrow.toml").model_dump(mode="json"), stated)
    record = json.loads((release / "out/run.json").read_text())
    assert fingerprint_of(release / "narrow.toml") != record["fingerprint"]


def assert_holds(table, stated):
    for key, value in stated.items():
        if isinstance(value, dict):
            assert_holds(table[key], value)
        else:
            assert table[key] == value
