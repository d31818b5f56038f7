"""``python -m benchmarks.search``: give each network the same small search of training recipes."""

import argparse
from pathlib import Path

from benchmarks.options import MANY, Resources, RunOptions, add_resources, from_arguments
from ctsim.support import cli


def main(arguments: list[str] | None = None) -> None:
    """Parse the command line, and print the choices as a protocol's table."""
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.search",
        description="Choose each network's rate, loss weighting and patches, by five trainings and validation PSNR.",
    )
    parser.add_argument("--protocol", help="quick (default), standard or FILE.toml")
    parser.add_argument("--data", type=Path, metavar="PATH", help="scans to use in place of phantoms")
    parser.add_argument("--methods", metavar="METHOD", **MANY, help="names, all, FILE.py:OBJECT or MODULE:OBJECT")
    add_resources(parser)
    parsed = parser.parse_args(arguments)

    from benchmarks.pipeline.search import as_toml, search

    print(as_toml(search(from_arguments(RunOptions, parsed), from_arguments(Resources, parsed))))


if __name__ == "__main__":
    cli.run(main)
