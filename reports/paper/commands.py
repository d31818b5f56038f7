"""The options of ``python -m reports table`` and ``figure``. Their work is imported only once it is needed."""

import argparse
from pathlib import Path
from typing import Any

from ctsim.support import cli
from ctsim.support.errors import InputError
from ctsim.support.outputs import replacing

MANY: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
FIGURE_FORMATS = (".pdf", ".png", ".svg")


def _parser(name: str, description: str, formats: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"python -m reports {name}", description=description)
    parser.add_argument("folder", type=Path, metavar="DIR", help="a results folder")
    parser.add_argument("--methods", metavar="NAME", **MANY, help="in this order (default: all)")
    parser.add_argument("--rename", metavar="NAME=TEXT", **MANY, help="what to call a method or a metric")
    parser.add_argument("--out", type=Path, metavar="FILE", required=True, help=formats)
    cli.add_overwrite(parser)
    return parser


def table(arguments: list[str]) -> None:
    """Write one table."""
    parser = _parser("table", "Write a table of your choice of methods and metrics.", ".tex, .csv or .md")
    parser.add_argument("--metrics", metavar="COLUMN", **MANY, help="default: psnr ssim")
    parser.add_argument("--dose", type=cli.dose, **MANY, help="default: all")
    parser.add_argument("--against", metavar="NAME", help="mark the methods that differ significantly from this one")
    parser.add_argument("--test", choices=["t", "wilcoxon"], help="default: the run's")
    parser.add_argument("--caption", metavar="TEXT")
    parser.add_argument("--label", help="for LaTeX's \\ref")
    options = parser.parse_args(arguments)

    from reports.paper.table import TableRequest, paper_table, rendered
    from reports.results.format import read_results

    request = TableRequest(
        methods=options.methods,
        metrics=options.metrics,
        doses=options.dose,
        against=options.against,
        test=options.test,
        rename=options.rename,
        caption=options.caption,
    )
    made = paper_table(read_results(options.folder), request)
    text = rendered(made, options.out, options.label)
    with replacing(options.out, options.overwrite) as temporary:
        temporary.write_text(text, encoding="utf-8")
    print(made.text())
    cli.log.info(f"wrote {options.out}")


def figure(arguments: list[str]) -> None:
    """Write one figure, and print a caption for it."""
    parser = _parser("figure", "Draw one slice from your choice of methods.", ", ".join(FIGURE_FORMATS))
    parser.add_argument("--dose", type=cli.dose, help="default: 10%%, or else the lowest")
    parser.add_argument("--subject", metavar="S", help="as scores.csv names it")
    parser.add_argument("--slice", type=int, metavar="N", help="as scores.csv numbers it")
    parser.add_argument("--roi", type=int, nargs=3, metavar=("Y", "X", "SIZE"), help="a square's centre and side")
    parser.add_argument("--window", type=float, nargs=2, metavar=("LOW", "HIGH"), help="the HU shown")
    parser.add_argument("--profile", type=float, nargs=4, metavar=("Y", "X", "Y", "X"), help="a line's two ends")
    options = parser.parse_args(arguments)
    suffix = options.out.suffix.lower()
    if suffix not in FIGURE_FORMATS:
        raise InputError(f"{options.out}: a figure is written as {', '.join(FIGURE_FORMATS)}")

    from reports.paper.figure import FigureRequest, paper_figure
    from reports.render.style import DPI, styled
    from reports.results.format import read_results

    request = FigureRequest(**{name: getattr(options, name) for name in FigureRequest.__dataclass_fields__})
    with styled():
        picture = paper_figure(read_results(options.folder), request)
        with replacing(options.out, options.overwrite) as temporary:
            picture.figure.savefig(temporary, format=suffix[1:], dpi=DPI, bbox_inches="tight")
    print(picture.caption)
    cli.log.info(f"wrote {options.out}")


COMMANDS = {"table": table, "figure": figure}
