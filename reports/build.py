"""From results to tables, figures and the page."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ctsim.support.errors import InputError
from ctsim.support.files import write_text
from reports.references import bibliography
from reports.render.pages import embedded_figure, render, viewer_data
from reports.render.style import styled
from reports.render.table import Table
from reports.results.folder import PAGE_FILE, REFERENCES_FILE, SUMMARY_FILE
from reports.results.format import Results
from reports.sections.base import Report, Section
from reports.sections.catalogue import sections_for
from reports.sections.methods import limits, main_experiment, methods_paragraph

SectionTables = dict[str, list[Table]]  # under each section's name, in the order of the page


@dataclass(frozen=True)
class _PageFigure:
    """A figure as the page holds it. ``source`` is a data URI."""

    caption: str
    source: str


@dataclass(frozen=True)
class _PageSection:
    """What the page shows under one heading."""

    name: str
    title: str
    answers: list[str]
    preface: str
    tables: list[Table]
    figures: list[_PageFigure]


def make_tables(results: Results, sections: Sequence[Section] = ()) -> list[Table]:
    """Every table that the results support.

    Args:
        results: A run, or several merged.
        sections: As for :func:`build_report`.

    Returns:
        The tables, section by section and from the highest dose down.

    >>> from importlib.resources import files
    >>> from reports import read_results
    >>> make_tables(read_results(files("benchmarks") / "baselines" / "quick"))[0].title
    'Ranking at 50% dose'
    """
    return _listed(_tables_by_section(Report(results), sections_for(results.record, sections)))


def build_report(results: Results, folder: Path, sections: Sequence[Section] = ()) -> None:
    """Write ``tables/``, ``figures/``, ``summary.txt``, ``references.bib`` and ``report.html``.

    Args:
        results: A run, or several merged.
        folder: Where to write.
        sections: Those of the run's studies. Each replaces the built-in or summary section of the same name, or else
            follows the others.

    Raises:
        InputError: If two tables have one name.
    """
    report = Report(results)
    sections = sections_for(results.record, sections)
    tables_of = _tables_by_section(report, sections)
    tables = _listed(tables_of)
    for table in tables:
        table.write(folder / "tables")

    printed = [table.text() for table in tables if table.printed]
    answers_of = {section.name: list(section.answers(report)) for section in sections}
    answers = [answer for found in answers_of.values() for answer in found]
    write_text(folder / SUMMARY_FILE, "\n".join([*printed, *answers]) + "\n")

    write_text(folder / REFERENCES_FILE, bibliography(results))

    page_sections = []
    for section in sections:
        below_heading = [table for table in tables_of[section.name] if not table.headline]
        figures = _save_figures(report, section, folder / "figures")
        if below_heading or figures:
            own_answers = answers_of[section.name]
            page_sections.append(
                _PageSection(section.name, section.title, own_answers, section.preface, below_heading, figures)
            )
    page = render(
        "report.html",
        run=results.record,
        answers=answers,
        headline_tables=[table for table in tables if table.headline],
        measured=main_experiment(report, sections).note,
        limits=limits(results.record, sections),
        viewer=viewer_data(report.image_samples, report.names),
        sections=page_sections,
        methods=methods_paragraph(report, sections),
    )
    write_text(folder / PAGE_FILE, page)


def _tables_by_section(report: Report, sections: Sequence[Section]) -> SectionTables:
    tables_of = {section.name: [table for table in section.tables(report) if table.rows] for section in sections}
    _check_names(tables_of)
    return tables_of


def _check_names(tables_of: SectionTables) -> None:
    """Refuse a table whose files would replace another's."""
    section_of: dict[str, str] = {}
    for section, tables in tables_of.items():
        for table in tables:
            if table.name in section_of:
                raise InputError(
                    f"the sections {section_of[table.name]!r} and {section!r} both have a table named "
                    f"{table.name!r}. Rename one"
                )
            section_of[table.name] = section


def _listed(tables_of: SectionTables) -> list[Table]:
    """All tables in one list, by the section that each is listed with, and then from the highest dose down."""
    groups: SectionTables = {section: [] for section in tables_of}
    for section, tables in tables_of.items():
        for table in tables:
            groups.setdefault(table.listed_with or section, []).append(table)
    listed = []
    for group in groups.values():
        listed += sorted(group, key=lambda table: math.inf if table.dose is None else -table.dose)
    return listed


def _save_figures(report: Report, section: Section, folder: Path) -> list[_PageFigure]:
    figures = []
    with styled():
        for picture in section.figures(report):
            picture.save(folder)
            figures.append(_PageFigure(picture.caption, embedded_figure(folder / f"{picture.name}.png")))
    return figures
