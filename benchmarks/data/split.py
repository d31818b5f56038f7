"""Giving each subject a role: training, validation or test."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.data.cohort import Cohort
from benchmarks.data.index import DatasetIndex
from benchmarks.data.subjects import ROLES, TEST, TRAIN, VALIDATION, BodyRecipe, Material, StrokeRecipe, Subject
from benchmarks.protocol import Protocol
from ctsim.support.cli import log
from ctsim.support.errors import InputError
from ctsim.support.seeds import derive_seed, digest
from reports.results.vocabulary import NOISE_FREE_REFERENCE, PHANTOM_LAYOUT, SHARED_NOISE_REFERENCE

HELD_OUT_SHARES = {TEST: 0.2, VALIDATION: 0.1}  # of each stratum, in the order in which they are taken
MAX_NAMES_LISTED = 8

Roles = dict[str, str]  # by the subject's name


def phantom_cohort(protocol: Protocol) -> Cohort:
    """The protocol's phantoms. A name fixes a phantom, whatever else is in the cohort."""
    subjects = []
    for role in ROLES:
        subjects += [_body(protocol, role, number) for number in range(getattr(protocol.phantoms, role))]
        if protocol.data.reference == NOISE_FREE_REFERENCE:  # from which the perfusion study makes its standards
            subjects += [_stroke(protocol, role, number) for number in range(getattr(protocol.perfusion, role))]
    return Cohort(protocol, tuple(subjects), PHANTOM_LAYOUT, protocol.data.reference)


def _body(protocol: Protocol, role: str, number: int) -> Subject:
    phantoms = protocol.phantoms
    turn, place = divmod(number, len(phantoms.anatomies))
    anatomy = phantoms.anatomies[place]
    name = f"{anatomy}-{role}-{turn + 1}"
    shared = phantoms.model_dump(exclude={*ROLES, "anatomies"})
    recipe = BodyRecipe(**shared, anatomy=anatomy, seed=derive_seed(protocol.seed, name))
    return Subject(name=name, role=role, material=Material.STILL, phantom=recipe)


def _stroke(protocol: Protocol, role: str, number: int) -> Subject:
    name = f"stroke-{role}-{number + 1}"
    perfusion = protocol.perfusion
    recipe = StrokeRecipe(
        **perfusion.model_dump(include={"size", "fineness", "slices", "thickness_mm", "frames", "dt_s", "dispersion"}),
        pattern=perfusion.patterns[number % len(perfusion.patterns)] if perfusion.stroke else "healthy",
        residue=perfusion.residues[number % len(perfusion.residues)],
        seed=derive_seed(protocol.seed, name),
    )
    return Subject(name=name, role=role, material=Material.SERIES, phantom=recipe)


def real_cohort(
    protocol: Protocol, index: DatasetIndex, path: Path, thumbnails: Path | None = None, all_test: bool = False
) -> Cohort:
    """A surveyed data set, split as the protocol or the manifest says, or else by a hash of each subject's name."""
    if protocol.data.layout not in (None, index.layout) and not all_test:
        raise InputError(
            f"{path}: the protocol {protocol.name} needs the {protocol.data.layout} download, but this is a "
            f"{index.layout}"
        )
    subjects = _subjects_of(index)
    if all_test:
        roles = {subject.name: TEST for subject in subjects}
    else:
        roles = assign_roles(protocol, subjects, path)
    reference = index.noise
    if reference is None:
        reference = SHARED_NOISE_REFERENCE if protocol.data.acquisition == "reduce-dose" else NOISE_FREE_REFERENCE
    return Cohort(protocol, _with_roles(subjects, roles), index.layout, reference, thumbnails)


def _subjects_of(index: DatasetIndex) -> list[Subject]:
    """A subject's still images and its series count apart, under one name."""
    subjects = []
    for found in index.subjects:
        for material in Material:
            volumes = tuple(volume for volume in found.volumes if volume.is_series == (material is Material.SERIES))
            if volumes:
                role = found.role or ""
                subjects.append(
                    Subject(name=found.name, role=role, material=material, volumes=volumes, marks=found.marks)
                )
    return subjects


def _with_roles(subjects: Sequence[Subject], roles: Roles) -> tuple[Subject, ...]:
    return tuple(replace(subject, role=roles[subject.name]) for subject in subjects if subject.name in roles)


def assign_roles(protocol: Protocol, subjects: Sequence[Subject], path: Path) -> Roles:
    """The roles that the protocol lists, or else the manifest; the other subjects fill the roles that are left.

    If the protocol lists its training subjects, no others take part.
    """
    roles = _listed_roles(protocol, subjects, path)
    if not roles:
        roles = {subject.name: subject.role for subject in subjects if subject.role}
    unfilled = {role for role in ROLES if role not in roles.values()}
    free = [] if protocol.data.train else [subject for subject in subjects if subject.name not in roles]
    if not free and unfilled == {VALIDATION}:  # it is carved out of the training subjects
        free = [subject for subject in subjects if roles.get(subject.name) == TRAIN]
    for names in strata(free, protocol.seed):
        roles |= _split_stratum(names, unfilled)
    if set(roles.values()) != set(ROLES):
        count = len({subject.name.lower() for subject in subjects})
        raise InputError(
            f"{path}: too few subjects to split: found {count}, but training, validation and test need one each. "
            "To score on these alone, give them as --test-data"
        )
    return roles


def _listed_roles(protocol: Protocol, subjects: Sequence[Subject], path: Path) -> Roles:
    present = {subject.name.lower(): subject.name for subject in subjects}
    listed = [(name, role) for role in ROLES for name in getattr(protocol.data, role)]
    if len({name.lower() for name, _ in listed}) < len(listed):
        raise InputError(
            f"the protocol {protocol.name} lists a subject twice; a model may not be scored on one it was trained on"
        )
    absent_tests = [name for name in protocol.data.test if name.lower() not in present]
    if absent_tests:
        raise InputError(
            f"{path}: lacks the protocol's test subject(s) {', '.join(absent_tests[:MAX_NAMES_LISTED])}. To do without "
            "them, extend it with your own [data] test"
        )
    absent = [name for name, _ in listed if name.lower() not in present]
    if absent:
        names = ", ".join(absent[:MAX_NAMES_LISTED])
        log.warning(f"warning: {path} lacks {len(absent)} of the protocol's subjects: {names}")
    return {present[name.lower()]: role for name, role in listed if name.lower() in present}


def _split_stratum(names: list[str], unfilled: set[str]) -> Roles:
    """The first names are held out for the roles that are unfilled, if that leaves one to train on."""
    held_out: list[str] = []
    if len(names) >= len(unfilled | {TRAIN}):
        for role, share in HELD_OUT_SHARES.items():
            if role in unfilled:
                held_out += [role] * max(1, round(share * len(names)))
    return dict.fromkeys(names, TRAIN) | dict(zip(names, held_out, strict=False))


def folds(cohort: Cohort, count: int) -> list[Cohort]:
    """Cohorts in which every subject is tested once."""
    if count == 1:
        return [cohort]
    roles_by_fold: list[Roles] = [{} for _ in range(count)]
    for names in strata(cohort.subjects, cohort.protocol.seed):
        fewest_learned = len(names) - math.ceil(len(names) / count)
        if len(names) < count or fewest_learned < 2:
            raise InputError(
                f"too few subjects to split: {len(names)} cannot make {count} folds with training and validation"
            )
        validating = max(1, round(len(names) / 10))
        for fold, roles in enumerate(roles_by_fold):
            tested = names[fold::count]
            learned = [name for name in names if name not in tested]
            turn = fold % len(learned)  # so that the folds validate on different subjects
            learned = learned[turn:] + learned[:turn]
            roles |= dict.fromkeys(tested, TEST)
            roles |= dict.fromkeys(learned[:validating], VALIDATION)
            roles |= dict.fromkeys(learned[validating:], TRAIN)
    return [replace(cohort, subjects=_with_roles(cohort.subjects, roles)) for roles in roles_by_fold]


def strata(subjects: Sequence[Subject], seed: str) -> list[list[str]]:
    """Names in a seeded order, grouped by the scans and doses that they offer. Groups too small to split are pooled."""
    offers: dict[str, list[tuple[Material, tuple[float, ...]]]] = defaultdict(list)
    for subject in subjects:
        offers[subject.name].append((subject.material, tuple(sorted(subject.supplied_doses))))
    groups: dict[object, list[str]] = defaultdict(list)
    for name in sorted(offers, key=lambda name: digest(seed, name)):
        groups[tuple(offers[name])].append(name)
    large = [group for group in groups.values() if len(group) >= len(ROLES)]
    pooled = [name for group in groups.values() if len(group) < len(ROLES) for name in group]
    return [*large, pooled] if pooled else large
