"""The ``run.json`` of a planned run."""

import platform

from benchmarks.data.cohort import REFERENCE_TEXTS
from benchmarks.data.conditions import Condition
from benchmarks.data.fingerprint import fingerprint, identity
from benchmarks.data.subjects import TRAIN, VALIDATION, Material
from benchmarks.methods.config import MethodConfig
from benchmarks.pipeline.config import RunConfig
from benchmarks.pipeline.plan import Plan
from benchmarks.pipeline.request import command_of, request_of
from benchmarks.runtime import installed_version, library_versions
from benchmarks.studies.registry import BUILT_IN
from ctsim.operators.backends import BACKENDS
from ctsim.support.errors import InputError
from ctsim.support.files import APPLICATION
from denoisers.recipe import Recipe
from reports.results.metrics import find_criterion
from reports.results.record import DataRecord, MachineRecord, ProtocolView, RecipeRecord, RunRecord, SplitRecord
from reports.results.schema import BUILT_IN_SCHEMAS, PERFUSION, SCORES, MetricInfo, TableSchema
from reports.results.vocabulary import IMAGES_STUDY, PIGLET_LAYOUT, VALIDATION_SPLIT


def make_record(
    config: RunConfig, conditions: list[Condition], plan: Plan, metrics: list[MetricInfo], machine: MachineRecord
) -> RunRecord:
    """All that is known before the work, so with no date and no failures."""
    studies = [*plan.studies, *(study for study in config.studies if not study.has_trials)]
    tables = dict.fromkeys(table for study in studies for table in study.tables)
    if config.rank_by:
        _check_rank_by(config.rank_by, metrics, [*tables])
    versions = {APPLICATION: installed_version(APPLICATION) or "not installed", "python": platform.python_version()}
    request = request_of(config)
    return RunRecord(
        request=request,
        command=command_of(request) if request else None,
        protocol=ProtocolView.model_validate(config.protocol.model_dump(mode="json")),
        fingerprint=fingerprint(conditions),
        identity=identity(conditions),
        studies=[study.name for study in studies],
        data=_data_record(config, conditions, plan),
        failed={},
        skipped={skip.title: skip.reason for skip in plan.skips},
        backend=BACKENDS[config.device],
        device=config.device,
        versions=versions | library_versions(),
        machine=machine,
        metrics=metrics,
        rank_by=config.rank_by,
        test=config.test,
        recipes={one.method.title: _recipe(one.method) for one in plan.evaluations if one.method.is_trained_network},
        tables=[table for table in tables if table not in BUILT_IN_SCHEMAS],
    )


def _check_rank_by(column: str, metrics: list[MetricInfo], tables: list[TableSchema]) -> None:
    schema = find_criterion(column, metrics).schema
    has_scores = SCORES in tables or PERFUSION in tables  # a series' frames stand in for still images
    if schema not in (*tables, SCORES) or not has_scores:
        needed = {IMAGES_STUDY} | {study.name for study in BUILT_IN.values() if schema in study.tables}
        raise InputError(f"ranking by {column} needs --study {' '.join(sorted(needed))}")


def _recipe(method: MethodConfig) -> RecipeRecord:
    recipe = Recipe(**method.recipe)
    is_own = method.info.has_own_optimisers
    return RecipeRecord(
        optimiser=None if is_own else recipe.optimiser,
        rate=None if is_own else recipe.rate,
        schedule=recipe.schedule,
        patch=None if method.needs_projections else max(recipe.patch, method.info.patch or 0),
    )


def _split(conditions: list[Condition], plan: Plan, material: Material) -> SplitRecord | None:
    """The subjects of one kind that any method learned from or was scored on."""
    learned: dict[str, set[str]] = {TRAIN: set(), VALIDATION: set()}
    for role, kind, name in plan.learned_from:
        if kind is material:
            learned[role].add(name)
    tested = set()
    if any(study.material is material for study in plan.studies):
        tested = {subject.name for one in conditions if one.is_main for subject in one.tested(material)}
    counts = SplitRecord(train=len(learned[TRAIN]), validation=len(learned[VALIDATION]), test=len(tested))
    return counts if counts.train or counts.validation or counts.test else None


def _data_record(config: RunConfig, conditions: list[Condition], plan: Plan) -> DataRecord:
    trained = conditions[0].train
    tested = conditions[0].test
    materials = {study.material for study in plan.studies if study.material}
    test_names = set()
    for condition in conditions:
        if condition.is_main:
            test_names |= {subject.name for material in materials for subject in condition.tested(material)}
    return DataRecord(
        layout=tested.layout,
        training_layout=trained.layout,
        reference=tested.reference,
        reference_text=REFERENCE_TEXTS[tested.reference],
        independent_subjects=tested.layout != PIGLET_LAYOUT,
        supplied_doses=sorted(tested.supplied_doses),
        train=trained.names(TRAIN),
        validation=trained.names(VALIDATION),
        test=sorted(test_names),
        split=VALIDATION_SPLIT if config.on_validation else None,
        stills=_split(conditions, plan, Material.STILL),
        series=_split(conditions, plan, Material.SERIES),
        kernel=tested.protocol.data.kernel,
        thickness_mm=tested.protocol.data.thickness_mm,
    )
