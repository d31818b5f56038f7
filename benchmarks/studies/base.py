"""What a study is, and what the planner hands it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmarks.data.conditions import Condition
from benchmarks.data.subjects import VALIDATION, Material, Subject
from benchmarks.engine.jobs import Job
from benchmarks.methods.config import MethodConfig
from benchmarks.protocol import Protocol
from benchmarks.runtime import make_job
from benchmarks.studies.factory import JobFactory
from benchmarks.studies.rows import MethodImages, ResultPart, RowKey, RowSetup
from denoisers.info import Variant
from denoisers.loading.specs import Spec
from reports.results.schema import TableSchema
from reports.results.vocabulary import INPUT_METHOD, SHARED_NOISE_REFERENCE

if TYPE_CHECKING:
    from reports.sections.base import Section


@dataclass(frozen=True, kw_only=True)
class Trial:
    """One study under one condition at one dose, which every method then meets."""

    study: "Study"
    condition: Condition
    dose: float
    jobs: JobFactory
    run_studies: tuple["Study", ...] = ()  # all that the run holds
    metrics: tuple[Spec, ...] = ()  # those that the user added

    @property
    def protocol(self) -> Protocol:
        """The protocol, with the condition's changes to the test."""
        return self.condition.test.protocol

    @property
    def subjects(self) -> list[Subject]:
        """The test subjects; none for a study that has its own test objects."""
        return self.condition.tested(self.study.material, self.dose) if self.study.material else []

    def prepared(self, subject: Subject, projections: bool = False) -> Job:
        """A test subject's images."""
        return self.jobs.prepared(self.condition.test, subject, self.dose, projections)


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """One method, fitted in one way, in a trial."""

    trial: Trial
    method: MethodConfig
    model: Job | None
    key: RowKey
    setup: RowSetup

    def denoised(self, prepared: Job, name: str) -> Job:
        """The method's raw output for prepared images, which belong to the subject or test object ``name``."""
        trial = self.trial
        return trial.jobs.denoised(self.method, self.model, prepared, name, trial.dose, trial.protocol.seed)

    def images(self, subject: Subject) -> MethodImages[Job]:
        """The method's images of a test subject, to be passed to a job that measures them."""
        prepared = self.trial.prepared(subject, self.method.needs_projections)
        keep = self.keep(subject.material)
        return MethodImages(prepared, self.denoised(prepared, subject.name), self.trial.dose, keep)

    def job(self, function: str, verb: str, *, cost: float = 0.2, **arguments: Any) -> Job:
        """A job that measures the method. ``function`` is ``MODULE:NAME``, and is given a folder and the arguments."""
        title = self.method.title
        return make_job(function, arguments, f"{verb} {title}", cost=cost, method=title)

    def part(self, output: Job, subject: str = "", images: MethodImages[Job] | None = None) -> ResultPart[Job]:
        """The rows that a job writes, as this method's."""
        return ResultPart(
            method=self.method.title, key=self.key, setup=self.setup, output=output, subject=subject, images=images
        )

    def scores(self, images: MethodImages[Job]) -> Job:
        """The job that gives a row of ``scores.csv`` for each slice."""
        trial = self.trial
        scoring = trial.protocol.scoring
        scores = self.job(
            "benchmarks.studies.scoring:score",
            "scoring",
            images=images,
            study=trial.study.name,
            lung_window=scoring.lung_window,
            conventions=scoring.conventions,
        )
        if not trial.metrics:
            return scores
        arguments = {"specs": trial.metrics, "scores": scores, "images": images}
        title = f"adding metrics for {self.method.title}"
        return make_job("benchmarks.studies.added_metrics:add", arguments, title, reusable=False)

    def keep(self, material: Material) -> Job | float:
        """The share of the removed noise to put back. Unless stated, it is tuned where the reference shares noise."""
        trial = self.trial
        learning = trial.condition.train
        spec = self.method.spec
        if spec.label == INPUT_METHOD:
            return 0.0
        if not isinstance(trial.protocol.scoring.keep, str):
            return trial.protocol.scoring.keep
        if trial.condition.test.reference != SHARED_NOISE_REFERENCE or spec.folder:
            return 0.0
        subjects = learning.having(VALIDATION, material, trial.dose)
        if learning.reference != SHARED_NOISE_REFERENCE or not subjects:
            return trial.dose  # no validation subject is like the test, so it is the share that theory gives
        validation = []
        for subject in subjects:
            prepared = trial.jobs.prepared(learning, subject, trial.dose)
            seed = learning.protocol.seed
            denoised = trial.jobs.denoised(self.method, self.model, prepared, subject.name, trial.dose, seed)
            validation.append(MethodImages(prepared, denoised, trial.dose))
        return self.job("benchmarks.studies.outputs:tune_keep", "tuning keep for", cost=0.3, validation=validation)


class Study:
    """One question that a run asks of every method. Your own sets ``name`` and ``tables``, and gives ``plan``.

    Attributes:
        name: What ``--study`` calls it.
        tables: The CSV files that it fills, with their row keys. The first is its main one.
        material: The kind of test subject that it takes; None if it has test objects of its own.
        has_trials: False for a study that only adds methods to the others.

    docs/contributing.md has an example.
    """

    name: str
    tables: tuple[TableSchema, ...]
    material: Material | None = Material.STILL
    has_trials = True

    def plan(self, evaluation: Evaluation) -> Iterable[ResultPart[Job]]:
        """The jobs that measure one method."""
        raise NotImplementedError

    def plan_references(self, trial: Trial) -> Iterable[ResultPart[Job]]:
        """The jobs for rows that belong to no method."""
        return ()

    def supports(self, condition: Condition) -> bool:
        """Whether the data has what the study needs."""
        return self.material is None or bool(condition.tested(self.material))

    def test_images(self, trial: Trial, projections: bool = False) -> dict[str, Job]:
        """The jobs that prepare what a method is run on, by the name under which that is exported."""
        return {subject.name: trial.prepared(subject, projections) for subject in trial.subjects}

    def default_methods(self) -> Sequence[str]:
        """The methods to run if it is asked for alone and none are named; by default the protocol's."""
        return ()

    def variants(self, methods: Sequence[MethodConfig]) -> Iterable[tuple[Spec, Variant]]:
        """Further methods that it adds to those of a run."""
        return ()

    def choose_samples(self, parts: Sequence[ResultPart[Job]]) -> list[ResultPart[Job]]:
        """Those of its parts of which the report shows pictures."""
        return []

    def write_samples(self, out: Path, parts: Sequence[ResultPart[Path]]) -> None:
        """Write the chosen parts' pictures into a results folder."""

    def section(self) -> "Section":
        """Its section of the report; by default, the means of its main table's metrics."""
        from reports.sections.summary import SummarySection

        return SummarySection(self.tables[0])
