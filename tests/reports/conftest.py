import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import benchmarks
from reports import read_results
from reports.results.format import frame_of
from reports.results.schema import ROW_KEY, MetricInfo, TableSchema


@pytest.fixture(scope="session")
def awkward_name():
    """A method's name that is special in CSV, HTML, Markdown and LaTeX."""
    return "=1+1 </script><img src=x onerror=alert(1)> \"'|*_$\\x{%&#~^ 噪"


@pytest.fixture(scope="session")
def folder(awkward_name, tiny, cache, tmp_path_factory):
    """A whole results folder, of a method that adds 20 HU."""
    out = tmp_path_factory.mktemp("report")
    benchmarks.evaluate(lambda hu: hu + 20, name=awkward_name, protocol=tiny, cache=cache, out=out)
    return out


@pytest.fixture(scope="session")
def baselines():
    return Path(benchmarks.__file__).with_name("baselines")


@pytest.fixture(scope="session")
def quick(baselines):
    return read_results(baselines / "quick")


@pytest.fixture
def small(quick):
    """The image scores of ldct, gaussian and redcnn at 10% dose, on twelve phantoms."""
    scores = quick.frames["scores"].query("dose == 0.1 and method in ('ldct', 'gaussian', 'redcnn')")
    record = quick.record.model_copy(update={"studies": ["images"]})
    return replace(quick, record=record, frames={"scores": scores})


@pytest.fixture
def outside(quick):
    """The results of a study from outside the suite, and of no other."""
    schema = TableSchema(
        "edges",
        (*ROW_KEY, "subject"),
        text=("organ",),
        compared="blur",
        title="Edge sharpness",
        metrics=(MetricInfo("blur", "Blur, mm", higher_is_better=False, digits=1),),
    )
    shared = {"variant": "", "train_dose": "none", "repeat": 0, "fold": 0, "condition": "baseline", "organ": "=liver"}
    rows = []
    for dose in (0.1, 0.5):
        for method, blurs in {"ldct": (4, 5, 6), "mine": (1, 2, 3), "gaussian": (7, 9, 11)}.items():
            for subject, blur in zip("abc", blurs, strict=True):
                rows.append(shared | {"method": method, "dose": dose, "subject": subject, "blur": blur})
    record = quick.record.model_copy(update={"studies": ["edges"], "tables": [schema]})
    return replace(quick, record=record, frames={"edges": frame_of(schema, pd.DataFrame(rows))})


@pytest.fixture
def page():
    """A browser's page, which must raise no error, open no dialog and ask for nothing beyond its file."""
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not program:
        pytest.skip("needs Chromium")
    trouble = []

    def on_dialog(dialog):
        trouble.append(dialog)
        dialog.dismiss()

    def on_request(request):
        if not request.url.startswith(("file:", "data:", "blob:")):
            trouble.append(request.url)

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program).new_page()
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("dialog", on_dialog)
        page.on("request", on_request)
        yield page
        assert not trouble
