"""What the CSV files of a results folder hold. This module imports quickly."""

import re
from dataclasses import dataclass

from ctsim.support.errors import InputError

METHOD_KEY = ("method", "variant")
ENTRY_KEY = (*METHOD_KEY, "train_dose")  # rows that share these, a condition and a dose are averaged
ROW_KEY = (*ENTRY_KEY, "repeat", "fold", "condition", "dose")

# These hold text in whichever file they appear.
COMMON_TEXT = (*ENTRY_KEY, "condition", "subject", "anatomy", "study", "version", "saw", "training", "note")


@dataclass(frozen=True)
class MetricInfo:
    """How a column of numbers is shown.

    Attributes:
        name: The column in the CSV file.
        title: Its heading, with the unit and without an arrow.
        higher_is_better: The direction in which the best value is marked, or None to mark none.
        digits: Decimal places in tables.

    >>> MetricInfo("mae", "MAE, HU", higher_is_better=False, digits=1).title
    'MAE, HU'
    """

    name: str
    title: str
    higher_is_better: bool | None
    digits: int


@dataclass(frozen=True)
class TableSchema:
    """One CSV file of a results folder.

    Attributes:
        name: The file is ``NAME.csv``.
        key: The columns that tell its rows apart. They include ``method`` and ``variant``, and all of ``ROW_KEY`` if
            there are ``metrics``.
        text: The columns that hold text, beyond ``COMMON_TEXT``. All others hold numbers.
        compared: The column by which a merge tells that two runs' rows differ.
        title: The heading of its section in the report.
        metrics: The columns that a summary shows.

    >>> TableSchema("edges", (*ROW_KEY, "subject")).file_name
    'edges.csv'
    """

    name: str
    key: tuple[str, ...]
    text: tuple[str, ...] = ()
    compared: str | None = None
    title: str = ""
    metrics: tuple[MetricInfo, ...] = ()

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w-]*", self.name):
            raise InputError(f"a table's name is made of letters, digits, '_' and '-', not {self.name!r}")
        needed = ROW_KEY if self.metrics else METHOD_KEY
        for column in needed:
            if column not in self.key:
                raise InputError(f"the key of the table {self.name!r} needs the column {column!r}")

    @property
    def file_name(self) -> str:
        """Its name in a results folder."""
        return f"{self.name}.csv"

    def is_text(self, column: str) -> bool:
        """Whether a column holds text, and not numbers."""
        return column in COMMON_TEXT or column in self.text


PSNR = MetricInfo("psnr", "PSNR, dB", higher_is_better=True, digits=2)
SSIM = MetricInfo("ssim", "SSIM", higher_is_better=True, digits=4)
GMSD = MetricInfo("gmsd", "GMSD", higher_is_better=False, digits=4)
FSIM = MetricInfo("fsim", "FSIM", higher_is_better=True, digits=4)
VIF = MetricInfo("vif", "VIF", higher_is_better=True, digits=4)
IMAGE_METRICS = (PSNR, SSIM, GMSD, FSIM, VIF)

SCORES = TableSchema("scores", (*ROW_KEY, "subject", "slice"), compared=PSNR.name, metrics=IMAGE_METRICS)
PERFUSION = TableSchema(
    "perfusion", (*ROW_KEY, "subject", "reference", "aif"), text=("reference", "aif"), compared=PSNR.name
)
PHYSICS = TableSchema(
    "physics", ROW_KEY, text=("equivalent_dose_note", "anatomy_equivalent_dose_note"), compared="bias_hu"
)
DETECTION = TableSchema(
    "detection", (*ROW_KEY, "background", "task", "subject"), text=("background", "task"), compared="cho"
)
CURVES = TableSchema("curves", (*ROW_KEY, "curve", "per_mm"), text=("curve",))
COSTS = TableSchema("costs", METHOD_KEY)
BUILT_IN_SCHEMAS = (SCORES, PERFUSION, PHYSICS, DETECTION, CURVES, COSTS)
