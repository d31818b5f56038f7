"""The options of commands that read or write a scan. NumPy loads only once a scan is read, so ``--help`` is quick."""

import argparse
import itertools
from pathlib import Path
from typing import TYPE_CHECKING

from ctsim.support.cli import add_overwrite
from ctsim.support.errors import InputError
from ctsim.support.outputs import protect_inputs

if TYPE_CHECKING:
    from ctsim.scan import Scan


def add_input(parser: argparse.ArgumentParser, name: str = "IN") -> None:
    """Add a scan to read, and the options that :func:`ctsim.load` takes."""
    parser.add_argument("input", type=Path, metavar=name, help="a DICOM file or folder, NIfTI, MetaImage, NRRD or .npy")
    parser.add_argument("--series", help="which series of a DICOM folder: its number, UID or description")
    parser.add_argument("--acquisition", type=int, metavar="N", help="which of several acquisitions in the series")
    parser.add_argument("--spacing", type=float, nargs=3, metavar=("Z", "Y", "X"), help="mm, for .npy")


def add_output(parser: argparse.ArgumentParser) -> None:
    """Add a scan to write."""
    parser.add_argument("output", type=Path, metavar="OUT", help=".nii, .nii.gz or .npy; any other name is DICOM")
    add_overwrite(parser)


def load_input(options: argparse.Namespace, *outputs: Path, slicewise: bool = False) -> "Scan":
    """Read the scan, and make sure that what is derived from it can be written to ``outputs``.

    A command that works ``slicewise`` gets the slices where they were scanned, and not on an even grid.
    """
    from ctsim.io import check_destination, load

    for output in outputs:
        protect_inputs(output, options.input)
    scan = load(
        options.input,
        series=options.series,
        acquisition=options.acquisition,
        spacing_mm=options.spacing,
        regular=not slicewise,
    )
    for output in outputs:
        check_destination(scan, output, options.overwrite)
    return scan


def check_apart(outputs: list[Path], names: str) -> None:
    """Refuse outputs that would be written over or into each other."""
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise InputError(f"{names} need different names")
    for output, other in itertools.permutations(outputs, 2):
        if output.resolve().is_relative_to(other.resolve()):
            raise InputError(f"{output}: lies inside {other}, which is written too. Choose a place outside it")


def beside(output: Path, ending: str, suffix: str | None = None) -> Path:
    """A name for a file that goes with a scan. By default it is in the scan's format, unless that is DICOM."""
    output = output.absolute()
    for own in (".nii.gz", ".nii", ".npy"):
        if output.name.lower().endswith(own):
            return output.with_name(f"{output.name[: -len(own)]}{ending}{suffix or own}")
    return output.with_name(f"{output.name}{ending}{suffix or '.nii.gz'}")
