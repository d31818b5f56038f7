"""The conditions of a run: what each trains on and tests on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchmarks.data.cohort import Cohort
from benchmarks.data.index import THUMBNAILS_FILE, DatasetIndex
from benchmarks.data.inputs import inputs_of
from benchmarks.data.overlap import check_apart
from benchmarks.data.split import folds, phantom_cohort, real_cohort
from benchmarks.data.subjects import ROLES, TEST, VALIDATION, Material, Subject
from benchmarks.engine.runner import Runner
from benchmarks.protocol import Protocol
from benchmarks.runtime import file_signatures, make_job
from ctsim.support.cli import log
from ctsim.support.errors import InputError
from ctsim.support.files import files_under
from reports.results.vocabulary import BASELINE, MAIN_CONDITIONS, MATCHED_SUFFIX, TEST_DATA

MAX_WARNINGS = 20
MAX_NAMES_LISTED = 10
# Test data is taken as it comes, whatever the protocol asks of the training data.
ANY_DATA: dict[str, Any] = {
    "data": {"layout": None, "thickness_mm": None, "kernel": None, **{role: [] for role in ROLES}}
}


@dataclass(frozen=True)
class Condition:
    """One pairing of training data and test data."""

    label: str  # the baseline, the test data, or a shift's name
    train: Cohort
    test: Cohort
    fold: int = 0
    is_matched: bool = False  # methods are fitted under the test's condition too, to show what a mismatch costs
    only: frozenset[str] | None = None  # of the test subjects

    @property
    def name(self) -> str:
        """What its rows have in the column ``condition``."""
        return self.label + MATCHED_SUFFIX if self.is_matched else self.label

    @property
    def is_main(self) -> bool:
        """Whether it is the run's own test, and not a shift from it or a control."""
        return self.name in MAIN_CONDITIONS

    def tested(self, material: Material, dose: float | None = None) -> list[Subject]:
        """The test subjects."""
        subjects = self.test.having(TEST, material, dose)
        return [subject for subject in subjects if self.only is None or subject.name in self.only]


@dataclass(frozen=True)
class _Source:
    """A surveyed folder or manifest."""

    path: Path
    index: DatasetIndex
    thumbnails: Path

    def cohort(self, protocol: Protocol, all_test: bool = False) -> Cohort:
        return real_cohort(protocol, self.index, self.path, self.thumbnails, all_test)


def make_conditions(
    protocol: Protocol,
    runner: Runner,
    *,
    data: Path | None = None,
    test_data: Path | None = None,
    shifts: Sequence[str] = (),
) -> list[Condition]:
    """Survey and split the data, which is the protocol's phantoms unless given. The main conditions come first."""
    source = _survey(data, protocol, runner) if data else None
    cohort = _cohort(protocol, source)
    described = [(source, cohort)]
    if test_data:
        if protocol.folds > 1 or shifts:
            raise InputError("--test-data cannot be combined with folds or shifts")
        lenient = protocol.changed(ANY_DATA)
        test_source = _survey(test_data, lenient, runner)
        conditions = _on_other_data(cohort, test_source, lenient)
        described.append((test_source, conditions[0].test))
    else:
        conditions = [Condition(BASELINE, one, one, fold) for fold, one in enumerate(folds(cohort, protocol.folds))]
    for name in shifts:
        conditions += _shifted(name, cohort, source)
    for condition in conditions:
        tested = [subject for material in Material for subject in condition.tested(material)]
        check_apart(condition.train, condition.test, tested)
    for found, split in described:
        if found:
            log.info(_describe(found, split))
    return conditions


def on_validation(condition: Condition) -> Condition:
    """The same training, scored on its validation subjects.

    They get other noise than methods were tuned on, and the physics study gets other bodies than in a test.
    """
    cohort = condition.test
    subjects = [subject for subject in cohort.subjects if subject.role != TEST]
    subjects = [replace(subject, role=TEST) if subject.role == VALIDATION else subject for subject in subjects]
    protocol = cohort.protocol.changed({"seed": f"{cohort.protocol.seed} {VALIDATION}"})
    return replace(condition, test=replace(cohort, protocol=protocol, subjects=tuple(subjects)))


def _cohort(protocol: Protocol, source: _Source | None) -> Cohort:
    return source.cohort(protocol) if source else phantom_cohort(protocol)


def _on_other_data(trained: Cohort, source: _Source, protocol: Protocol) -> list[Condition]:
    """Every subject is tested. If there are enough, methods are also fitted on that data's own split."""
    tested = source.cohort(protocol, all_test=True)
    conditions = [Condition(TEST_DATA, trained, tested)]
    if len(source.index.subjects) >= len(ROLES):
        own = source.cohort(protocol)
        conditions.append(Condition(TEST_DATA, own, tested, is_matched=True, only=frozenset(own.names(TEST))))
    return conditions


def _shifted(name: str, unshifted: Cohort, source: _Source | None) -> list[Condition]:
    protocol = unshifted.protocol
    shift = protocol.shifts[name]
    if source and (not unshifted.is_simulated or "phantoms" in shift.train | shift.test):
        raise InputError(
            f"the shift {name!r} changes the simulation or the phantoms, so it does not apply to {source.path}"
        )
    trained = _cohort(protocol.changed(shift.train), source)
    tested = _cohort(protocol.changed(shift.test), source)
    return [Condition(name, trained, tested), Condition(name, tested, tested, is_matched=True)]


def _survey(path: Path, protocol: Protocol, runner: Runner) -> _Source:
    files = [file for place in inputs_of(path) for file in files_under(place)]
    wanted = protocol.data
    arguments = {"path": path, "thickness_mm": wanted.thickness_mm, "kernel": wanted.kernel, "layout": wanted.layout}
    job = make_job("benchmarks.data.survey:survey", arguments, "reading the data", extra_key=file_signatures(files))
    runner.run([job], here=True, quiet=True)
    index = runner.output(job, DatasetIndex)
    for warning in index.warnings[:MAX_WARNINGS]:
        log.warning(f"warning: {warning}")
    if len(index.warnings) > MAX_WARNINGS:
        log.warning(f"warning: and {len(index.warnings) - MAX_WARNINGS} more like these")
    return _Source(path, index, runner.folder(job) / THUMBNAILS_FILE)


def _describe(source: _Source, cohort: Cohort) -> str:
    index = source.index
    volumes = [volume for subject in index.subjects for volume in subject.volumes]
    paired_slices: Counter[float] = Counter()
    for volume in volumes:
        paired_slices.update(dict.fromkeys(volume.low, volume.slices))
    pairs = "".join(f"; {count} paired at {dose:.0%} dose" for dose, count in sorted(paired_slices.items()))
    slices = sum(volume.slices for volume in volumes)
    lines = [
        f"{source.path}: {index.layout} of {len(index.subjects)} subject(s), {slices} slices{pairs}{index.skipped}"
    ]
    for role in ROLES:
        members = [subject for subject in cohort.subjects if subject.role == role]
        if not members:
            continue
        used = sum(len(run.scored) for subject in members for run in cohort.slice_runs(subject))
        names = [subject.name for subject in members[:MAX_NAMES_LISTED]]
        if len(members) > MAX_NAMES_LISTED:
            names.append("...")
        lines.append(f"  {role}: {used} slices of {len(members)} subject(s): {', '.join(names)}")
    return "\n".join(lines)
