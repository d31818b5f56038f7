"""``python -m ctsim reconstruct``. NumPy loads only once it runs, so ``--help`` is quick."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from ctsim.scan_options import add_output, beside, check_apart
from ctsim.support import cli
from ctsim.support.errors import InputError
from ctsim.support.outputs import check_file, protect_inputs, replacing

if TYPE_CHECKING:
    from ctsim.measured.reconstruction import Request, Volume

HU = "hu"
ATTENUATION = "attenuation"
OPTIONS_OF = {"fdk": ("kernel", "cutoff"), "pwls": ("strength", "edge", "passes")}
FOR_MEASURED = ("geometry", "flat", "dark", "find_centre")


def set_up(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    parser.add_argument("input", type=Path, metavar="IN", help="a TIFF stack or folder, .npy, .mat or .npz")
    add_output(parser)
    parser.add_argument("--geometry", type=Path, metavar="FILE.toml", help="not needed for simulate's --sinogram")
    parser.add_argument("--flat", type=_file_or_value, metavar="F", help="for counts: images in air, or one number")
    parser.add_argument("--dark", type=_file_or_value, metavar="D", help="images with the beam off, or one number")
    parser.add_argument("--find-centre", action="store_true", help="estimate the detector's sideways offset")
    parser.add_argument("--method", choices=list(OPTIONS_OF), default="fdk")
    parser.add_argument("--kernel", help="fdk: ramp (default), shepp-logan, cosine or hann")
    parser.add_argument("--cutoff", type=float, metavar="PER_MM", help="fdk: where the kernel ends")
    parser.add_argument("--strength", type=float, help="pwls: over 1 is smoother")
    parser.add_argument("--edge", type=float, help="pwls: under 1 gives flatter patches")
    parser.add_argument("--passes", type=int, metavar="N", help="pwls: through the views")
    parser.add_argument("--units", choices=[HU, ATTENUATION], type=str.lower, help="default: hu if water is known")
    parser.add_argument("--preview", type=Path, metavar="FILE.png", help="default: OUT-preview.png")
    cli.add_device(parser)
    parser.set_defaults(action=_reconstruct)


def _file_or_value(text: str) -> Path | float:
    try:
        return Path(text) if Path(text).exists() else float(text)
    except ValueError:
        return Path(text)


def _reconstruct(options: argparse.Namespace) -> None:
    from ctsim.measured.geometry_file import read_geometry
    from ctsim.measured.reconstruction import is_simulated, reconstruct_measured, reconstruct_simulated

    if not options.input.exists():
        raise InputError(f"{options.input}: no such file or folder")
    request = _request(options)
    preview = options.preview or beside(options.output, "-preview", ".png")
    if is_simulated(options.input):
        for name in FOR_MEASURED:
            if getattr(options, name):
                raise InputError(f"{options.input}: is a simulated scan, which takes no --{name.replace('_', '-')}")
        units = options.units or HU
        _check_outputs(options, preview, units)
        volume = reconstruct_simulated(options.input, request)
    else:
        if options.geometry is None:
            raise InputError(f"{options.input}: holds no geometry. Give one with --geometry FILE.toml")
        geometry = read_geometry(options.geometry)
        units = options.units or (HU if geometry.water_per_mm else ATTENUATION)
        if units == HU and not geometry.water_per_mm:
            raise InputError(f"{options.geometry}: HU need water_per_mm, the attenuation of water in this beam")
        _check_outputs(options, preview, units)
        volume = reconstruct_measured(
            options.input, geometry, request, flat=options.flat, dark=options.dark, find_centre=options.find_centre
        )
    _write(volume, options, preview, units)


def _request(options: argparse.Namespace) -> "Request":
    from ctsim.iterative.pwls import Settings
    from ctsim.measured.reconstruction import Request
    from ctsim.operators.backends import resolve_device
    from ctsim.operators.filters import Kernel

    given = {}
    for method, names in OPTIONS_OF.items():
        for name in names:
            if getattr(options, name) is None:
                continue
            if method != options.method:
                raise InputError(f"--{name} is for --method {method}")
            given[name] = getattr(options, name)
    Kernel(options.kernel or "ramp", options.cutoff)  # which checks both
    return Request(
        iterative=Settings(**given) if options.method == "pwls" else None,
        kernel=options.kernel,
        cutoff_per_mm=options.cutoff,
        device=resolve_device(options.device),
    )


def _check_outputs(options: argparse.Namespace, preview: Path, units: str) -> None:
    """Refuse now what could not be written after the work."""
    import numpy as np

    from ctsim.io import check_destination
    from ctsim.io.formats import is_dicom_name
    from ctsim.scan import Scan

    check_apart([options.output, preview], "the output and --preview")
    inputs = [one for one in (options.input, options.geometry, options.flat, options.dark) if isinstance(one, Path)]
    for output in (options.output, preview):
        protect_inputs(output, *inputs)
    check_destination(Scan(np.zeros((1, 1, 1)), (1, 1, 1)), options.output, options.overwrite)
    check_file(preview, options.overwrite)
    if units != HU and is_dicom_name(options.output):
        raise InputError(f"{options.output}: DICOM holds HU, which need water_per_mm. Or write .nii, .nii.gz or .npy")


def _write(volume: "Volume", options: argparse.Namespace, preview: Path, units: str) -> None:
    from ctsim.io import save
    from ctsim.measured.preview import write_preview
    from ctsim.scan import Scan

    values = volume.mu
    unit = "attenuation, 1/mm"
    if units == HU and volume.water_per_mm:
        values *= 1000 / volume.water_per_mm
        values -= 1000
        unit = "HU"
    scan = Scan(values, volume.spacing_mm, volume.times_s)
    save(scan, options.output, description=f"{options.method}; {unit}", overwrite=options.overwrite)
    with replacing(preview, options.overwrite) as temporary:
        write_preview(temporary, scan.frames[len(scan.frames) // 2], volume.spacing_mm, volume.field_radius_mm, unit)
    voxels = " x ".join(map(str, values.shape))
    sizes = " x ".join(f"{size:.4g}" for size in volume.spacing_mm)
    cli.log.info(f"wrote {options.output} ({voxels} voxels of {sizes} mm; {unit}) and {preview}")
