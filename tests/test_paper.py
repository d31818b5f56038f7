"""The manual's way from a module and a folder of scans to a paper, with its own commands."""

import contextlib
import io
import json
import re
import shlex
import shutil
import subprocess

import pandas as pd
import pytest

import ctsim
from benchmarks import metrics, run
from ctsim import InputError
from ctsim.phantoms import make_phantom
from reports import __main__ as reports
from tests.conftest import ROOT

pytestmark = pytest.mark.slow
PAGE = (ROOT / "docs/paper.md").read_text()


def command(line, *more):
    """Run one of the page's commands in this process, and return what it printed."""
    _, _, module, *words = shlex.split(line)
    if module == "benchmarks.run":
        words = ["--scheduler", "here", *words]  # which spares starting the workers each time
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert not {"benchmarks.run": run, "reports": reports}[module].main([*words, *map(str, more)])
    return printed.getvalue()


@pytest.fixture(scope="module")
def folder(tmp_path_factory, tiny, cache):
    folder = tmp_path_factory.mktemp("paper")
    (folder / "mine.py").write_text(re.search("```python\n(.*?)```", PAGE, re.DOTALL)[1])
    (folder / "scans").mkdir()
    for seed in range(3):
        ctsim.save(make_phantom("abdomen", seed, size=128, slices=4).scan, folder / f"scans/{seed}.nii")
    shutil.copy(tiny, folder / "small.toml")
    with contextlib.chdir(folder):
        for line in re.search("```sh\n(.*?)```", PAGE, re.DOTALL)[1].splitlines():
            more = ["--cache", cache] if "benchmarks.run" in line else []
            more += ["--protocol", "small.toml"] if "--data" in line else []
            if "--rerun" in line:
                (folder / "small.toml").unlink()
            printed = command(line, *more)
    assert printed.splitlines()[-1].startswith("PSNR is the same as in final")
    return folder


@pytest.fixture(autouse=True)
def inside(folder, monkeypatch):
    monkeypatch.chdir(folder)


def test_the_table_figure_and_references_compile(folder):
    if not shutil.which("pdflatex"):
        pytest.skip("needs LaTeX")
    body = r"Table \ref{tab:main}\input{main}\includegraphics{figure}"
    body += r"\nocite{*}\bibliographystyle{plain}\bibliography{final/references}"
    preamble = r"\documentclass{article}\usepackage{booktabs,adjustbox}"
    (folder / "paper.tex").write_text(rf"{preamble}\begin{{document}}{body}\end{{document}}")
    for program in (["pdflatex", "-halt-on-error"], ["bibtex"], ["pdflatex", "-halt-on-error"]):
        done = subprocess.run([*program, "paper"], capture_output=True, text=True, stdin=subprocess.DEVNULL)
        assert done.returncode == 0, done.stdout[-2000:]
    assert "tab:main" in (folder / "paper.aux").read_text()
    assert "chen2017redcnn" in (folder / "paper.bbl").read_text()


def test_saved_images_are_those_that_were_scored(folder):
    scores = pd.read_csv("final/scores.csv").set_index(["method", "slice"]).psnr
    index = json.loads((folder / "final/images/index.json").read_text())
    assert {(one["key"]["method"], z) for one in index for z in one["slices"]} == set(scores.index)
    for one in index:
        images, references = (
            ctsim.io.read_volume(folder / "final/images" / one[name], False).hu for name in ("file", "reference")
        )
        for z, image, reference in zip(one["slices"], images, references, strict=True):
            assert metrics.score(image, reference)["psnr"] == pytest.approx(scores[one["key"]["method"], z], abs=1e-3)


def test_a_figure_takes_any_saved_slice_and_names_mistakes(folder):
    caption = command("python -m reports figure final --slice 2 --roi 30 30 20 --profile 0 0 63 63 --out other.pdf")
    assert "slice 2, at 25% dose" in caption
    for options, message in (
        ("--slice 9", "0, 1, 2, 3 of"),
        ("--roi 5 5 40", "does not fit"),
        ("--window 9 1", "lowest"),
    ):
        with pytest.raises(InputError, match=message):
            command(f"python -m reports figure final --out other.pdf {options}")
    (folder / "drawn.png").write_text("mine")
    with pytest.raises(InputError, match="not a file as the suite wrote it"):
        command("python -m reports figure final --out drawn.png")


def test_a_rerun_names_the_plug_in_and_the_data_that_differ(folder, cache, tmp_path, monkeypatch):
    record = json.loads((folder / "final/run.json").read_text())
    assert record["command"] == (
        "python -m benchmarks.run --protocol small.toml --dose 0.25 --methods mine.py:Net redcnn --study images "
        "--data scans --save-images"
    )
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "moved"))
    source = tmp_path / "moved/mine.py"
    source.write_text(source.read_text().replace("x - self", "x - 0.5 * self"))
    said = command("python -m benchmarks.run --rerun final --out changed --cache", cache)
    assert "Net: its code, weights or settings differ." in said
    assert "PSNR has moved for Net by" in said
    assert "redcnn:" not in said

    for seed in range(3):
        ctsim.save(make_phantom("abdomen", 9 + seed, size=128, slices=2).scan, tmp_path / f"other/{seed}.nii")
    said = command(
        "python -m benchmarks.run --rerun final --methods gaussian --out new --cache",
        cache,
        "--data",
        tmp_path / "other",
    )
    assert "The test data, physics or scoring differs: test subjects" in said
    assert "gaussian: what it learned from differs." in said
    assert str(tmp_path) not in (tmp_path / "moved/new/run.json").read_text()
    with pytest.raises(InputError, match=r"Give --data again: it was \.\.\./other"):
        command("python -m benchmarks.run --rerun new")
    with pytest.raises(InputError, match="takes no --dose"):
        command("python -m benchmarks.run --rerun final --dose 0.1")
