"""The section on perfusion maps."""

from collections.abc import Iterator

from reports.render.style import Picture
from reports.render.table import Table
from reports.results.entries import data_note
from reports.results.record import RunRecord, ScannerView
from reports.results.samples import read_samples
from reports.results.vocabulary import BAYES_MAP_SAMPLES, BAYES_PREFIX, IMAGES_STUDY, MAP_SAMPLES, PERFUSION_STUDY
from reports.sections.base import Experiment, Report, Section
from reports.sections.perfusion.figures import errors_picture, maps_picture
from reports.sections.perfusion.stroke import has_both_estimators, stroke_sentence, stroke_tables
from reports.sections.perfusion.tables import errors_by_dose, lesion_table, method_tables, truth_tables


class PerfusionSection(Section):
    """Paper B's Tables 3 to 6 and Figure 6, the errors against known truth, and what they mean for lesions."""

    name = PERFUSION_STUDY
    title = "Perfusion"
    preface = "The maps are for research, not diagnosis."

    def tables(self, report: Report) -> Iterator[Table]:
        for errors in errors_by_dose(report):
            if has_both_estimators(errors):
                yield from stroke_tables(report, errors)
            yield from method_tables(report, errors)
            yield from truth_tables(report, errors)
            yield lesion_table(report, errors)

    def figures(self, report: Report) -> Iterator[Picture]:
        for sample in read_samples(report.results.folders, BAYES_MAP_SAMPLES)[:1]:
            yield maps_picture(report, sample, "perfusion_bayes_maps", BAYES_PREFIX)
        for sample in read_samples(report.results.folders, MAP_SAMPLES)[:1]:
            yield maps_picture(report, sample, "perfusion_maps", report.record.protocol.perfusion.analysis.method)
            yield errors_picture(report, sample)

    def answers(self, report: Report) -> Iterator[str]:
        for errors in errors_by_dose(report):
            if has_both_estimators(errors):
                yield stroke_sentence(report, errors)

    def methods_sentences(self, report: Report) -> Iterator[str]:
        if self.name in report.record.studies:
            analysis = report.record.protocol.perfusion.analysis
            ways = f"{analysis.method} deconvolution after {analysis.smoothing_mm:g} mm (FWHM) of smoothing"
            if any(map(has_both_estimators, errors_by_dose(report))):
                ways += ", and by a Bayesian fit of a transit model after adaptive pooling"
            yield f"Perfusion maps were computed by {ways}, with the arterial input scaled to the venous output's area."

    def experiment(self, report: Report) -> Experiment | None:
        record = report.record
        if self.name not in record.studies or IMAGES_STUDY in record.studies:
            return None
        return Experiment(
            note=data_note(report.results, perfusion=True),
            scanner=record.protocol.perfusion.scanner,
            window=record.protocol.scoring.perfusion_window,
            crop=None,
        )

    def own_scanner(self, record: RunRecord) -> ScannerView | None:
        return record.protocol.perfusion.scanner if self.name in record.studies else None
