"""The plan of the physics study."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from benchmarks.data.cohort import Cohort
from benchmarks.data.subjects import Material, SliceRun, Subject
from benchmarks.engine.jobs import Job
from benchmarks.runtime import make_job
from benchmarks.studies.base import Evaluation, Study, Trial
from benchmarks.studies.physics.wanted import RealSlices, WantedObjects
from benchmarks.studies.rows import MethodImages, ResultPart
from reports.results.schema import CURVES, DETECTION, PHYSICS
from reports.results.vocabulary import PHYSICS_STUDY

if TYPE_CHECKING:
    from reports.sections.base import Section

GOLDEN_RATIO = 1.618034


class PhysicsStudy(Study):
    """Measures bias, noise texture and resolution in water, and the detection of lesions in water and in anatomy."""

    name = PHYSICS_STUDY
    tables = (PHYSICS, DETECTION, CURVES)

    def test_images(self, trial: Trial, projections: bool = False) -> dict[str, Job]:
        return {
            self.name: scanned_objects(trial.condition.test, trial.subjects, trial.dose, trial.jobs.device, projections)
        }

    def plan(self, evaluation: Evaluation) -> Iterator[ResultPart[Job]]:
        trial = evaluation.trial
        if trial.condition.fold > 0 and trial.subjects[0].phantom:  # every fold would meet the same objects
            return
        given = self.test_images(trial, evaluation.method.needs_projections)[self.name]
        measured = evaluation.job(
            "benchmarks.studies.physics.measurement:measure",
            "measuring",
            cost=1,
            images=MethodImages(
                prepared=self.test_images(trial)[self.name],
                denoised=evaluation.denoised(given, self.name),
                dose=trial.dose,
                keep=evaluation.keep(Material.STILL),  # so that d′ is that of the images whose PSNR stands beside it
            ),
        )
        yield evaluation.part(measured)

    def section(self) -> "Section":
        from reports.sections.physics import PhysicsSection

        return PhysicsSection()


def scanned_objects(cohort: Cohort, subjects: Sequence[Subject], dose: float, device: str, projections: bool) -> Job:
    """The test objects at a dose, with lesions in these subjects if they are real."""
    protocol = cohort.protocol
    wanted = WantedObjects(
        dose=dose,
        ladder=tuple(sorted({1.0, dose, *protocol.doses})),
        scanner=protocol.scanner,
        realisations=protocol.physics_realisations,
        detection=protocol.detection,
        real=tuple(_real_slices(cohort, subject) for subject in subjects if not subject.phantom),
        body_scale=protocol.phantoms.scale or 1.0,
        simulate=cohort.is_simulated,
        seed=protocol.seed,
        projections=projections,
        device=device,
    )
    return make_job("benchmarks.studies.physics.objects:prepare", {"wanted": wanted}, "scanning test objects", cost=20)


def _real_slices(cohort: Cohort, subject: Subject) -> RealSlices:
    """Its scored slices in an order that spreads any first few, each between both its neighbours or else alone."""
    runs = []
    for run in cohort.slice_runs(subject):
        for z in run.scored:
            reach = int(run.start < z < run.stop - 1)
            runs.append(SliceRun(run.volume, z - reach, z + reach + 1, (z,)))
    order = sorted(range(len(runs)), key=lambda number: (number + 1) * GOLDEN_RATIO % 1)
    return RealSlices(subject.name, subject.volumes, tuple(runs[number] for number in order))
