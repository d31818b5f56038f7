"""Protocols: frozen TOML files that say what is simulated, trained and scored."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from ctsim.support.errors import InputError, unknown
from reports.results.vocabulary import CONVENTIONS, MATCHED_DOSE, MIXED_DOSES

FORMAT_VERSION = 1
ALL_PHANTOM_SLICES = 8  # what "all" slices of a phantom are


def _ordered(window: tuple[float, float]) -> tuple[float, float]:
    if window[0] >= window[1]:
        raise ValueError("a window is [lowest, highest] in HU")
    return window


def _not_zero(contrast_hu: float) -> float:
    if contrast_hu == 0:
        raise ValueError("a lesion needs some contrast")
    return contrast_hu


def _distinct(tasks: list["Task"]) -> list["Task"]:
    if len(set(tasks)) < len(tasks):
        raise ValueError("a task is listed twice")
    return tasks


Dose = Annotated[float, Field(gt=0, le=1)]
Some = Annotated[int, Field(ge=1, le=100_000)]
Side = Annotated[int, Field(ge=64, le=2048)]
Crop = Annotated[int, Field(ge=48, le=8192)] | Literal["none"]
Cap = Some | Literal["all"]
Positive = Annotated[float, Field(gt=0)]
Window = Annotated[tuple[float, float], AfterValidator(_ordered)]
Table = dict[str, Any]


class Section(BaseModel):
    """A table of a protocol."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


class Phantoms(Section):
    """The default subjects."""

    train: Some
    validation: Some
    test: Some
    anatomies: Annotated[list[Literal["abdomen", "chest", "head"]], Field(min_length=1)]
    size: Side
    fineness: Annotated[float, Field(ge=1, le=4)]
    slices: Annotated[int, Field(ge=1, le=64)]
    scored_slices: Some
    thickness_mm: Positive
    scale: Annotated[float, Field(ge=0.3, le=2)] | None = None


class Data(Section):
    """How ``--data`` is used, and what phantoms are scored against."""

    acquisition: Literal["simulate", "reduce-dose"]
    train_slices: Cap
    validation_slices: Cap
    test_slices: Cap
    reference: Literal["noise-free", "object"] = "noise-free"  # of phantoms
    layout: Literal["mayo", "tcia", "piglet"] | None = None
    thickness_mm: Positive | None = None
    kernel: str | None = None
    train: list[str] = []
    validation: list[str] = []
    test: list[str] = []


class Scoring(Section):
    """What is scored, and how."""

    crop: Crop
    window: Window
    perfusion_window: Window
    lung_window: Window
    conventions: list[Literal[CONVENTIONS]]  # type: ignore[valid-type]
    keep: Literal["tuned"] | Annotated[float, Field(ge=0, le=1)] = "tuned"  # the share of the removed noise put back


class Training(Section):
    """What every method may learn from."""

    pixels: Annotated[int, Field(ge=1)]
    crop: Crop
    dose: Literal[MIXED_DOSES, MATCHED_DOSE] | Dose  # type: ignore[valid-type]
    share: Dose = 1.0  # of the pixels or epochs, for a shortened run
    recipe: Table = {}
    searched: dict[str, Table] = {}  # by method: what benchmarks.search chose. Any other recipe overrides it
    seed_sd: dict[str, Positive] = {}  # by column: how far a network's mean moves from seed to seed


class Perfusion(Section):
    """The perfusion study."""

    train: Some
    validation: Some
    test: Some
    size: Side
    fineness: Annotated[float, Field(ge=1, le=6)]
    slices: Cap
    thickness_mm: Positive
    frames: Annotated[int, Field(ge=8, le=200)]
    dt_s: Positive
    stroke: bool = True  # False makes every head healthy
    patterns: Annotated[list[str], Field(min_length=1)]  # subjects take these in turn, and the residues too
    residues: Annotated[list[str], Field(min_length=1)]
    dispersion: Annotated[float, Field(ge=0, le=1)]
    scanner: Table
    analysis: Table
    c_arm: Table | None = None


class Task(Section):
    """A spherical lesion to detect."""

    diameter_mm: Annotated[float, Field(ge=2, le=20)]
    contrast_hu: Annotated[float, Field(ge=-1000, le=1000), AfterValidator(_not_zero)]

    @property
    def label(self) -> str:
        """What its rows have in the column ``task``."""
        return f"{self.diameter_mm:g} mm, {self.contrast_hu:+g} HU"


class Detection(Section):
    """The physics study's lesions. The first task is the one that verdicts quote."""

    bodies: Annotated[int, Field(ge=3, le=200)]
    tasks: Annotated[list[Task], Field(min_length=1, max_length=8), AfterValidator(_distinct)]


class Shift(Section):
    """Changes to the protocol for training, and for testing."""

    train: Table = {}
    test: Table = {}


class Protocol(Section):
    """A resolved protocol. docs/protocols.md describes every key."""

    format_version: Literal[1]
    name: Annotated[str, Field(min_length=1, max_length=80)]
    seed: str
    doses: Annotated[list[Dose], Field(min_length=1, max_length=16)]
    test_doses: list[Dose] = []
    studies: list[str]
    methods: list[str]
    folds: Annotated[int, Field(ge=1, le=100)] = 1
    physics_realisations: Annotated[int, Field(ge=4, le=1000, multiple_of=2)]
    reported: Literal["paper-a", "paper-b"] | None = None
    scanner: Table
    phantoms: Phantoms
    data: Data
    scoring: Scoring
    training: Training
    perfusion: Perfusion
    detection: Detection
    settings: dict[str, Table]
    shifts: dict[str, Shift]

    def changed(self, changes: Table) -> "Protocol":
        """This protocol with some keys replaced."""
        return validated(merged(self.model_dump(), changes))


def merged(base: Table, changes: Table) -> Table:
    """A table with some keys replaced, at any depth."""
    result = dict(base)
    for key, value in changes.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            result[key] = merged(base[key], value)
        else:
            result[key] = value
    return result


def validated(table: Table) -> Protocol:
    """A whole table as a protocol. The first mistake in it is named."""
    try:
        return Protocol(**table)
    except ValidationError as error:
        first = error.errors()[0]
        place = [str(part) for part in first["loc"]]
        if first["type"] == "extra_forbidden":
            raise _unknown_key(place) from None
        raise InputError(f"{'.'.join(place[:2])} = {first['input']!r}: {first['msg']}") from None


def _unknown_key(place: list[str]) -> InputError:
    if len(place) == 1:
        return unknown("key", place[0], Protocol.model_fields)
    section: Any = Shift if place[0] == "shifts" else Protocol.model_fields[place[0]].annotation
    if place[:2] == ["detection", "tasks"]:
        section = Task
    return unknown(f"key in [{place[0]}]", place[-1], section.model_fields)
