"""``python -m reports``: build a report again, or merge several runs into one."""

import argparse
from pathlib import Path

from ctsim.support import cli


def main(arguments: list[str] | None = None) -> None:
    """Parse the command line and write the report."""
    parser = argparse.ArgumentParser(
        prog="python -m reports",
        description="Build the tables, figures and page of one results folder, or merge several.",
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
