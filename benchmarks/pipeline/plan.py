"""Every row of a run, and the jobs behind each."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from benchmarks.data.conditions import Condition
from benchmarks.data.subjects import VALIDATION, Material
from benchmarks.engine.jobs import Job
from benchmarks.exchange.names import item_prefix, slug
from benchmarks.methods.config import MethodConfig
from benchmarks.pipeline.config import RunConfig, TrainDose
from benchmarks.pipeline.contents import ModelPart
from benchmarks.pipeline.row_setup import learned_subjects, row_setup
from benchmarks.studies.base import Evaluation, Study, Trial
from benchmarks.studies.factory import Fitting, JobFactory
from benchmarks.studies.registry import find_study, usual_study
from benchmarks.studies.rows import ResultPart, RowKey, RowSetup
from ctsim.support.cli import log
from ctsim.support.errors import InputError
from denoisers.loading.metadata import ALL_STUDIES
from denoisers.needs import unmet_need
from reports.results.schema import METHOD_KEY
from reports.results.vocabulary import BASELINE, MATCHED_DOSE, MIXED_DOSES, NOT_FITTED

COST_COLUMNS = (*METHOD_KEY, "width", "full_width")


@dataclass(frozen=True)
class Skip:
    """A method that a study cannot run."""

    method: str
    study: str
    reason: str

    @property
    def title(self) -> str:
        """What was skipped, in messages."""
        return f"{self.method}, {self.study} study"


@dataclass
class Plan:
    """All that a run will do."""

    studies: list[Study]  # those with trials of their own
    evaluations: list[Evaluation] = field(default_factory=list)
    results: list[tuple[Study, ResultPart[Job]]] = field(default_factory=list)
    costs: dict[str, ResultPart[Job]] = field(default_factory=dict)  # by the network's title
    models: list[ModelPart[Job]] = field(default_factory=list)
    skips: list[Skip] = field(default_factory=list)
    learned_from: set[tuple[str, Material, str]] = field(default_factory=set)  # role, kind and name, for the main test


def studies_to_run(config: RunConfig, main: Condition) -> list[Study]:
    """The studies that were asked for, which must be possible; or else those of the protocol's that are."""
    asked = [study for study in config.studies if study.has_trials]
    for study in asked:
        if not study.supports(main):
            needed = study.material.value if study.material else "other data"
            data = config.test_data or config.data
            raise InputError(f"the {study.name} study needs {needed}, and the test subjects of {data} have none")
    if asked:
        return asked
    defaults = [find_study(name) for name in config.protocol.studies]
    possible = [study for study in defaults if study.has_trials and study.supports(main)]
    return possible or _usual_studies(main)


def _usual_studies(condition: Condition) -> list[Study]:
    return [usual_study(material) for material in Material if condition.tested(material)]


def make_plan(config: RunConfig, conditions: list[Condition], methods: list[MethodConfig], jobs: JobFactory) -> Plan:
    """Cross the conditions, studies, doses, methods, training doses and repeats."""
    planner = _Planner(config, jobs, Plan(studies_to_run(config, conditions[0])))
    plan = planner.plan
    for study in plan.studies:
        if study.material is None and config.data_paths:
            log.info(f"the {study.name} study scans its own test objects, not those of {config.data_paths[-1]}")
    for trial in planner.trials(conditions):
        for method in methods:
            planner.add_method(trial, method)
        plan.results += [(trial.study, part) for part in trial.study.plan_references(trial)]
    for method in methods:
        planner.review_skips(method)
    return plan


@dataclass
class _Planner:
    config: RunConfig
    jobs: JobFactory
    plan: Plan
    _setups: dict[tuple[str, Fitting, bool], RowSetup] = field(default_factory=dict)

    def trials(self, conditions: list[Condition]) -> Iterator[Trial]:
        """A main condition meets every study. A shifted one needs only one, for its scores."""
        for condition in conditions:
            studies = self.plan.studies if condition.is_main else _usual_studies(condition)[:1]
            for study in studies:
                for dose in self.config.doses:
                    trial = Trial(
                        study=study,
                        condition=condition,
                        dose=dose,
                        jobs=self.jobs,
                        run_studies=tuple(self.plan.studies),
                        metrics=self.config.metrics,
                    )
                    if trial.subjects or study.material is None:
                        yield trial
                    elif condition.is_main:
                        offered = sorted(condition.test.supplied_doses)
                        raise InputError(f"no test subject has images at the dose {dose:g}; the data has {offered}")

    def add_method(self, trial: Trial, method: MethodConfig) -> None:
        """Plan a method's rows in a trial, or note why it has none."""
        if reason := _why_not(method, trial):
            skip = Skip(method.title, trial.study.name, reason)
            if all(other.title != skip.title for other in self.plan.skips):
                self.plan.skips.append(skip)
            return
        if trial.condition.is_matched and not method.learns:
            return
        _check_unseen(method, trial)
        repeats = self.config.repeats if method.is_trained else 1
        for label, doses in self._trainings(method, trial).items():
            for repeat in range(repeats):
                material = trial.study.material or Material.STILL
                fitting = Fitting(trial.condition.train, doses, material, repeat, trial.condition.fold)
                self._add_evaluation(trial, method, label, fitting)

    def review_skips(self, method: MethodConfig) -> None:
        """Refuse returned images that serve no study, and drop the skips that anyone would expect."""
        has_rows = any(evaluation.method is method for evaluation in self.plan.evaluations)
        own = [skip for skip in self.plan.skips if skip.method == method.title]
        if method.spec.folder and not has_rows:
            raise InputError(f"{method.spec.source}: {own[0].reason}")
        if method.needs_series and (has_rows or not self.config.methods_were_named):
            self.plan.skips = [skip for skip in self.plan.skips if skip not in own]

    def _trainings(self, method: MethodConfig, trial: Trial) -> dict[str, tuple[float, ...]]:
        """The doses at which a method is fitted for a trial, under each ``train_dose`` of its rows."""
        if not method.learns:
            return {NOT_FITTED: ()}
        asked = list(self.config.train_doses)
        if not method.is_trained:  # a filter is always tuned at the test dose too, which is its best shot
            asked = [how for how in asked if how != MIXED_DOSES] + [MATCHED_DOSE]
        if self.config.train_doses == self.config.doses == (trial.dose,):  # which it is already
            asked = [how for how in asked if how != MATCHED_DOSE]
        return dict(_training(how, trial) for how in asked)

    def _add_evaluation(self, trial: Trial, method: MethodConfig, train_dose: str, fitting: Fitting) -> None:
        key = RowKey(
            method=method.spec.label,
            variant=method.variant,
            train_dose=train_dose,
            repeat=fitting.repeat,
            fold=fitting.fold,
            # A study's own test objects are the same for any test data.
            condition=trial.condition.name if trial.study.material else BASELINE,
            dose=trial.dose,
        )
        model = self.jobs.model(method, fitting)
        setup = self._setup(method, fitting, train_dose == MATCHED_DOSE)
        evaluation = Evaluation(trial=trial, method=method, model=model, key=key, setup=setup)
        self.plan.evaluations.append(evaluation)
        self.plan.results += [(trial.study, part) for part in trial.study.plan(evaluation)]
        if model and trial.condition.is_main:
            subjects = learned_subjects(method, fitting, self.jobs)
            self.plan.learned_from |= {(subject.role, subject.material, subject.name) for subject in subjects}
        if model:
            stored_key = replace(key, condition=BASELINE) if trial.condition.is_main else key
            study = ALL_STUDIES if method.is_trained else usual_study(fitting.material).name
            self.plan.models.append(ModelPart(method.title, stored_key, fitting.doses, study, model))
        if method.is_image_network and trial.condition.is_main and method.title not in self.plan.costs:
            cost = method.job(
                "benchmarks.methods.costs:measure_cost", "timing", 1, device=self.jobs.device, model=model
            )
            self.plan.costs[method.title] = replace(evaluation.part(cost), only=COST_COLUMNS)

    def _setup(self, method: MethodConfig, fitting: Fitting, follows_test_dose: bool) -> RowSetup:
        key = (method.title, replace(fitting, repeat=0), follows_test_dose)
        if key not in self._setups:
            self._setups[key] = row_setup(method, fitting, follows_test_dose, self.jobs)
        return self._setups[key]


def _training(how: TrainDose, trial: Trial) -> tuple[str, tuple[float, ...]]:
    """A row's ``train_dose``, and the doses that it stands for."""
    cohort = trial.condition.train
    if not isinstance(how, str):
        return f"{how:g}", (how,)
    can_be_matched = any(cohort.having(VALIDATION, material, trial.dose) for material in Material)
    if how == MATCHED_DOSE and can_be_matched:
        return MATCHED_DOSE, (trial.dose,)
    doses = tuple(cohort.protocol.doses)
    return MIXED_DOSES if len(doses) > 1 else f"{doses[0]:g}", doses


def _why_not(method: MethodConfig, trial: Trial) -> str | None:
    condition = trial.condition
    if method.spec.folder:
        if not condition.is_main:
            return "images from elsewhere cover the main test only"
        names = list(trial.study.test_images(trial))
        if any(method.returned_files(f"{slug(name)}_") for name in names):
            return None
        return f"holds none of the exported files, whose names begin like {item_prefix(names[0], trial.dose)}"
    has_series = trial.study.material is Material.SERIES
    has_projections = trial.study.material is None or condition.test.is_simulated
    if method.learns:
        has_series = has_series and bool(condition.train.having(VALIDATION, Material.SERIES))
        has_projections = has_projections and condition.train.is_simulated
    return unmet_need(method.info.needs, has_series, has_projections)


def _check_unseen(method: MethodConfig, trial: Trial) -> None:
    seen = {name.lower() for name in method.info.trained_on or ()}
    for subject in trial.subjects:
        if subject.name.lower() in seen:
            raise InputError(f"{method.title} was trained on {subject.name}, so it cannot be scored on that subject")
