"""``python -m benchmarks.validate``: check that a denoiser keeps the contract, then score it beside the baselines."""

import argparse
from pathlib import Path

from benchmarks.options import Resources, RunOptions, add_data, add_ranking, add_resources, from_arguments
from ctsim.support import cli


def main(arguments: list[str] | None = None) -> int:
    """Parse the command line and give the verdict: 0 for a pass, 1 for a failure."""
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.validate", description="Check a denoiser, and rank it against the baselines."
    )
    parser.add_argument(
        "method", metavar="FILE.py:OBJECT", help="a function, a torch module or an object; or MODULE:OBJECT"
    )
    parser.add_argument(
        "--weights", type=Path, metavar="FILE", help="safetensors or a state dict, for a module that is already trained"
    )
    add_data(parser)
    add_ranking(parser)
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: results/PROTOCOL-FINGERPRINT-LABEL")
    parser.add_argument("--fresh", action="store_true", help="run the method again, whatever is in the cache")
    add_resources(parser, timeout_s=60)
    parsed = parser.parse_args(arguments)

    from benchmarks.pipeline.validation import validate

    method = f"{parsed.method}@{parsed.weights}" if parsed.weights else parsed.method
    options = from_arguments(RunOptions, parsed, fresh=())
    return validate(method, options, from_arguments(Resources, parsed), parsed.out, parsed.fresh)


if __name__ == "__main__":
    cli.run(main, bad_input_status=1)
