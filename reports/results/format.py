"""The results format: ``run.json`` and a few CSV files. docs/formats.md describes them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import ValidationError

from ctsim.support.errors import InputError, check_format, errors_naming
from ctsim.support.files import PathArg, read_json, write_json, write_text
from reports.results.folder import RUN_FILE
from reports.results.record import FORMAT_VERSION, Json, MergedRun, RunRecord
from reports.results.schema import ENTRY_KEY, METHOD_KEY, MetricInfo, TableSchema
from reports.results.vocabulary import INPUT_METHOD

# These describe a row, and follow its measurements.
TRAILING_COLUMNS = (
    "seconds",
    "keep",
    "anatomy",
    "study",
    "version",
    "saw",
    "training",
    "train_pixels",
    "width",
    "full_width",
    "gmac",
    "note",
)
SAME_ROW_TOLERANCE = 0.01  # in the unit of a schema's compared column
_FORMULA = r"'*[=+\-@\t\r]"  # how text begins that a spreadsheet would run, or that was escaped already


@dataclass(frozen=True, eq=False)
class Results:
    """A run's record and rows, as :func:`read_results` and :func:`merge` return them.

    Attributes:
        record: Its ``run.json``.
        frames: The rows of each CSV file, under the file's name without ``.csv``.
        folders: Where its samples and models are. The shipped baselines beside a run have none.

    >>> from importlib.resources import files
    >>> results = read_results(files("benchmarks") / "baselines" / "quick")
    >>> results.record.studies
    ['images', 'perfusion', 'physics']
    >>> results.run["protocol"]["name"]
    'quick'
    """

    record: RunRecord
    frames: dict[str, pd.DataFrame]
    folders: list[Path]

    @property
    def run(self) -> Json:
        """A copy of ``run.json``, as a dictionary."""
        return self.record.to_json()

    @property
    def schemas(self) -> tuple[TableSchema, ...]:
        """The suite's own CSV files, then those of other studies."""
        return self.record.schemas

    def rows(self, schema: TableSchema) -> pd.DataFrame:
        """The rows of one CSV file, which are none if the run has no such file."""
        if schema.name in self.frames:
            return self.frames[schema.name]
        return frame_of(schema, pd.DataFrame())


def escape_formula(text: str) -> str:
    """Text that a spreadsheet will not take for a formula.

    >>> escape_formula("=1+1")
    "'=1+1"
    """
    return f"'{text}" if re.match(_FORMULA, text) else text


def frame_of(schema: TableSchema, rows: pd.DataFrame) -> pd.DataFrame:
    """Rows with their key first, numbers as numbers, and text that is never missing."""
    others = [column for column in rows if column not in schema.key]
    measurements = [column for column in others if column not in TRAILING_COLUMNS]
    trailing = [column for column in TRAILING_COLUMNS if column in others]
    frame = rows.reindex(columns=[*schema.key, *measurements, *trailing])
    for column in frame:
        if schema.is_text(column):
            frame[column] = frame[column].fillna("").astype(str)
        else:
            frame[column] = pd.to_numeric(frame[column])
    return frame.reset_index(drop=True)


def write_numbers(results: Results, folder: Path, digits: int = 9) -> None:
    """Write ``run.json``, and each CSV file that has rows, with this many significant digits."""
    counts = {}
    for schema in results.schemas:
        frame = results.rows(schema)
        counts[schema.name] = len(frame)
        if len(frame):
            escaped = {column: frame[column].map(escape_formula) for column in frame if schema.is_text(column)}
            text = frame.assign(**escaped).to_csv(index=False, float_format=f"%.{digits}g", lineterminator="\n")
            write_text(folder / schema.file_name, text)
    write_json(folder / RUN_FILE, results.record.model_copy(update={"rows": counts}).to_json())


def read_results(folder: PathArg) -> Results:
    """Read a results folder.

    Args:
        folder: A folder that holds ``run.json``.

    Returns:
        Its record and rows. The frame of a CSV file that the run did not write is empty.

    Raises:
        InputError: If it is not a results folder, was cut short or edited, or comes from a later release.

    >>> from importlib.resources import files
    >>> scores = read_results(files("benchmarks") / "baselines" / "quick").frames["scores"]
    >>> sorted(set(scores.dose))
    [0.05, 0.1, 0.25, 0.5]
    """
    folder = Path(folder)
    if not (folder / RUN_FILE).is_file():
        raise InputError(f"{folder}: is not a results folder: it has no {RUN_FILE}")
    record = _read_record(folder / RUN_FILE)
    frames = {}
    for schema in record.schemas:
        frames[schema.name] = _read_rows(folder / schema.file_name, schema, record.rows.get(schema.name, 0))
    return Results(record, frames, [folder])


def _read_record(path: Path) -> RunRecord:
    with errors_naming(path):
        stored = read_json(path)
        check_format(stored["format_version"], FORMAT_VERSION)
        stored.pop("files", None)  # they are that folder's, and not those of wherever the results go next
        try:
            return RunRecord.model_validate(stored)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"cannot be read: {'.'.join(map(str, first['loc']))}: {first['msg']}") from None


def _read_rows(path: Path, schema: TableSchema, expected: int) -> pd.DataFrame:
    with errors_naming(path):
        rows = _read_cells(path, schema) if path.exists() else pd.DataFrame()
        if len(rows) != expected:
            raise InputError(f"has {len(rows)} rows, but the run wrote {expected}: it is cut short or edited")
        return frame_of(schema, rows)


def _read_cells(path: Path, schema: TableSchema) -> pd.DataFrame:
    """A CSV file as text, with formulas' escapes removed and None for a missing number."""
    rows = pd.read_csv(path, dtype=str, keep_default_na=False, encoding="utf-8-sig")
    for column in schema.key:
        if column not in rows:
            raise InputError(f"has no column {column!r}")
    for column in rows:
        if schema.is_text(column):
            rows[column] = rows[column].str.replace(f"^'(?={_FORMULA})", "", regex=True)
        else:
            rows[column] = rows[column].replace("", None)
    return rows


def merge(runs: Sequence[Results]) -> Results:
    """Pool runs of one fingerprint, so that their methods are ranked together.

    A row that two runs share counts once. A method whose code, training or scores differ from an earlier run's
    gets a variant such as ``run 2``.

    Args:
        runs: One or more results. The first gives the record, to which the others' studies, metrics and tables are
            added.

    Returns:
        The pooled results.

    Raises:
        InputError: If two fingerprints differ, or two runs give one table's name to unlike tables.

    >>> from importlib.resources import files
    >>> quick = read_results(files("benchmarks") / "baselines" / "quick")
    >>> len(merge([quick, quick]).frames["scores"]) == len(quick.frames["scores"])
    True
    """
    pooled = runs[0]
    for number, other in enumerate(runs[1:], start=2):
        _check_fingerprints(runs[0], other)
        record = _pooled_record(pooled.record, other)
        unlike = set()
        for schema in record.schemas:
            unlike |= _unlike_methods(schema, pooled.rows(schema), other.rows(schema))
        frames = {}
        for schema in record.schemas:
            theirs = _with_variant(other.rows(schema), unlike, f"run {number}")
            frames[schema.name] = _pooled_rows(schema, pooled.rows(schema), theirs, record.metrics)
        pooled = Results(record, frames, [*pooled.folders, *other.folders])
    return pooled


def variant_before_merging(variant: str) -> str:
    """A variant without what :func:`merge` added to it.

    >>> variant_before_merging("no Sobel run 2")
    'no Sobel'
    """
    return re.sub(r"(^run \d+)?( run \d+)*$", "", variant)


def _origin(results: Results) -> str:
    return str(results.folders[0]) if results.folders else "the baselines"


def _check_fingerprints(first: Results, other: Results) -> None:
    if first.record.fingerprint != other.record.fingerprint:
        differences = "; ".join(json_differences(first.record.identity, other.record.identity))
        raise InputError(
            f"{_origin(first)} and {_origin(other)} have different fingerprints, so cannot be ranked together: "
            f"{differences}"
        )


def json_differences(ours: Any, theirs: Any, place: str = "") -> list[str]:
    """A line for each value that differs between two JSON values."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        lines = []
        for key in ours | theirs:
            lines += json_differences(ours.get(key), theirs.get(key), f"{place} {key}")
        return lines
    if ours == theirs:
        return []
    return [f"{place.strip()} is {ours} in one and {theirs} in the other"]


def _pooled_record(ours: RunRecord, other: Results) -> RunRecord:
    theirs = other.record
    our_metrics = {metric.name for metric in ours.metrics}
    new_metrics = [metric for metric in theirs.metrics if metric.name not in our_metrics]
    pooled = ours.model_copy(
        update={
            "studies": list(dict.fromkeys([*ours.studies, *theirs.studies])),
            "metrics": [*ours.metrics, *new_metrics],
            "tables": _pooled_tables(ours.tables, other),
        }
    )
    if not other.folders:  # the shipped baselines, which the record describes under a key of their own
        return pooled
    merged = MergedRun(
        protocol=theirs.protocol,
        date=theirs.date,
        versions=theirs.versions,
        machine=theirs.machine,
        device=theirs.device,
        data=theirs.data,
    )
    return pooled.model_copy(
        update={
            "failed": theirs.failed | ours.failed,
            "skipped": theirs.skipped | ours.skipped,
            "merged": [*ours.merged, merged],
        }
    )


def _pooled_tables(ours: list[TableSchema], other: Results) -> list[TableSchema]:
    pooled = {schema.name: schema for schema in ours}
    for schema in other.record.tables:
        known = pooled.setdefault(schema.name, schema)
        if known.key != schema.key or known.text != schema.text:
            raise InputError(f"{_origin(other)}: its {schema.file_name} has other columns than an earlier run's")
    return list(pooled.values())


def _unlike_methods(schema: TableSchema, ours: pd.DataFrame, theirs: pd.DataFrame) -> set[tuple[str, str]]:
    """The ``(method, variant)`` pairs that the two runs made with other code, training or results."""
    if schema.compared is None or ours.empty or theirs.empty:
        return set()
    unlike = set()
    shared_columns = set(ours) & set(theirs)
    if schema.compared in shared_columns:
        both = ours.merge(theirs, on=list(schema.key))
        gap = (both[f"{schema.compared}_x"] - both[f"{schema.compared}_y"]).abs()
        unlike |= set(_methods(both[gap > SAME_ROW_TOLERANCE]))

    setup = ["version", "training"]
    if shared_columns.issuperset(setup):
        # A filter is tuned for each study, on other subjects.
        key = [column for column in (*ENTRY_KEY, "fold", "condition", "study") if column in shared_columns]
        pairs = ours[key + setup].drop_duplicates().merge(theirs[key + setup].drop_duplicates(), on=key)
        changed = (pairs.version_x != pairs.version_y) | (pairs.training_x != pairs.training_y)
        unlike |= set(_methods(pairs[changed & (pairs.method != INPUT_METHOD)]))
    return unlike


def _methods(rows: pd.DataFrame) -> list[tuple[str, str]]:
    """Each row's ``(method, variant)``."""
    return list(rows[list(METHOD_KEY)].itertuples(index=False, name=None))


def _with_variant(rows: pd.DataFrame, methods: set[tuple[str, str]], suffix: str) -> pd.DataFrame:
    """The rows, with a suffix on the variant of these methods."""
    is_renamed = np.array([method in methods for method in _methods(rows)], bool)
    renamed = (rows.variant + f" {suffix}").str.strip()
    return rows.assign(variant=rows.variant.mask(is_renamed, renamed))


def _pooled_rows(
    schema: TableSchema, ours: pd.DataFrame, theirs: pd.DataFrame, added_metrics: list[MetricInfo]
) -> pd.DataFrame:
    """Both runs' rows. Of a row that they share ours is kept, with any added metric that only theirs has."""
    filled = [rows for rows in (ours, theirs) if len(rows)]
    if not filled:
        return theirs
    key = list(schema.key)
    rows = pd.concat(filled, ignore_index=True)
    for metric in added_metrics:
        if metric.name in rows:
            rows[metric.name] = rows.groupby(key, dropna=False)[metric.name].transform("first")
    return frame_of(schema, rows.drop_duplicates(key))
