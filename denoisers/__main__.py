"""``python -m denoisers``: list, apply and train-general."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from ctsim import scan_options
from ctsim.support import cli
from ctsim.support.errors import refusals_naming
from ctsim.support.outputs import protect_inputs
from denoisers import registry

if TYPE_CHECKING:
    from denoisers.method import Method


def main(arguments: list[str] | None = None) -> None:
    """Parse the command line and run one command."""
    options = _parser().parse_args(arguments)
    options.action(options)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m denoisers", description="Low-dose CT denoisers.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("list", help="name every method").set_defaults(action=_list)
    apply = commands.add_parser("apply", help="denoise a scan")
    apply.add_argument("name", metavar="NAME", help="a method's name, FILE.py:OBJECT or MODULE:OBJECT")
    scan_options.add_input(apply)
    scan_options.add_output(apply)
    apply.add_argument("--run", type=Path, metavar="DIR", help="the results folder of the run that trained or tuned it")
    apply.add_argument("--dose", type=cli.dose, help="which tuning to take, if the run has several")
    apply.add_argument(
        "--keep",
        type=float,
        help="the share of the removed noise to put back (default 0; for noise-aware with no run, 0.25)",
    )
    apply.add_argument("--seed", type=int, default=0, help="for a stochastic method")
    cli.add_device(apply)
    apply.set_defaults(action=_apply)
    general = commands.add_parser("train-general", help="fit the models that apply uses without a run, on phantoms")
    general.add_argument("output", type=Path, metavar="DIR")
    general.add_argument("--methods", nargs="+", choices=registry.GENERAL_MODELS, default=registry.GENERAL_MODELS)
    cli.add_device(general)
    general.set_defaults(action=_train_general)
    return parser


def _list(options: argparse.Namespace) -> None:
    summaries = {name: entry.summary for name, entry in registry.BUILT_IN.items()}
    for name, summary in (summaries | registry.installed()).items():
        print(f"{name:13} {summary}")


def _apply(options: argparse.Namespace) -> None:
    import ctsim
    from ctsim.operators.backends import resolve_device
    from denoisers.applying import apply, check_keep
    from denoisers.loading.plugins import importable
    from denoisers.loading.ready import load_method
    from denoisers.loading.specs import parse_spec
    from denoisers.loading.stored import MODELS

    spec = parse_spec(options.name)
    device = resolve_device(options.device)
    check_keep(options.keep or 0)
    protect_inputs(options.output, spec.source if spec.is_file else None, spec.weights)
    if options.run:
        protect_inputs(options.output, options.run / MODELS)
    scan = scan_options.load_input(options, options.output, slicewise=True)
    with importable(spec):
        method = load_method(spec, options.run, dose=options.dose, series=scan.is_time_series)
        keep = method.default_keep if options.keep is None else options.keep
        with refusals_naming(f"{spec.label} on {options.input}"):
            denoised = apply(method, scan, keep=keep, seed=options.seed, device=device, progress=True)
    details = [spec.label, f"keep {keep:g}", method.source, *_settings_words(method)]
    description = f"denoised by {_dicom_safe(', '.join(filter(None, details)))}"
    ctsim.save(denoised, options.output, description=description, overwrite=options.overwrite)
    cli.log.info(f"wrote {options.output}, {description}")


def _settings_words(method: "Method") -> list[str]:
    """What a filter was tuned to."""
    target = method.target
    return [f"{name} {target.settings[name]:g}" for name in getattr(target, "GRID", ())] if method.source else []


def _train_general(options: argparse.Namespace) -> None:
    from denoisers.training.general import make_general_models

    make_general_models(options.output, options.methods, options.device)
    cli.log.info(f"wrote {options.output}")


def _dicom_safe(text: str) -> str:
    """The text in ASCII and without backslashes, which part the values of a DICOM field."""
    without_quotes = ascii(text)[1:-1]
    return without_quotes.replace("\\", "/")


if __name__ == "__main__":
    cli.run(main)
