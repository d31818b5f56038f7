"""``python -m benchmarks.run``: simulate, denoise, score and report."""

import argparse
from pathlib import Path

from benchmarks.options import MANY, Resources, RunOptions, add_data, add_ranking, add_resources, from_arguments
from ctsim.support import cli


def main(arguments: list[str] | None = None) -> int:
    """Parse the command line and run the benchmark. The status is 1 if a method failed."""
    from reports.results.vocabulary import CONVENTIONS  # only once it is sure that no package of the user's shadows it

    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.run", description="Simulate low-dose scans, denoise them and score the result."
    )
    add_data(parser)
    parser.add_argument(
        "--methods", metavar="METHOD", **MANY, help="names, all, FILE.py:OBJECT[@WEIGHTS], MODULE:OBJECT or LABEL=DIR"
    )
    parser.add_argument(
        "--metrics", metavar="FILE.py:OBJECT", **MANY, help="further scores: functions of an image and its reference"
    )
    add_ranking(parser)
    parser.add_argument(
        "--train-dose", metavar="DOSE", **MANY, help="mixed (default), matched, or fractions of full dose"
    )
    parser.add_argument(
        "--shift", metavar="NAME", **MANY, help="also test under a change of kernel, body-size or anatomy"
    )
    parser.add_argument("--repeats", type=int, metavar="N", help="train each network from N seeds")
    parser.add_argument("--folds", type=int, metavar="K", help="cross-validate by subject")
    parser.add_argument("--convention", choices=CONVENTIONS, **MANY, help="also score as that project does")
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="default: results/PROTOCOL-FINGERPRINT, with a suffix if that holds another run",
    )
    parser.add_argument("--save-images", action="store_true", help="also write every scored image, as NIfTI")
    parser.add_argument("--rerun", type=Path, metavar="RESULTS_DIR", help="repeat that run, and say what differs")
    parser.add_argument(
        "--dry-run", action="store_true", help="list the work that is not in the cache, and estimate its time"
    )
    parser.add_argument("--fresh", metavar="METHOD", **MANY, help="run these methods again, whatever is in the cache")
    add_resources(parser)
    parsed = parser.parse_args(arguments)

    from benchmarks.pipeline.commands import run_benchmark

    return run_benchmark(
        from_arguments(RunOptions, parsed), from_arguments(Resources, parsed), parsed.out, parsed.rerun
    )


if __name__ == "__main__":
    cli.run(main)
