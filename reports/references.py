"""``references.bib``: the sources of the methods, metrics and data that some results used."""

import re
from pathlib import Path

from reports.results.format import Results
from reports.results.schema import DETECTION, SCORES
from reports.results.vocabulary import SIMULATED_REFERENCES, WILCOXON_TEST

LIBRARY = Path(__file__).with_name("references.bib")
SUITE = "lowdose-ct-suite"
OF_METHODS = {
    "bm3d": ("dabov2007", "makinen2020"),
    "bm3d-fast": ("dabov2007", "makinen2020"),
    "dfr": ("chen2017dfr",),
    "redcnn": ("chen2017redcnn",),
    "edcnn": ("liang2020",),
    "ctformer": ("wang2023",),
    "qae": ("fan2020",),
    "cncl": ("geng2022",),
    "ed-ducnn": ("li2022",),
    "ncs-unet": ("chen2022",),
    "dfcnn": ("li2023",),
    "pwls": ("nien2016",),
    "tips": ("mendrik2011",),
    "hypr": ("johnson2008",),
}
OF_LAYOUTS = {"mayo": ("mccollough2016",), "tcia": ("moen2021", "clark2013"), "piglet": ("yi2018",)}
OF_IMAGE_METRICS = ("wang2004", "xue2014", "zhang2011", "sheikh2006", "holm1979")


def library() -> dict[str, str]:
    """Every entry, by its key."""
    entries = LIBRARY.read_text(encoding="utf-8").strip().split("\n\n")
    return {re.split("[{,]", entry)[1]: entry for entry in entries}


def bibliography(results: Results) -> str:
    """BibTeX for what the results used. It cannot know the sources of a user's own methods and scans."""
    record = results.record
    keys = [SUITE]
    for layout in (record.data.training_layout, record.data.layout):
        keys += OF_LAYOUTS.get(layout, ())
    if record.data.reference in SIMULATED_REFERENCES:
        keys += ["joseph1982", "feldkamp1984"]
    for schema in results.schemas:
        rows = results.rows(schema)
        for method in rows.method.unique() if "method" in rows else ():
            keys += OF_METHODS.get(method, ())
    if len(results.rows(SCORES)):
        keys += OF_IMAGE_METRICS
    if record.test == WILCOXON_TEST:
        keys.append("wilcoxon1945")
    if len(results.rows(DETECTION)):
        keys.append("myers1987")
    entries = library()
    return "\n\n".join(entries[key] for key in dict.fromkeys(keys)) + "\n"
