"""The ``run.json`` of a planned run."""

import platform

from benchmarks.data.cohort import REFERENCE_TEXTS
from benchmarks.data.conditions import Condition
from benchmarks.data.fingerprint import fingerprint, identity
from benchmarks.data.subjects import TRAIN, VALIDATION
from benchmarks.pipeline.config import RunConfig
from benchmarks.pipeline.plan import Plan
from benchmarks.runtime import installed_version, library_versions
from benchmarks.studies.registry import BUILT_IN
from ctsim.operators.backends import BACKENDS
from ctsim.support.errors import InputError
from ctsim.support.files import APPLICATION
from reports.results.metrics import find_criterion
from reports.results.record import DataRecord, MachineRecord, ProtocolView, RunRecord
from reports.results.schema import BUILT_IN_SCHEMAS, PERFUSION, SCORES, MetricInfo, TableSchema
from reports.results.vocabulary import IMAGES_STUDY, PIGLET_LAYOUT


def make_record(
    config: RunConfig, conditions: list[Condition], plan: Plan, metrics: list[MetricInfo], machine: MachineRecord
) -> RunRecord:
    """All that is known before the work, so with no date and no failures."""
    studies = [*plan.studies, *(study for study in config.studies if not study.has_trials)]
    tables = dict.fromkeys(table for study in studies for table in study.tables)
    if config.rank_by:
        _check_rank_by(config.rank_by, metrics, [*tables])
    versions = {APPLICATION: installed_version(APPLICATION) or "not installed", "python": platform.python_version()}
    return RunRecord(
        protocol=ProtocolView.model_validate(config.protocol.model_dump(mode="json")),
        fingerprint=fingerprint(conditions),
        identity=identity(conditions),
        studies=[study.name for study in studies],
        data=_data_record(conditions, plan),
        failed={},
        skipped={skip.title: skip.reason for skip in plan.skips},
        backend=BACKENDS[config.device],
        device=config.device,
        versions=versions | library_versions(),
        machine=machine,
        metrics=metrics,
        rank_by=config.rank_by,
        tables=[table for table in tables if table not in BUILT_IN_SCHEMAS],
    )


def _check_rank_by(column: str, metrics: list[MetricInfo], tables: list[TableSchema]) -> None:
    schema = find_criterion(column, metrics).schema
    has_scores = SCORES in tables or PERFUSION in tables  # a series' frames stand in for still images
    if schema not in (*tables, SCORES) or not has_scores:
        needed = {IMAGES_STUDY} | {study.name for study in BUILT_IN.values() if schema in study.tables}
        raise InputError(f"ranking by {column} needs --study {' '.join(sorted(needed))}")


def _data_record(conditions: list[Condition], plan: Plan) -> DataRecord:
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
    )
