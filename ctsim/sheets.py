"""Small CSV files as people save them."""

import io
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from ctsim.errors import InputError, blame, unknown
from ctsim.files import read_text

MOST_BYTES = 64 << 20


def read_sheet(path: Path, required: Sequence[str], optional: Sequence[str] | None = None) -> pd.DataFrame:
    """Cells as stripped text, under lower-case headings, without blank rows. The index is the line number.

    If ``optional`` is given, any other heading is an error.
    """
    with blame(path):
        lines = read_text(path, MOST_BYTES).splitlines()
        header = next(
            (n for n, line in enumerate(lines) if line.strip(",;\t ") and not line.lower().startswith("sep=")), None
        )
        if header is None:
            raise InputError("is empty")
        separator = max(",;\t", key=lines[header].count)
        text = io.StringIO("\n".join(lines[header:]))
        cells = pd.read_csv(
            text,
            sep=separator,
            header=None,
            dtype=str,
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
        cells = cells.fillna("").map(str.strip).set_axis(cells.index + header + 1)
        sheet = cells[1:].set_axis([name.lower().replace(" ", "_") for name in cells.iloc[0]], axis=1)
        sheet = sheet.loc[(sheet != "").any(axis=1), sheet.columns != ""]
        if sheet.columns.has_duplicates:
            raise InputError(f"has two columns named {sheet.columns[sheet.columns.duplicated()][0]!r}")
        for name in sheet.columns if optional is not None else ():
            if name not in (*required, *(optional or ())):
                raise unknown("column", name, (*required, *(optional or ())))
        if missing := [name for name in required if name not in sheet]:
            raise InputError(f"has no column {missing[0]!r}; its columns are {', '.join(sheet.columns)}")
        if separator != ",":  # such files write 0,25 for 0.25
            sheet = sheet.replace(r"^(-?\d+),(\d+%?)$", r"\1.\2", regex=True)
        return sheet
