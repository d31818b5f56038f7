"""``python -m reports``: build a report again, merge several runs, or make one table or figure."""

import argparse
import sys
from pathlib import Path

from ctsim.support import cli
from reports.paper.commands import COMMANDS


def main(arguments: list[str] | None = None) -> None:
    """Parse the command line and write the report."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments and arguments[0] in COMMANDS and not Path(arguments[0], "run.json").exists():
        COMMANDS[arguments[0]](arguments[1:])
        return
    parser = argparse.ArgumentParser(
        prog="python -m reports",
        description="Build the tables, figures and page of one results folder, or merge several.",
        epilog="`python -m reports table` and `python -m reports figure` make one of your own choosing.",
    )
    parser.add_argument("folders", type=Path, nargs="+", metavar="DIR")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="default: DIR itself, or results/merged-FINGERPRINT for several"
    )
    parser.add_argument("--rank-by", metavar="COLUMN", help="rank and test by another score than the run did")
    parser.add_argument("--test", choices=["t", "wilcoxon"], help="compare pairs by another test than the run did")
    options = parser.parse_args(arguments)

    from reports.rebuild import rebuild
    from reports.results.folder import PAGE_FILE, SUMMARY_FILE

    out = rebuild(options.folders, options.out, options.rank_by, options.test)
    print((out / SUMMARY_FILE).read_text(encoding="utf-8"))
    print(f"Open {out / PAGE_FILE}")


if __name__ == "__main__":
    cli.run(main)
