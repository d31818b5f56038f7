import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import benchmarks
from benchmarks import validate
from ctsim import InputError

EXAMPLES = Path(__file__).resolve().parents[3] / "examples"
PLUGINS = """
import os, time
import numpy as np
from scipy.ndimage import gaussian_filter

def good(hu): return gaussian_filter(hu, 0.6)
def scale(hu): return hu / 200
def offset(hu): return hu + 12
def shape(hu): return hu[None]
def random(hu): return hu + np.random.normal(0, 1, hu.shape)
def nan(hu): return np.where(hu == hu.max(), np.nan, hu)
def exits(hu): os._exit(3)
def raises(hu): raise KeyError("lost")
def hangs(hu): time.sleep(1000)
def greedy(hu): return np.ones(1 << 42)
def in_place(hu): hu += 0.5; return hu
def even(hu): return hu.reshape(len(hu) // 2, 2, -1).mean(1).repeat(2, 0)
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "mine.py").write_text(PLUGINS)
    return tmp_path


@pytest.fixture
def common(tiny, cache):
    return ["--protocol", tiny, "--dose", 0.1, "--cache", cache, "--out", "out"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("good", None),
        ("scale", "output in HU"),
        ("offset", "bias"),
        ("shape", "shape"),
        ("random", "repeatability"),
        ("nan", "finite values"),
        ("exits", "runs: its process died with status 3"),
        ("in_place", "untouched input"),
        ("even", "odd image sizes"),
    ],
)
@pytest.mark.slow
def test_the_validators_verdict(cli, folder, common, name, cause, monkeypatch, capsys):
    words = [f"mine.py:{name}", *map(str, common)]
    if name in ("good", "exits"):
        printed = cli("benchmarks.validate", *words, cwd=folder, status=int(bool(cause))).stdout
    else:  # which spares starting the workers each time
        monkeypatch.chdir(folder)
        assert validate.main([*words, "--scheduler", "here"]) == 1
        printed = capsys.readouterr().out
    assert (f"FAIL  {cause}" if cause else f"PASS: {name}") in printed
    assert (name in set(pd.read_csv(folder / "out/scores.csv").method)) == (cause is None)


@pytest.mark.slow
def test_each_bad_plugin_fails_alone(cli, folder, common):
    causes = {"raises": "KeyError", "hangs": "it hung", "greedy": "out of memory", "exits": "process died"}
    done = cli(
        "benchmarks.run",
        *common,
        "--study",
        "images",
        "--timeout",
        8,
        "--methods",
        *(f"mine.py:{name}" for name in (*causes, "good")),
        cwd=folder,
        status=1,
    )
    assert set(pd.read_csv(folder / "out/scores.csv").method) == {"ldct", "gaussian", "good"}
    for name, cause in causes.items():
        assert any(line.startswith(f"error: {name} failed") and cause in line for line in done.stderr.splitlines())
    assert (folder / "out/tables/table1_10pct.md").read_text().count("FAILED") == 4
    assert "in raises" in (folder / "out/logs/raises.log").read_text()
    assert "in hangs" in (folder / "out/logs/hangs.log").read_text()


@pytest.mark.slow
def test_a_plugins_own_modules_and_files_are_its_own_and_in_the_key(cli, tmp_path, common):
    def biases():
        cli(
            "benchmarks.run",
            *common,
            "--study",
            "images",
            "--workers",
            1,
            "--methods",
            "a=a/net.py:f",
            "b=b/net.py:f",
            cwd=tmp_path,
        )
        means = pd.read_csv(tmp_path / "out/scores.csv").groupby("method").bias.mean()
        return round(means.a - means.ldct), round(means.b - means.ldct)

    for name, step in (("a", 1), ("b", 2)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "net.py").write_text(
            "def f(hu):\n    from model import STEP\n    return hu + STEP + float(open(__file__[:-6] + "
            "'extra').read())\n"
        )
        (tmp_path / name / "model.py").write_text(f"STEP = {step}")
        (tmp_path / name / "extra").write_text("0")
    assert biases() == (1, 2)
    (tmp_path / "a/model.py").write_text("STEP = 3")
    (tmp_path / "b/extra").write_text("4")
    assert biases() == (3, 6)


def test_a_package_can_register_a_method(tmp_path, monkeypatch, tiny, cache):
    (tmp_path / "theirs-1.dist-info").mkdir()
    (tmp_path / "theirs-1.dist-info/METADATA").write_text("Name: theirs\nVersion: 1\n")
    (tmp_path / "theirs-1.dist-info/entry_points.txt").write_text(
        "[lowdose_ct_suite.denoisers]\ntheir-blur = their_module:good\n"
    )
    (tmp_path / "their_module.py").write_text(PLUGINS)
    monkeypatch.syspath_prepend(tmp_path)
    means = benchmarks.evaluate("their-blur", 0.1, protocol=tiny, cache=cache).groupby("method").psnr.mean()
    assert means["their-blur"] > means.ldct


@pytest.mark.parametrize(
    "name",
    [
        *(f"methods.py:{one}" for one in ("shaken", "across_slices", "SmallNet", "OwnStep", "LearnedBlur")),
        "projections.py:adaptive_filter",
        "projections.py:Noise2Inverse",
    ],
)
def test_the_examples_gain(name, tiny, cache):
    scores = benchmarks.evaluate(f"{EXAMPLES}/{name}", 0.1, name="example", protocol=tiny, cache=cache)
    means = scores.groupby("method").psnr.mean()
    assert means.example > means.ldct + 0.3


@pytest.mark.slow
def test_weights_from_an_own_loop(cli, tmp_path, tiny, cache, common):
    import torch
    from safetensors.torch import load_file, save_file

    subprocess.run(
        [sys.executable, EXAMPLES / "own_training.py", "w.safetensors", "--protocol", tiny], cwd=tmp_path, check=True
    )
    cli("benchmarks.validate", f"{EXAMPLES}/methods.py:SmallNet", "--weights", "w.safetensors", *common, cwd=tmp_path)
    row = pd.read_csv(tmp_path / "out/scores.csv").query("method == 'SmallNet'").iloc[0]
    assert row.training == "declared by its author"
    assert row.train_pixels == pytest.approx(400_000, rel=0.03)

    state = load_file(tmp_path / "w.safetensors")
    torch.save(state, tmp_path / "plain.pt")
    scores = benchmarks.evaluate(
        f"{EXAMPLES}/methods.py:SmallNet@{tmp_path}/plain.pt", 0.1, protocol=tiny, cache=cache
    ).query("method == 'SmallNet'")
    assert scores.training.iloc[0] == "training data unknown"
    assert scores.psnr.iloc[0] == pytest.approx(row.psnr, abs=1e-3)
    save_file(state, tmp_path / "leak.safetensors", {"lowdose_ct_suite": '{"trained_on": ["chest-test-1"]}'})
    with pytest.raises(InputError, match="trained on chest-test-1"):
        benchmarks.evaluate(
            f"{EXAMPLES}/methods.py:SmallNet@{tmp_path}/leak.safetensors", 0.1, protocol=tiny, cache=cache
        )


@pytest.mark.slow
def test_a_newcomer_is_ranked_against_the_baselines_with_no_training(cli, tmp_path, cache):
    words = ["benchmarks.validate", f"{EXAMPLES}/methods.py:median", "--dose", 0.1, "--cache", cache, "--out", "out"]
    printed = cli(*words, cwd=tmp_path).stdout
    scores = pd.read_csv(tmp_path / "out/scores.csv")
    assert {"median", "ldct", "gaussian", "dfcnn", "noise-aware"} <= set(scores.method)
    assert {"median", "noise-aware"} <= set(pd.read_csv(tmp_path / "out/detection.csv").method)
    assert "of the input's detectability" in printed
    assert not (tmp_path / "out/models").exists()
    assert "noise-aware" in (tmp_path / "out/report.html").read_text()


def test_a_library_on_the_path_is_imported_once(tmp_path, monkeypatch):
    from denoisers.loading.plugins import import_object, importable
    from denoisers.loading.specs import parse_spec

    for name, text in (
        ("elsewhere/a_library.py", ""),
        ("own/a_helper.py", ""),
        ("own/net.py", "import a_library, a_helper\nf = abs"),
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path / "elsewhere")
    spec = parse_spec(f"{tmp_path}/own/net.py:f")
    with importable(spec):
        import_object(spec)
    assert sys.modules.pop("a_library")
    assert "a_helper" not in sys.modules
