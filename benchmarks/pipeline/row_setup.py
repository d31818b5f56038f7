"""What a row says of its method: what it saw, and what it learned from."""

from dataclasses import dataclass, replace
from typing import Any

from benchmarks.data.fingerprint import subject_digest
from benchmarks.data.subjects import TRAIN, VALIDATION, Material, Subject
from benchmarks.methods.config import MethodConfig
from benchmarks.studies.factory import Fitting, JobFactory, pixel_budget
from benchmarks.studies.rows import RowSetup
from ctsim.constants import STANDARD_DOSES
from ctsim.support.seeds import digest
from reports.results.vocabulary import NOT_FITTED, PHANTOM_LAYOUT, TRAINING_DECLARED, TRAINING_UNKNOWN


@dataclass(frozen=True)
class _Training:
    label: str
    pixels: float | None
    remarks: tuple[str, ...] = ()  # where it is not the usual mix


def row_setup(method: MethodConfig, fitting: Fitting, follows_test_dose: bool, jobs: JobFactory) -> RowSetup:
    """The setup of a method's rows. If its training ``follows_test_dose``, the label is the same at every dose."""
    info = method.info
    if method.learns:
        training = _training_here(method, fitting, follows_test_dose, jobs)
    else:
        training = _training_elsewhere(method)
    notes = [info.note] if info.note else []
    notes += training.remarks
    if info.randomised or method.recipe.get("randomised"):
        notes.append("trained on more varied noise")
    return RowSetup(
        saw="exported files" if method.spec.folder else " + ".join(["image", *info.needs]),
        training=training.label,
        train_pixels=training.pixels,
        width=info.width,
        full_width=info.full_width,
        note="; ".join(notes),
    )


def _training_elsewhere(method: MethodConfig) -> _Training:
    info = method.info
    if not info.pretrained or info.parameter_count == 0:
        return _Training(NOT_FITTED, info.train_pixels)
    is_declared = info.trained_on is not None and info.train_pixels is not None
    return _Training(TRAINING_DECLARED if is_declared else TRAINING_UNKNOWN, info.train_pixels)


def _training_here(method: MethodConfig, fitting: Fitting, follows_test_dose: bool, jobs: JobFactory) -> _Training:
    cohort = fitting.cohort
    pixels = jobs.train_pixels(method, fitting) if method.is_trained else None
    doses = None if follows_test_dose else sorted(fitting.doses)
    if follows_test_dose:
        fitting = replace(fitting, doses=tuple(sorted({*cohort.protocol.doses, *cohort.supplied_doses})))
    subjects = learned_subjects(method, fitting, jobs)
    materials = {subject.material for subject in subjects}
    learned = sorted((subject.role, subject_digest(cohort, subject)) for subject in subjects)
    identity = digest(learned, _physics_of(fitting, doses, materials))[:8]

    source = "phantoms" if cohort.layout == PHANTOM_LAYOUT else "patients"
    count = len({subject.name for subject in subjects})
    level = "the test" if doses is None else "/".join(f"{dose * 100:g}" for dose in reversed(doses)) + "%"
    remarks = []
    if doses and len(doses) > 1 and doses != sorted(STANDARD_DOSES):
        remarks.append(f"trained at {level} dose")
    available = {subject.material for subject in cohort.subjects}
    if method.is_trained and not method.needs_series and materials < available:
        remarks.append("trained on series alone" if Material.SERIES in materials else "trained on still images alone")
    return _Training(f"{source} ({count} at {level} dose) {identity}", pixels, tuple(remarks))


def learned_subjects(method: MethodConfig, fitting: Fitting, jobs: JobFactory) -> list[Subject]:
    """Those on which a method is trained, tuned or selected."""
    roles = (TRAIN, VALIDATION) if method.info.uses_training else (VALIDATION,)
    subjects = {}
    for role in roles:
        for subject, _ in jobs.learned_from(method, fitting, role):
            subjects[subject.name, subject.material] = subject
    return list(subjects.values())


def _physics_of(fitting: Fitting, doses: list[float] | None, materials: set[Material]) -> list[Any]:
    """All beside the subjects that shapes what a method learns."""
    protocol = fitting.cohort.protocol
    settings: list[Any] = [protocol.seed, fitting.cohort.reference, pixel_budget(protocol), doses]
    if Material.STILL in materials:
        settings += [protocol.scanner, protocol.training.crop, protocol.scoring.crop, protocol.scoring.window]
    if Material.SERIES in materials:
        settings += [protocol.perfusion.scanner, protocol.perfusion.c_arm, protocol.scoring.perfusion_window]
    return settings
