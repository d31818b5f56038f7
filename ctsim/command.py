"""What every command shares: one-line errors, messages on stderr, and a check for shadowed packages."""

import argparse
import importlib.util
import logging
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from ctsim.errors import InputError
from ctsim.files import protect_inputs

if TYPE_CHECKING:
    from ctsim.scan import Scan

PACKAGES = ("ctsim", "denoisers", "perfusion", "reports", "benchmarks")
log = logging.getLogger("ctsim")


def check_shadowing() -> None:
    """Refuse to go on when a user's file has the name of one of the five packages."""
    for name in PACKAGES:
        spec = importlib.util.find_spec(name)
        if spec is not None and spec.submodule_search_locations is None:
            raise InputError(f"{spec.origin} shadows the package {name!r}. Rename it, or work in another folder")


def add_device(parser: argparse.ArgumentParser) -> None:
    """Add ``--device``."""
    parser.add_argument("--device", choices=["cpu", "cuda"], help="default: the GPU if there is one")


def add_input(parser: argparse.ArgumentParser, name: str = "IN") -> None:
    """Add a scan to read, and the options that :func:`ctsim.load` takes."""
    parser.add_argument("input", type=Path, metavar=name, help="a DICOM file or folder, NIfTI, or .npy")
    parser.add_argument("--series", help="which series of a DICOM folder: its number, UID or description")
    parser.add_argument("--spacing", type=float, nargs=3, metavar=("Z", "Y", "X"), help="mm, for .npy")


def add_output(parser: argparse.ArgumentParser) -> None:
    """Add a scan to write."""
    parser.add_argument("output", type=Path, metavar="OUT", help=".nii, .nii.gz or .npy; any other name is DICOM")


def load_input(options: argparse.Namespace, *outputs: Path, slicewise: bool = False) -> "Scan":
    """Read the scan, and make sure that what is derived from it can be written to ``outputs``."""
    from ctsim import io

    scan = io.load(options.input, series=options.series, spacing_mm=options.spacing, regular=not slicewise)
    for output in outputs:
        protect_inputs(output, options.input)
        io.check_destination(scan, output)
    return scan


def show_messages() -> None:
    """Send the suite's messages to stderr, undecorated."""
    if not log.handlers:
        log.addHandler(logging.StreamHandler())
        log.setLevel(logging.INFO)


def run(main: Callable[[], int | None], bad_input_status: int = 2) -> NoReturn:
    """Run a command and exit with its status."""
    show_messages()
    try:
        check_shadowing()
        status = main()
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        status = bad_input_status
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        status = 130
    sys.exit(status or 0)
