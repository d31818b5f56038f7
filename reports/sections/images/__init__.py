"""The section on image quality."""

from collections.abc import Iterator

from reports.render.style import Picture
from reports.render.table import Table
from reports.results.vocabulary import IMAGES_STUDY
from reports.sections.base import Report, Section
from reports.sections.images.figures import comparison, psnr_against_detection, score_plots
from reports.sections.images.ranking import answer, pairs_table, rank_at, ranking_table
from reports.sections.images.scores import scores_by_dose
from reports.sections.images.tables import cost_table, dose_table, lung_tables, quality_table, regions_table


class ImagesSection(Section):
    """The ranking, paper A's Tables 1, 3 and 5, and the pictures. Without still images, it scores perfusion frames."""

    name = IMAGES_STUDY
    title = "Image quality"

    def tables(self, report: Report) -> Iterator[Table]:
        doses = scores_by_dose(report)
        for scores in doses:
            ranked = rank_at(report, scores)
            yield ranking_table(report.record, ranked, is_only_dose=len(doses) == 1)
            yield pairs_table(ranked)
            yield quality_table(report, scores)
            yield from lung_tables(report, scores)
            yield regions_table(scores)
        if doses:
            yield dose_table(report, doses)
        yield cost_table(report)

    def figures(self, report: Report) -> Iterator[Picture]:
        yield from psnr_against_detection(report)
        if report.image_samples:
            yield comparison(report.image_samples[0], report.names)
        yield from score_plots(report)

    def answers(self, report: Report) -> Iterator[str]:
        for scores in scores_by_dose(report):
            yield answer(rank_at(report, scores), report.record.newcomer)
