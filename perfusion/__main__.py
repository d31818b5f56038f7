"""``python -m perfusion maps``."""

import argparse
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ctsim import scan_options
from ctsim.support import cli
from ctsim.support.errors import InputError, errors_naming, refusals_naming
from ctsim.support.files import write_json
from ctsim.support.outputs import OVERWRITE_HINT, check_file, protect_inputs, publishing
from perfusion.settings import BAYES, MAP_NAMES, METHODS, THRESHOLDS, USUAL_SVD, Settings

if TYPE_CHECKING:
    import numpy as np

    from ctsim.scan import Scan
    from perfusion.analysis import Analysis
    from perfusion.lesions import Interval, Lesions

VOLUME_FILES = {name: f"{name}.nii.gz" for name in (*MAP_NAMES, "delay", "rcbf", "core", "hypoperfusion", "tissue")}
SUMMARY_FILE = "summary.json"
FIGURE_FILE = "maps.png"
SLICES_FILE = "slices.png"


def main(arguments: list[str] | None = None) -> None:
    """Parse the command line and run it."""
    _maps(_parser().parse_args(arguments))


def _parser() -> argparse.ArgumentParser:
    defaults = Settings()
    thresholds = ", ".join(f"{threshold:g}" for threshold in THRESHOLDS.values())
    parser = argparse.ArgumentParser(
        prog="python -m perfusion", description="Brain CT perfusion, for research and not for diagnosis."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    maps = commands.add_parser("maps", help="write maps, lesion masks and volumes")
    scan_options.add_input(maps)
    maps.add_argument("output", type=Path, metavar="OUT_DIR")
    maps.add_argument("--dt", type=float, help="seconds between frames, in place of the file's own times")
    maps.add_argument("--method", choices=METHODS, help=f"default {BAYES}, or {USUAL_SVD} with --threshold or --smooth")
    maps.add_argument(
        "--threshold",
        type=float,
        help=f"the SVD's cut, or osvd's oscillation limit (default {thresholds}; a cut rises in noise)",
    )
    maps.add_argument(
        "--smooth",
        type=float,
        metavar="MM",
        help=f"FWHM for an SVD's maps (default {defaults.smoothing_mm:g})",
    )
    maps.add_argument(
        "--tmax",
        type=float,
        default=defaults.tmax_s,
        metavar="S",
        help="over which tissue is hypoperfused (default %(default)g)",
    )
    maps.add_argument(
        "--rcbf",
        type=float,
        default=defaults.core_share,
        metavar="SHARE",
        help="of normal flow, under which tissue is core (default %(default)g)",
    )
    maps.add_argument("--mask", type=Path, metavar="FILE", help="your own brain mask")
    maps.add_argument("--aif", type=Path, metavar="CSV", help="your own arterial input: columns hu and time_s")
    maps.add_argument("--no-motion", action="store_true", help="skip the correction of head motion")
    cli.add_overwrite(maps)
    return parser


def _settings(options: argparse.Namespace) -> Settings:
    has_svd_options = options.threshold is not None or options.smooth is not None
    if options.method == BAYES and has_svd_options:
        raise InputError(f"--threshold and --smooth are for the SVD methods; {BAYES} adapts to the noise by itself")
    return Settings(
        method=options.method or (USUAL_SVD if has_svd_options else BAYES),
        threshold=options.threshold,
        smoothing_mm=Settings.smoothing_mm if options.smooth is None else options.smooth,
        tmax_s=options.tmax,
        core_share=options.rcbf,
        motion=not options.no_motion,
    )


def _maps(options: argparse.Namespace) -> None:
    from perfusion.figure import draw_overview, draw_slices
    from perfusion.motion import SPOILING_MM
    from perfusion.preprocessing import times_source

    settings = _settings(options)
    for name in (*VOLUME_FILES.values(), SUMMARY_FILE, FIGURE_FILE, SLICES_FILE):
        protect_inputs(options.output / name, options.input, options.mask, options.aif)
        check_file(options.output / name, options.overwrite)
    scan = scan_options.load_input(options)
    analysis = _analyse(scan, settings, options)
    with publishing(options.output, overwrite=options.overwrite, hint=OVERWRITE_HINT) as folder:
        _write_volumes(analysis, scan, folder)
        _write_summary(analysis, settings, times_source(scan, options.dt), folder / SUMMARY_FILE)
        unenhanced_hu = scan.hu[: analysis.landmarks.vessels.baseline_frames].mean(axis=0)
        draw_overview(analysis, unenhanced_hu, folder / FIGURE_FILE)
        draw_slices(analysis, unenhanced_hu, folder / SLICES_FILE)
    if analysis.maps.delay is None:
        _remove_if_ours(options.output / VOLUME_FILES["delay"])  # it would pass for a part of these results
    print(_describe(analysis.lesions))
    if (analysis.through_plane_mm or 0) > SPOILING_MM:
        cli.log.warning(
            f"warning: the head moved {analysis.through_plane_mm:.1f} mm through the slices. That is not corrected, "
            "and may spoil the maps and volumes"
        )
    cli.log.info(f"wrote {options.output}. For research, not diagnosis")


def _remove_if_ours(path: Path) -> None:
    with suppress(InputError):
        check_file(path, overwrite=False)
        path.unlink(missing_ok=True)


def _describe(lesions: "Lesions") -> str:
    ratio = "undefined (no core)" if lesions.mismatch_ratio is None else f"{lesions.mismatch_ratio:.1f}"
    lines = [f"core {lesions.core_ml:.1f} mL, hypoperfusion {lesions.hypoperfusion_ml:.1f} mL, mismatch ratio {ratio}"]
    if lesions.core_interval_ml and lesions.hypoperfusion_interval_ml:
        core = _range(lesions.core_interval_ml)
        hypoperfusion = _range(lesions.hypoperfusion_interval_ml)
        lines.append(f"likely ranges: core {core}, hypoperfusion {hypoperfusion}; verdict: {lesions.verdict}")
    volumes = [f"{limit_s} s: {ml:.1f} mL" for limit_s, ml in (lesions.tmax_volumes_ml or {}).items()]
    lines.append(f"Tmax over {', '.join(volumes)}")
    return "\n".join(lines)


def _range(interval: "Interval") -> str:
    return f"{interval[0]:.0f} to {interval[1]:.0f} mL"


def _analyse(scan: "Scan", settings: Settings, options: argparse.Namespace) -> "Analysis":
    from perfusion.analysis import analyse
    from perfusion.arterial_file import read_arterial_input
    from perfusion.preprocessing import describe_times, frame_times

    with refusals_naming(options.input):
        times_s = frame_times(scan, options.dt)
    cli.log.info(describe_times(scan, options.dt))
    mask = _read_mask(options.mask, scan) if options.mask else None
    first_frame_s = 0.0 if scan.times_s is None else float(scan.times_s[0])
    aif = read_arterial_input(options.aif, times_s, first_frame_s) if options.aif else None
    with refusals_naming(options.input):
        return analyse(scan, settings, dt_s=options.dt, mask=mask, aif=aif)


def _read_mask(path: Path, scan: "Scan") -> "np.ndarray":
    import numpy as np

    from ctsim.io import read_volume

    with errors_naming(path):
        mask = read_volume(path, hounsfield=False)
        if scan.origin and mask.origin and not np.allclose(mask.origin.affine, scan.origin.affine, atol=0.05):
            raise InputError("is not on the series' grid: its position, spacing or orientation differs")
        return mask.hu > 0


def _write_volumes(analysis: "Analysis", scan: "Scan", folder: Path) -> None:
    from ctsim import io

    volumes = {name: values for name, values in vars(analysis.maps).items() if values is not None}
    volumes |= {"rcbf": analysis.relative_cbf} | analysis.masks
    for name, volume in volumes.items():
        io.write(replace(scan, hu=volume, times_s=None), folder / VOLUME_FILES[name])


def _write_summary(analysis: "Analysis", settings: Settings, times_source: str, path: Path) -> None:
    summary = {
        "core_ml": analysis.lesions.core_ml,
        "hypoperfusion_ml": analysis.lesions.hypoperfusion_ml,
        "mismatch_ratio": analysis.lesions.mismatch_ratio,
        "mismatch": analysis.lesions.mismatch,
        "verdict": analysis.lesions.verdict,
        "core_interval_ml": analysis.lesions.core_interval_ml,
        "hypoperfusion_interval_ml": analysis.lesions.hypoperfusion_interval_ml,
        "tmax_volumes_ml": analysis.lesions.tmax_volumes_ml,
        "noise_hu": analysis.noise_hu,
        "motion_mm": analysis.motion_mm,
        "through_plane_mm": analysis.through_plane_mm,
        "settings": asdict(settings),
        "times_source": times_source,
        "times_s": analysis.times_s.tolist(),
        "aif_hu": analysis.aif.tolist(),
    }
    write_json(path, summary)


if __name__ == "__main__":
    cli.run(main)
