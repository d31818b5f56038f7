"""What a run is asked to do, checked before any work starts."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.data.conditions import Condition, make_conditions, on_validation
from benchmarks.data.subjects import Material
from benchmarks.engine.runner import Runner
from benchmarks.options import RunOptions
from benchmarks.protocol import Protocol, validated
from benchmarks.protocol_files import load_protocol
from benchmarks.studies.base import Study
from benchmarks.studies.factory import JobFactory
from benchmarks.studies.registry import BUILT_IN, find_study
from ctsim.operators.backends import resolve_device
from ctsim.support.errors import InputError, check_dose, parse_dose, refusals_naming, unknown
from ctsim.support.files import PathArg
from denoisers import registry
from denoisers.loading.specs import Spec, parse_spec
from reports.results.record import MachineRecord, PairedTest
from reports.results.vocabulary import (
    FLOOR_METHOD,
    INPUT_METHOD,
    MATCHED_DOSE,
    MIXED_DOSES,
    OBJECT_REFERENCE,
    VALIDATION_SPLIT,
)

MAX_REPEATS = 100
PROTOCOL_OPTIONS = ("folds", "reference", "keep", "convention")

TrainDose = str | float  # mixed, matched, or a dose


@dataclass(frozen=True, kw_only=True)
class RunConfig:
    """A run's options, resolved."""

    protocol: Protocol
    protocol_name: str  # as it was given
    protocol_options: dict[str, Any]  # the options that changed it
    doses: tuple[float, ...]  # highest first
    methods: tuple[Spec, ...]
    methods_were_named: bool  # as against being the protocol's defaults
    studies: tuple[Study, ...]  # those asked for; none means the protocol's, as far as the data supports them
    metrics: tuple[Spec, ...]
    rank_by: str | None
    test: PairedTest | None
    on_validation: bool  # whether the validation subjects are scored in place of the test subjects
    train_doses: tuple[TrainDose, ...]
    shifts: tuple[str, ...]
    repeats: int
    data: Path | None
    test_data: Path | None
    save_images: bool
    fresh: frozenset[str]  # the labels of the methods whose cached results are not to be used
    device: str
    worker_machine: MachineRecord | None = None  # if the work is done on a cluster

    @property
    def data_paths(self) -> list[Path]:
        """The user's data, if any."""
        return [path for path in (self.data, self.test_data) if path]

    @property
    def tests_robustness(self) -> bool:
        """Whether methods meet a test unlike their training."""
        return bool(self.shifts or self.test_data) or self.train_doses != (self.protocol.training.dose,)

    def conditions(self, runner: Runner) -> list[Condition]:
        """Survey and split the data."""
        made = make_conditions(self.protocol, runner, data=self.data, test_data=self.test_data, shifts=self.shifts)
        return [on_validation(condition) for condition in made] if self.on_validation else made

    def job_factory(self) -> JobFactory:
        """A factory for this run's jobs."""
        studies = [*BUILT_IN.values(), *map(find_study, self.protocol.studies)]
        return JobFactory(self.device, {study.name: study.material for study in studies if study.material})


def make_config(options: RunOptions) -> RunConfig:
    """Check and resolve the options that the commands and :func:`benchmarks.evaluate` share."""
    protocol = _protocol(options)
    asked_doses = [_number(dose) for dose in _as_list(options.dose)]
    doses = {check_dose(dose) for dose in asked_doses or protocol.test_doses or protocol.doses}
    studies = [find_study(name) for name in dict.fromkeys(_as_list(options.study))]
    for name in options.shift:
        if name not in protocol.shifts:
            raise unknown("shift", name, protocol.shifts)
    if not 1 <= options.repeats <= MAX_REPEATS:
        raise InputError(f"repeats must be from 1 to {MAX_REPEATS}, not {options.repeats}")
    if options.split == VALIDATION_SPLIT and (options.test_data or protocol.folds > 1):
        raise InputError("--split validation cannot be combined with --test-data or folds, which test every subject")
    data = _existing(options.data)
    test_data = _existing(options.test_data)
    _check_data(protocol, studies, data, options.test_data)
    methods = _methods(options.methods or _default_methods(protocol, studies))
    train_doses = [_train_dose(dose) for dose in _as_list(options.train_dose) or [protocol.training.dose]]
    return RunConfig(
        protocol=protocol,
        protocol_name=str(options.protocol),
        protocol_options={
            name: value for name in PROTOCOL_OPTIONS if (value := getattr(options, name)) not in (None, (), [])
        },
        doses=tuple(sorted(doses, reverse=True)),
        methods=tuple(methods.values()),
        methods_were_named=bool(options.methods),
        studies=tuple(studies),
        metrics=tuple(_metric(name) for name in dict.fromkeys(options.metrics)),
        rank_by=options.rank_by,
        test=options.test,
        on_validation=options.split == VALIDATION_SPLIT,
        train_doses=tuple(dict.fromkeys(train_doses)),
        shifts=tuple(dict.fromkeys(options.shift)),
        repeats=options.repeats,
        data=data,
        test_data=test_data,
        save_images=options.save_images,
        fresh=frozenset(_fresh_label(name, methods) for name in options.fresh),
        device=resolve_device(options.device),
    )


def _protocol(options: RunOptions) -> Protocol:
    protocol = validated(options.resolved_protocol) if options.resolved_protocol else load_protocol(options.protocol)
    with refusals_naming(options.protocol):
        for name in protocol.studies:
            find_study(name)
    if options.folds is not None:
        protocol = protocol.changed({"folds": options.folds})
    if options.reference:
        protocol = protocol.changed({"data": {"reference": options.reference}})
    if options.keep is not None:
        protocol = protocol.changed({"scoring": {"keep": options.keep}})
    if options.convention:
        conventions = sorted({*options.convention, *protocol.scoring.conventions})
        protocol = protocol.changed({"scoring": {"conventions": conventions}})
    return protocol


def _as_list(value: Any) -> list[Any]:
    """Nothing, one value or several, as a list."""
    if value is None:
        return []
    if isinstance(value, str) or not isinstance(value, Iterable):
        return [value]
    return list(value)


def _number(dose: str | float) -> float:
    return parse_dose(dose) if isinstance(dose, str) else dose


def _train_dose(value: str | float) -> TrainDose:
    if value in (MIXED_DOSES, MATCHED_DOSE):
        return value
    try:
        number = _number(value)
    except ValueError:
        raise InputError(f"a training dose is mixed, matched or a fraction of full dose, not {value!r}") from None
    return check_dose(number)


def _existing(path: PathArg | None) -> Path | None:
    if path is None:
        return None
    if not Path(path).exists():
        raise InputError(f"{path}: no such file or folder")
    return Path(os.path.abspath(path))


def _check_data(protocol: Protocol, studies: list[Study], data: Path | None, test_data: PathArg | None) -> None:
    if protocol.data.layout and data is None:
        raise InputError(
            f"the protocol {protocol.name} needs the {protocol.data.layout} download: give its folder with --data"
        )
    if protocol.data.reference == OBJECT_REFERENCE:
        if data or test_data:
            raise InputError("only phantoms can be scored against the object itself; a real scan's is not known")
        if any(study.material is Material.SERIES for study in studies):
            raise InputError("the perfusion study scores against the truth already, and takes no other reference")
    tested = [study for study in studies if study.has_trials]
    if test_data is not None and tested and all(study.material is None for study in tested):
        raise InputError(f"the {tested[0].name} study scans its own test objects, so it cannot test on {test_data}")


def _default_methods(protocol: Protocol, studies: list[Study]) -> Sequence[str]:
    if len(studies) == 1 and studies[0].default_methods():
        return studies[0].default_methods()
    return protocol.methods


def _methods(names: Sequence[str | Spec]) -> dict[str, Spec]:
    """The methods by label, after the two that every run has."""
    specs: list[Spec] = []
    for name in (INPUT_METHOD, FLOOR_METHOD, *names):
        if isinstance(name, Spec):
            specs.append(name)
        elif name == "all":
            specs += [parse_spec(built_in) for built_in in registry.BUILT_IN]
        else:
            specs.append(parse_spec(name))
    by_label: dict[str, Spec] = {}
    for spec in specs:
        if by_label.setdefault(spec.label, spec) != spec:
            raise InputError(f"two methods are labelled {spec.label!r}. Name them apart, as LABEL=METHOD")
    return by_label


def _fresh_label(name: str, methods: dict[str, Spec]) -> str:
    label = name
    if name not in methods and ":" in name:
        label = parse_spec(name).label
    if label not in methods:
        raise unknown("method for --fresh", name, methods)
    return label


def _metric(name: str) -> Spec:
    spec = parse_spec(name) if ":" in name else None
    if spec is None or not spec.attribute or spec.weights:
        raise InputError(f"a metric is named as FILE.py:OBJECT or MODULE:OBJECT, not {name!r}")
    return spec
