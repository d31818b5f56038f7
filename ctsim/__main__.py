"""``python -m ctsim``: simulate, reconstruct, reduce-dose, insert-lesion and check."""

import argparse
import itertools
import json
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import ctsim
from ctsim.constants import DEFAULT_CUTOFF_PER_MM, DEFAULT_KERNEL, DEFAULT_VIEWS
from ctsim.measured import command as reconstruct
from ctsim.scan_options import add_input, add_output, beside, check_apart, load_input
from ctsim.support import cli
from ctsim.support.errors import InputError, check_dose, errors_naming, refusals_naming
from ctsim.support.outputs import protect_inputs, replacing

if TYPE_CHECKING:
    from ctsim.projections import Projections
    from ctsim.scan import Scan
    from ctsim.simulation import Rotation


def main(arguments: list[str] | None = None) -> int | None:
    """Parse the command line and run one command."""
    parser = argparse.ArgumentParser(prog="python -m ctsim", description="Low-dose CT simulation.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    _set_up_simulate(commands.add_parser("simulate", help="scan it again: project, add noise, FDK"))
    reconstruct.set_up(commands.add_parser("reconstruct", help="make a volume from measured projections"))
    _set_up_reduce_dose(commands.add_parser("reduce-dose", help="add to a real scan only the noise that it lacks"))
    _set_up_insert_lesion(commands.add_parser("insert-lesion", help="add a sphere with the scan's own blur"))
    _set_up_check(commands.add_parser("check", help="validate the physics on this machine"))
    options = parser.parse_args(arguments)
    return options.action(options)


def _add_scan_and_dose(parser: argparse.ArgumentParser, full_dose: str) -> None:
    add_input(parser)
    add_output(parser)
    parser.add_argument("--dose", type=cli.dose, required=True, help=f"a fraction of {full_dose}, as 0.1 or 10%%")
    parser.add_argument("--seed", type=int, default=0)


def _set_up_simulate(parser: argparse.ArgumentParser) -> None:
    _add_scan_and_dose(parser, "the simulated scanner's full dose")
    parser.add_argument("--reference", type=Path, metavar="OUT", help="also write the noise-free pass")
    parser.add_argument("--sinogram", type=Path, metavar="FILE", help="also write the noisy line integrals, as .npz")
    parser.add_argument("--kernel", default=DEFAULT_KERNEL, help="ramp, shepp-logan, cosine or hann (default)")
    parser.add_argument(
        "--cutoff",
        type=float,
        default=DEFAULT_CUTOFF_PER_MM,
        metavar="PER_MM",
        help="where the kernel ends (default %(default)s)",
    )
    parser.add_argument("--views", type=int, default=DEFAULT_VIEWS)
    cli.add_device(parser)
    parser.set_defaults(action=_simulate)


def _set_up_reduce_dose(parser: argparse.ArgumentParser) -> None:
    _add_scan_and_dose(parser, "the scan's own dose")
    parser.add_argument("--noise-hu", type=float, help="the scan's own soft-tissue noise (default: estimated)")
    parser.add_argument(
        "--spectrum", type=Path, metavar="CSV", help="columns frequency_per_mm and relative_nps (default: estimated)"
    )
    parser.set_defaults(action=_reduce_dose)


def _set_up_insert_lesion(parser: argparse.ArgumentParser) -> None:
    add_input(parser)
    add_output(parser)
    parser.add_argument(
        "--at",
        type=float,
        nargs=3,
        required=True,
        metavar=("Z", "Y", "X"),
        help="its centre: the slice, row and column from 0, as ctsim.load orders them",
    )
    parser.add_argument("--diameter", type=float, required=True, metavar="MM")
    parser.add_argument("--contrast", type=float, required=True, metavar="HU", help="negative for a dark lesion")
    parser.add_argument("--mask", type=Path, metavar="FILE", help="where its mask goes (default: OUT-mask.nii.gz)")
    parser.set_defaults(action=_insert_lesion)


def _set_up_check(parser: argparse.ArgumentParser) -> None:
    cli.add_device(parser)
    parser.set_defaults(action=_check)


def _simulate(options: argparse.Namespace) -> None:
    from ctsim.operators.backends import BACKENDS, resolve_device
    from ctsim.simulation import simulate_doses

    dose = check_dose(options.dose)
    device = resolve_device(options.device)
    scanner = ctsim.Scanner(kernel=options.kernel, cutoff_per_mm=options.cutoff, views=options.views)
    check_apart(
        [path for path in (options.output, options.reference, options.sinogram) if path],
        "the output, --reference and --sinogram",
    )
    scan_outputs = [path for path in (options.output, options.reference) if path]
    scan = load_input(options, *scan_outputs, slicewise=True)
    with _sinogram_writer(options, scan) as write_sinogram:
        reference, (low,) = simulate_doses(
            scan, [dose], options.seed, scanner=scanner, device=device, progress=True, on_projections=write_sinogram
        )
        ctsim.save(low, options.output, description=f"simulated at {dose:.1%} dose", overwrite=options.overwrite)
        if options.reference:
            ctsim.save(reference, options.reference, description="simulated without noise", overwrite=options.overwrite)
    cli.log.info(f"wrote {options.output} ({BACKENDS[device]} on {device})")


@contextmanager
def _sinogram_writer(
    options: argparse.Namespace, scan: "Scan"
) -> Iterator[Callable[["Rotation", "Projections"], None] | None]:
    """Yield a function that adds a rotation to the ``--sinogram`` file, or None if no file was asked for."""
    import numpy as np

    from ctsim.io.formats import files_of

    if not options.sinogram:
        yield None
        return
    protect_inputs(options.sinogram, *files_of(options.input))
    rotation_numbers = itertools.count()
    with replacing(options.sinogram, options.overwrite) as temporary, zipfile.ZipFile(temporary, "w") as archive:

        def add(name: str, array: np.ndarray) -> None:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.save(entry, array)

        def write(rotation: "Rotation", projections: "Projections") -> None:
            number = next(rotation_numbers)
            arrays = {
                "sinogram": projections.sinogram,
                "incident_counts": projections.incident_counts,
                "description": np.array(json.dumps(projections.describe())),
                "place": np.array(
                    [rotation.frames.start, rotation.frames.stop, rotation.slices.start, rotation.slices.stop]
                ),
            }
            for name, array in arrays.items():
                add(f"{name}_{number}", array)

        if scan.times_s is not None:
            add("times_s", scan.times_s)
        yield write


def _reduce_dose(options: argparse.Namespace) -> None:
    dose = check_dose(options.dose)
    spectrum = None
    if options.spectrum:
        from ctsim.support.sheets import numbers_in, read_sheet

        protect_inputs(options.output, options.spectrum)
        with errors_naming(options.spectrum):
            sheet = read_sheet(options.spectrum, ["frequency_per_mm", "relative_nps"])
            spectrum = numbers_in(sheet, "frequency_per_mm"), numbers_in(sheet, "relative_nps")
    scan = load_input(options, options.output, slicewise=True)
    with refusals_naming(options.input):
        ctsim.reduce_dose(
            scan, dose, options.seed, noise_hu=options.noise_hu, spectrum=spectrum, in_place=True, progress=True
        )
    ctsim.save(scan, options.output, description=f"reduced to {dose:.1%} dose", overwrite=options.overwrite)
    cli.log.info(f"wrote {options.output}")


def _insert_lesion(options: argparse.Namespace) -> None:
    from ctsim.io.formats import is_dicom_name

    mask_path = options.mask or beside(options.output, "-mask")
    if is_dicom_name(mask_path):
        raise InputError(f"{mask_path}: a mask is written as .nii, .nii.gz or .npy")
    check_apart([options.output, mask_path], "the output and --mask")
    scan = load_input(options, options.output, mask_path, slicewise=True)
    with refusals_naming(options.input):
        inserted = ctsim.insert_lesion(scan, options.at, options.diameter, options.contrast)
    description = f"with a simulated lesion of {options.diameter:g} mm and {options.contrast:+g} HU"
    ctsim.save(inserted.scan, options.output, description=description, overwrite=options.overwrite)
    mask = ctsim.Scan(inserted.mask, scan.spacing_mm, origin=scan.origin)
    ctsim.save(mask, mask_path, overwrite=options.overwrite)
    cli.log.info(f"wrote {options.output} and {mask_path}")


def _check(options: argparse.Namespace) -> int:
    from ctsim.check import check_physics
    from ctsim.operators.backends import BACKENDS, resolve_device

    device = resolve_device(options.device)
    print(f"back end: {BACKENDS[device]} on {device}")
    status = 0
    for result in check_physics(device):
        if result.failed:
            verdict = "FAIL"
            status = 1
        elif result.passed:
            verdict = "pass"
        else:
            verdict = "skip"
        print(f"{verdict}  {result.name:24}{result.figures}", flush=True)
    return status


if __name__ == "__main__":
    cli.run(main)
