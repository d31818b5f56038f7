"""The options that several commands share. This module imports quickly, for ``--help``."""

import argparse
import dataclasses
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from ctsim.support import cli
from ctsim.support.errors import parse_dose
from ctsim.support.files import PathArg

if TYPE_CHECKING:
    from denoisers.loading.specs import Spec

MANY: dict[str, Any] = {"nargs": "+", "action": "extend"}
MIN_DRAWS = 10  # of noise at each dose of a sweep
IN_THIS_PROCESS = "here"  # as a scheduler
Options = TypeVar("Options")


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """What a user asks of a run, under the names of the command's options, and not yet checked."""

    protocol: PathArg = "quick"
    dose: str | float | Sequence[str | float] | None = None
    methods: Sequence["str | Spec"] = ()
    study: str | Sequence[str] | None = None
    metrics: Sequence[str] = ()
    rank_by: str | None = None
    train_dose: str | float | Sequence[str | float] | None = None
    shift: Sequence[str] = ()
    repeats: int = 1
    folds: int | None = None
    convention: Sequence[str] = ()
    reference: str | None = None
    keep: str | float | None = None
    split: str = "test"
    test: Literal["t", "wilcoxon"] | None = None
    data: PathArg | None = None
    test_data: PathArg | None = None
    save_images: bool = False
    resolved_protocol: dict[str, Any] | None = None  # from a results folder, in place of what `protocol` names
    fresh: Sequence[str] = ()
    device: str | None = None


@dataclass(frozen=True, kw_only=True)
class Resources:
    """Where a run's work is done and kept, under the names of the command's options."""

    cache: PathArg | None = None
    scheduler: str | None = None  # None for local processes, IN_THIS_PROCESS, "slurm", or a Dask scheduler's address
    workers: int | None = None
    timeout: float | None = None  # seconds, for a method on one image
    dry_run: bool = False

    @property
    def is_cluster(self) -> bool:
        """Whether the work may be done on other machines."""
        return self.scheduler not in (None, IN_THIS_PROCESS)


def from_arguments(kind: type[Options], parsed: argparse.Namespace, **given: Any) -> Options:
    """A dataclass of options, from those of its fields that a command has parsed and those ``given``."""
    names = [field.name for field in dataclasses.fields(kind)]  # type: ignore[arg-type]
    values = {name: getattr(parsed, name) for name in names if getattr(parsed, name, None) is not None}
    return kind(**values | given)


def add_data(parser: argparse.ArgumentParser) -> None:
    """Add the options that say which images are tested."""
    parser.add_argument(
        "--dose", type=cli.dose, **MANY, help="fractions of full dose, as 0.1 or 10%% (default: the protocol's levels)"
    )
    parser.add_argument(
        "--protocol", help="quick (default), standard, mayo-l506, ldct-benchmark, dfcnn-paper, ncs-paper or FILE.toml"
    )
    parser.add_argument(
        "--data",
        type=Path,
        metavar="PATH",
        help="a folder of scans, a public download or a manifest, in place of phantoms",
    )
    parser.add_argument(
        "--test-data", type=Path, metavar="PATH", help="other scans, every one of which is a test subject"
    )
    parser.add_argument(
        "--reference",
        choices=["noise-free", "object"],
        help="for phantoms: their noise-free FDK images (default), or the phantoms themselves",
    )
    parser.add_argument(
        "--study", metavar="NAME", **MANY, help="images, perfusion, physics, ablation, or one that a package adds"
    )


def add_ranking(parser: argparse.ArgumentParser) -> None:
    """Add the options that say how methods are scored and ranked."""
    parser.add_argument(
        "--split",
        choices=["test", "validation"],
        help="validation ranks candidates and leaves the test subjects unseen",
    )
    parser.add_argument(
        "--keep",
        type=_tuned_or_share,
        metavar="tuned|SHARE",
        help="the share of the removed noise to put back (default: tuned if the reference shares noise, else 0)",
    )
    parser.add_argument("--test", choices=["t", "wilcoxon"], help="how pairs are compared (default: t)")
    parser.add_argument(
        "--rank-by",
        metavar="COLUMN",
        help="psnr (default), ssim, detectability (d′), bayes_core_dice or any other score",
    )


def add_cache(parser: argparse.ArgumentParser) -> None:
    """Add the option that says where finished work is kept."""
    parser.add_argument("--cache", type=Path, metavar="DIR", help="default: the user's cache folder")


def add_resources(parser: argparse.ArgumentParser, timeout_s: float = 300) -> None:
    """Add the options that say where the work runs."""
    add_cache(parser)
    cli.add_device(parser)
    parser.add_argument(
        "--workers",
        type=_positive,
        metavar="N",
        help="worker processes (default: one a core, at most 4), or Slurm jobs",
    )
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="a Dask scheduler that shares the cache folder, or slurm"
    )
    parser.add_argument(
        "--timeout",
        type=_positive,
        default=timeout_s,
        metavar="SECONDS",
        help=f"for a method on one image (default {timeout_s:g})",
    )


def _tuned_or_share(text: str) -> str | float:
    if text.lower() == "tuned":
        return "tuned"
    with suppress(ValueError):
        if 0 <= parse_dose(text) <= 1:
            return parse_dose(text)
    raise argparse.ArgumentTypeError(f"{text!r} is neither tuned nor a share from 0 to 1")


def _positive(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)
