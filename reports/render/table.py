"""A table of text and numbers, and its renderings."""

import math
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

import pandas as pd

from ctsim.support.files import write_text
from reports.render.escaping import escape_latex, escape_markdown
from reports.results.format import escape_formula
from reports.results.schema import MetricInfo

Mark = Literal["best", "second", ""]


@dataclass(frozen=True)
class Number:
    """A value with a standard deviation or an interval. NaN stands for what is not known.

    >>> print(Number(1.5, digits=1, interval=(-0.25, 3.0), signed=True))
    +1.5 [-0.2, +3.0]
    """

    value: float
    digits: int = 2
    sd: float = math.nan
    interval: tuple[float, float] = (math.nan, math.nan)
    signed: bool = False
    mark: Mark = ""
    sign: str = ""  # that a note explains

    def __str__(self) -> str:
        if math.isnan(self.value):
            return "–"
        text = self._format(self.value)
        if not math.isnan(self.sd):
            text += f" ± {self.sd:.{self.digits}f}"
        low, high = self.interval
        if not math.isnan(low):
            text += f" [{self._format(low)}, {self._format(high)}]"
        return text + self.sign

    def _format(self, value: float) -> str:
        sign = "+" if self.signed else ""
        rounded = round(value, self.digits) + 0.0  # adding zero turns -0.0 into 0.0
        return f"{rounded:{sign}.{self.digits}f}"


Cell = Number | str
Row = dict[str, Cell]  # under their headings


class MetricHeading(str):
    """A metric's title with an arrow for the better direction. CSV files show the title alone.

    >>> MetricHeading(MetricInfo("mae", "MAE, HU", higher_is_better=False, digits=1))
    'MAE, HU ↓'
    """

    metric: MetricInfo

    def __new__(cls, metric: MetricInfo) -> Self:
        arrow = {True: " ↑", False: " ↓", None: ""}[metric.higher_is_better]
        heading = super().__new__(cls, metric.title + arrow)
        heading.metric = metric
        return heading

    def __reduce__(self) -> tuple[type[Self], tuple[MetricInfo]]:
        """Let tables be copied and pickled."""
        return type(self), (self.metric,)


def mark_best(rows: Sequence[Row], heading: str, higher: bool) -> None:
    """Mark a column's best and second-best values as printed, so that equal ones share a mark. The worst gets none."""
    numbers = []
    for row in rows:
        cell = row.get(heading)
        if isinstance(cell, Number) and not math.isnan(cell.value):
            numbers.append((row, cell))
    best_first = sorted({round(number.value, number.digits) for _, number in numbers}, reverse=higher)
    marks: tuple[Mark, Mark] = ("best", "second")
    mark_of = dict(zip(best_first[:-1], marks, strict=False))
    for row, number in numbers:
        row[heading] = replace(number, mark=mark_of.get(round(number.value, number.digits), ""))


@dataclass(frozen=True)
class _Markup:
    """How one format writes cells. ``best`` and ``second`` are templates for the ``%`` operator."""

    escape_text: Callable[[str], str]
    escape_number: Callable[[str], str]
    best: str
    second: str

    def cell(self, cell: Cell) -> str:
        if not isinstance(cell, Number):
            return self.escape_text(str(cell))
        template = {"best": self.best, "second": self.second, "": "%s"}[cell.mark]
        return template % self.escape_number(str(cell))


_TERMINAL = _Markup(escape_text=str, escape_number=str, best="%s **", second="%s *")
_MARKDOWN = _Markup(escape_text=escape_markdown, escape_number=str, best="**%s**", second="_%s_")
_LATEX = _Markup(escape_text=escape_latex, escape_number=escape_latex, best=r"\textbf{%s}", second=r"\underline{%s}")


@dataclass(frozen=True)
class Table:
    """A table of the report.

    Attributes:
        name: Of its files in ``tables/``.
        title: Shown above it.
        rows: Each maps headings to cells, and need not have them all.
        notes: Sentences shown below it.
        printed: Whether it is also in ``summary.txt``, which a run prints.
        folded: Whether the page shows it only on request.
        headline: Whether it stands at the top of the page, and not in its section.
        dose: The dose that it is of, if only one. A section's tables are listed from the highest dose down.
        listed_with: The section among whose tables it is listed and printed, if not its own.

    >>> print(Table("noise", "Noise", [{"Method": "ldct", "HU": Number(21.34, 1)}]).csv(), end="")
    Method,HU
    ldct,21.34
    """

    name: str
    title: str
    rows: list[Row]
    notes: list[str] = field(default_factory=list)
    _: KW_ONLY
    printed: bool = False
    folded: bool = False
    headline: bool = False
    dose: float | None = None
    listed_with: str | None = None

    @property
    def headings(self) -> list[str]:
        """The columns that hold anything."""
        every = dict.fromkeys(heading for row in self.rows for heading in row)
        return [heading for heading in every if not all(_is_blank(row.get(heading, "")) for row in self.rows)]

    @property
    def legend(self) -> str:
        """The notes, and what the marks mean."""
        return self._legend("The best mean is bold and the second underlined or italic; that is not a test.")

    def text(self) -> str:
        """For a terminal."""
        body = self._cells(_TERMINAL).to_markdown(index=False, tablefmt="simple", disable_numparse=True)
        legend = self._legend("The best mean is marked ** and the second *; that is not a test.")
        return f"{self.title}\n{body}\n{textwrap.fill(legend, 120)}\n"

    def markdown(self) -> str:
        """GitHub's flavour."""
        body = self._cells(_MARKDOWN).to_markdown(index=False, disable_numparse=True)
        return f"### {escape_markdown(self.title)}\n\n{body}\n\n{escape_markdown(self.legend)}\n"

    def latex(self, label: str | None = None, short_caption: bool = False) -> str:
        """A float that needs the packages booktabs and adjustbox. Under a ``short_caption`` the notes go below."""
        legend = escape_latex(self.legend)
        caption = escape_latex(self.title) if short_caption else f"{escape_latex(self.title)}. {legend}"
        cells = self._cells(_LATEX)
        header, *body = (" & ".join(texts) + r" \\" for texts in (cells.columns, *cells.to_numpy()))
        alignment = "l" * len(cells.columns)
        lines = [
            r"% \usepackage{booktabs,adjustbox}",
            r"\begin{table}\centering",
            rf"\caption{{{caption}}}" + (rf"\label{{{label}}}" if label else ""),
            r"\begin{adjustbox}{max width=\linewidth, max totalheight=0.8\textheight}",
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            header,
            r"\midrule",
            *body,
            r"\bottomrule",
            r"\end{tabular}\end{adjustbox}",
        ]
        if short_caption:
            lines.append(rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {legend}}}")
        lines.append(r"\end{table}")
        return "\n".join(lines) + "\n"

    def csv(self) -> str:
        """With numbers as numbers, and their deviations, limits and marks in columns of their own."""
        headings = self.headings
        records = []
        for row in self.rows:
            record = {}
            for heading in headings:
                record.update(_csv_fields(heading, row.get(heading, "")))
            records.append(record)
        filled = pd.DataFrame(records).dropna(axis=1, how="all")
        return filled.to_csv(index=False, float_format="%.6g", lineterminator="\n")

    def write(self, folder: Path) -> None:
        """Write it as CSV, Markdown and LaTeX."""
        write_text(folder / f"{self.name}.csv", self.csv())
        write_text(folder / f"{self.name}.md", self.markdown())
        write_text(folder / f"{self.name}.tex", self.latex())

    def _legend(self, about_marks: str) -> str:
        sentences = [note for note in self.notes if note]
        if any(isinstance(cell, Number) and cell.mark for row in self.rows for cell in row.values()):
            sentences.append(about_marks)
        return " ".join(sentences)

    def _cells(self, markup: _Markup) -> pd.DataFrame:
        headings = self.headings
        texts = []
        for row in self.rows:
            texts.append([markup.cell(row.get(heading, "")) for heading in headings])
        return pd.DataFrame(texts, columns=[markup.escape_text(heading) for heading in headings])


def _is_blank(cell: Cell) -> bool:
    return math.isnan(cell.value) if isinstance(cell, Number) else cell == ""


def _csv_fields(heading: str, cell: Cell) -> dict[str, float | str | None]:
    name = escape_formula(heading.metric.title if isinstance(heading, MetricHeading) else heading)
    if not isinstance(cell, Number):
        return {name: escape_formula(str(cell)) or None}
    low, high = cell.interval
    return {
        name: cell.value,
        f"{name} SD": cell.sd,
        f"{name} low": low,
        f"{name} high": high,
        f"{name} mark": cell.mark or None,
        f"{name} sign": cell.sign or None,
    }
