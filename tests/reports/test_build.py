from dataclasses import replace

import pytest

from ctsim import InputError
from reports import merge
from reports.build import build_report, make_tables
from reports.rebuild import rebuild
from reports.render.style import Picture, panels
from reports.render.table import Table
from reports.results.format import write_numbers
from reports.results.schema import MetricInfo
from reports.sections.base import Section


class Edges(Section):
    name = "edges"
    title = "My edges"
    preface = "Measured at the liver."

    def tables(self, report):
        yield Table("shown", "A printed table", [{"Rows": str(len(report.results.frames["edges"]))}], printed=True)
        yield Table("quiet", "A quiet table", [{"Word": "hush"}])
        yield Table("empty", "An empty table", [])

    def figures(self, report):
        figure, _ = panels(1, height_in=1)
        yield Picture("profile", "An edge's profile.", figure)

    def answers(self, report):
        yield "Mine is the sharpest."

    def methods_sentences(self, report):
        yield "Edges were fitted."


def test_a_folder_alone_reports_an_outside_study_and_an_added_metric(small, outside, tmp_path):
    record = small.record.model_copy(update={"metrics": [MetricInfo("mae", "MAE, HU", False, 1)]})
    with_metric = replace(small, record=record, frames={"scores": small.frames["scores"].assign(mae=12.5)})
    write_numbers(merge([with_metric, outside]), tmp_path / "run")
    out = rebuild([tmp_path / "run"], tmp_path / "out")
    for name in ("summary.txt", "report.html"):
        assert "Edge sharpness at 10% dose" in (out / name).read_text()
        assert "MAE, HU ↓" in (out / name).read_text()
    assert "mine,2,1,best" in (out / "tables/edges_10pct.csv").read_text()


def test_a_given_section_replaces_the_summary_and_reaches_every_file(outside, tmp_path):
    build_report(outside, tmp_path, [Edges()])
    assert {path.stem for path in tmp_path.glob("tables/*")} == {"shown", "quiet"}
    assert (tmp_path / "figures/profile.png").exists()

    summary = (tmp_path / "summary.txt").read_text()
    assert summary.startswith("A printed table")
    assert summary.endswith("Mine is the sharpest.\n")
    assert "A quiet table" not in summary

    page = (tmp_path / "report.html").read_text()
    for text in ("My edges</h2>", "at the liver", "hush", "s profile.", "is the sharpest", "Edges were fitted.</p>"):
        assert text in page
    assert "Image quality" not in page


def test_two_tables_of_one_name_are_refused(small, outside):
    schema = replace(outside.record.tables[0], name="lung")
    record = small.record.model_copy(update={"tables": [schema]})
    results = replace(small, record=record, frames=small.frames | {"lung": outside.frames["edges"]})
    with pytest.raises(InputError, match="'images' and 'lung' both have a table named 'lung_10pct'"):
        make_tables(results)


def test_the_baselines_print_their_tables_study_by_study(quick):
    doses = ["50pct", "25pct", "10pct", "5pct"]
    studies = [["table1"], ["physics_texture", "physics_detection"], ["perfusion_stroke", "perfusion_table5"]]
    expected = [f"{table}_{dose}" for tables in studies for dose in doses for table in tables]
    assert [table.name for table in make_tables(quick) if table.printed] == expected
