"""The plan of the perfusion study."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmarks.data.subjects import Material
from benchmarks.engine.jobs import Job
from benchmarks.runtime import make_job
from benchmarks.studies.base import Evaluation, Study, Trial
from benchmarks.studies.rows import ResultPart, RowKey
from reports.results.schema import PERFUSION, SCORES
from reports.results.vocabulary import CONSTANT_MAP, NOISE_FREE, NORMAL_DOSE, NOT_FITTED, PERFUSION_STUDY

if TYPE_CHECKING:
    from reports.sections.base import Section


class PerfusionStudy(Study):
    """Compares the maps of each denoised series with those of the normal dose and, for phantoms, with the truth."""

    name = PERFUSION_STUDY
    tables = (PERFUSION,)
    material = Material.SERIES

    def plan(self, evaluation: Evaluation) -> Iterator[ResultPart[Job]]:
        trial = evaluation.trial
        stands_in_for_images = not any(SCORES in study.tables for study in trial.run_studies if study.has_trials)
        for subject in trial.subjects:
            images = evaluation.images(subject)
            frame_scores = evaluation.scores(images)
            maps = evaluation.job(
                "benchmarks.studies.perfusion.maps:score_method",
                "maps of",
                images=images,
                frame_scores=frame_scores,
                references=_reference_maps(trial, images.prepared),
                analysis=trial.protocol.perfusion.analysis,
            )
            yield evaluation.part(maps, subject.name, images)
            if stands_in_for_images:
                yield evaluation.part(frame_scores)

    def plan_references(self, trial: Trial) -> Iterator[ResultPart[Job]]:
        """The normal-dose series, and a phantom's noise-free one, are analysed as methods' outputs are.

        A constant map is the floor.
        """
        if not trial.condition.is_main:
            return
        for subject in trial.subjects:
            prepared = trial.prepared(subject)
            shared = {
                "prepared": prepared,
                "references": _reference_maps(trial, prepared),
                "analysis": trial.protocol.perfusion.analysis,
            }
            names = (NORMAL_DOSE, NOISE_FREE) if subject.phantom else (NORMAL_DOSE,)
            for name in (*names, CONSTANT_MAP):
                key = RowKey(
                    method=name,
                    variant="",
                    train_dose=NOT_FITTED,
                    repeat=0,
                    fold=trial.condition.fold,
                    condition=trial.condition.name,
                    dose=trial.dose,
                )
                yield ResultPart(
                    method="", key=key, setup=None, output=_scoring_job(name, shared), subject=subject.name
                )

    def choose_samples(self, parts: Sequence[ResultPart[Job]]) -> list[ResultPart[Job]]:
        """The first subject's maps, under the first condition."""
        first = parts[0]
        return [
            part
            for part in parts
            if part.key.method != CONSTANT_MAP
            if part.subject == first.subject and part.key.condition == first.key.condition and part.key.repeat == 0
        ]

    def write_samples(self, out: Path, parts: Sequence[ResultPart[Path]]) -> None:
        from benchmarks.studies.perfusion.samples import write_samples

        write_samples(out, parts)

    def section(self) -> "Section":
        from reports.sections.perfusion import PerfusionSection

        return PerfusionSection()


def _scoring_job(name: str, arguments: dict[str, Any]) -> Job:
    if name == CONSTANT_MAP:
        return make_job("benchmarks.studies.perfusion.maps:score_constant", arguments, "constant maps")
    return make_job("benchmarks.studies.perfusion.maps:score_reference", arguments | {"name": name}, f"maps of {name}")


def _reference_maps(trial: Trial, prepared: Job) -> Job:
    """It is a check too, since a series with no bolus shows only here."""
    arguments = {"prepared": prepared, "analysis": trial.protocol.perfusion.analysis}
    function = "benchmarks.studies.perfusion.maps:analyse_references"
    return make_job(function, arguments, "reference maps", cost=0.4, is_check=True)
