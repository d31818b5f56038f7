"""``run.json``: what a run was asked, what it tested on, and where it ran. This module imports only pydantic."""

from copy import deepcopy
from typing import Any, ClassVar, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    ModelWrapValidatorHandler,
    PrivateAttr,
    SerializerFunctionWrapHandler,
    field_validator,
    model_serializer,
    model_validator,
)

from reports.results.schema import BUILT_IN_SCHEMAS, MetricInfo, TableSchema

FORMAT_VERSION = 1

Json = dict[str, Any]
PairedTest = Literal["t", "wilcoxon"]
Window = tuple[float, float]  # the lowest and highest HU


class Record(BaseModel):
    """An object in ``run.json``. Keys that this release does not know are kept."""

    model_config = ConfigDict(frozen=True, extra="allow")
    omitted_if_empty: ClassVar[tuple[str, ...]] = ()

    @model_serializer(mode="wrap")
    def _without_absent_keys(self, dump: SerializerFunctionWrapHandler) -> Json:
        return {key: value for key, value in dump(self).items() if value or key not in self.omitted_if_empty}


class View(BaseModel):
    """The keys that reports read from a larger object."""

    model_config = ConfigDict(frozen=True, extra="ignore")


class ScannerView(View):
    """A protocol's scanner."""

    source_origin_mm: float
    source_detector_mm: float
    views: int
    kernel: str
    cutoff_per_mm: float | None = None
    water_per_mm: float


class ScoringView(View):
    """A protocol's windows, and the side in pixels of the square that is scored."""

    crop: int | Literal["none"]
    window: Window
    perfusion_window: Window
    lung_window: Window
    keep: str | float | None = None  # the first release had none, and put noise back in every table


class AnalysisView(View):
    """How a protocol makes perfusion maps. It may leave out a key that has its default."""

    method: str = "csvd"
    smoothing_mm: float = 5
    lesion_smoothing_mm: float = 9
    tmax_s: float = 6
    core_share: float = 0.3
    cluster_ml: float = 1


class PerfusionView(View):
    """A protocol's perfusion study."""

    scanner: ScannerView
    analysis: AnalysisView


class TrainingView(View):
    """How far a network's mean moves from one training seed to another, by column."""

    seed_sd: dict[str, float] = {}


class ShiftView(View):
    """The changes that a shift makes to the protocol, as its TOML gives them."""

    train: Json = {}
    test: Json = {}


class ProtocolView(View):
    """The parts of a protocol that reports read. It is written back whole, exactly as it came."""

    name: str
    folds: int = 1
    physics_realisations: int
    reported: str | None = None  # the paper whose figures are shown beside ours
    scanner: ScannerView
    scoring: ScoringView
    perfusion: PerfusionView
    training: TrainingView = TrainingView()
    shifts: dict[str, ShiftView] = {}
    _whole: Json = PrivateAttr()

    @model_validator(mode="wrap")
    @classmethod
    def _keep_whole(cls, given: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        view = validate(given)
        if isinstance(given, dict):
            view._whole = deepcopy(given)
        return view

    @model_serializer
    def _dump_whole(self) -> Json:
        return deepcopy(self._whole)


class SplitRecord(Record):
    """How many subjects of one kind were in each role."""

    train: int
    validation: int
    test: int


class RecipeRecord(Record):
    """How the suite's loop trained a network. A module that brings its own optimisers has only a schedule here."""

    optimiser: str | None
    rate: float | None
    schedule: str
    patch: int | None  # None if it took whole rotations


class DataRecord(Record):
    """The subjects of a run, and the kind of reference that they were scored against.

    Attributes:
        split: ``"validation"`` if the validation subjects were scored in place of the test subjects.
        stills: The subjects with still images, if any were used. The lists of names pool these with ``series``.
        series: The same for time series.
        kernel: Of the real scans, if the protocol chose them by it.
        thickness_mm: Likewise.
    """

    omitted_if_empty = ("split", "stills", "series", "kernel", "thickness_mm")

    layout: str
    training_layout: str
    reference: str
    reference_text: str
    independent_subjects: bool
    supplied_doses: list[float]  # at which the data set has low-dose images of its own
    train: list[str]
    validation: list[str]
    test: list[str]
    split: str | None = None
    stills: SplitRecord | None = None
    series: SplitRecord | None = None
    kernel: str | None = None
    thickness_mm: float | None = None


class MachineRecord(Record):
    """The machine on which the methods were timed."""

    system: str
    processor: str
    cores: int
    threads_per_job: int


class CheckRecord(Record):
    """The outcome of one check on a user's method."""

    name: str
    passed: bool
    detail: str


class Provenance(Record):
    """How some of the shipped baselines' rows were made."""

    omitted_if_empty = ("command", "refreshed")

    command: str | None = None
    date: str
    versions: dict[str, str]
    machine: MachineRecord
    device: str
    refreshed: dict[str, "Provenance"] = {}  # for the methods whose rows were made again later


class MergedRun(Record):
    """A run whose rows were merged into another's."""

    protocol: ProtocolView
    date: str
    versions: dict[str, str]
    machine: MachineRecord
    device: str
    data: DataRecord


class RunRecord(Record):
    """The whole of ``run.json``. ``model_validate`` reads its JSON, and :meth:`to_json` gives that back.

    Attributes:
        fingerprint: A digest of ``identity``. Only runs that share it are ranked together.
        identity: The test data, the physics and the scoring.
        failed: The cause of each method's failure.
        skipped: The reason for each thing left out.
        newcomer: The method that was checked against the baselines.
        rank_by: The column that methods are ranked by, if it is not PSNR.
        test: The test by which methods are compared, if it is not the paired t-test.
        request: The options of ``benchmarks.run`` that repeat it, and ``command`` the same as text.
        recipes: For each network that the run trained, by its title.
        baselines: How the shipped rows beside this run's own were made.
        metrics: The columns that the user added to ``scores.csv``.
        tables: The CSV files of studies from outside the suite.
        rows: The number of rows in each CSV file, by which one that was cut short is known.
        files: The files that the run wrote, which a later run may replace.
    """

    omitted_if_empty = (
        "checks",
        "newcomer",
        "rank_by",
        "test",
        "recipes",
        "request",
        "baselines",
        "metrics",
        "tables",
        "rows",
        "command",
        "refreshed",
        "merged",
        "files",
    )

    format_version: int = FORMAT_VERSION
    date: str = ""
    protocol: ProtocolView
    fingerprint: str
    identity: Json
    studies: list[str]
    data: DataRecord
    failed: dict[str, str]
    skipped: dict[str, str]
    backend: str
    device: str
    versions: dict[str, str]
    machine: MachineRecord
    checks: list[CheckRecord] = []
    newcomer: str | None = None
    rank_by: str | None = None
    test: PairedTest | None = None
    recipes: dict[str, RecipeRecord] = {}
    request: Json = {}
    baselines: Provenance | None = None
    metrics: list[MetricInfo] = []
    tables: list[TableSchema] = []
    rows: dict[str, int] = {}
    command: str | None = None
    refreshed: dict[str, Provenance] = {}
    merged: list[MergedRun] = []
    files: list[str] = []

    @field_validator("tables")
    @classmethod
    def _check_table_names(cls, tables: list[TableSchema]) -> list[TableSchema]:
        names = [schema.name.lower() for schema in (*BUILT_IN_SCHEMAS, *tables)]
        for schema in tables:
            if names.count(schema.name.lower()) > 1:
                raise ValueError(f"two tables are named {schema.name!r}")
        return tables

    @property
    def schemas(self) -> tuple[TableSchema, ...]:
        """The suite's own CSV files, then those of other studies."""
        return (*BUILT_IN_SCHEMAS, *self.tables)

    def provenance(self) -> Provenance:
        """How this run's rows were made."""
        return Provenance(
            command=self.command,
            date=self.date,
            versions=self.versions,
            machine=self.machine,
            device=self.device,
            refreshed=self.refreshed,
        )

    def to_json(self) -> Json:
        """What ``run.json`` holds."""
        return self.model_dump(mode="json")
