"""Atomic writes, protection of inputs, and the cache's location."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs

from ctsim.errors import InputError

PathArg = str | os.PathLike[str]
STAGING_PREFIX = ".partial-"


def cache_dir() -> Path:
    """The default cache, under ``XDG_CACHE_HOME`` or the platform's equivalent."""
    return platformdirs.user_cache_path("lowdose-ct-suite")


def dose_tag(dose: float) -> str:
    """A dose in a file's name: ``10pct``, or ``2p5pct``."""
    return f"{dose * 100:g}pct".replace(".", "p")


@contextmanager
def atomic(path: PathArg) -> Iterator[Path]:
    """Yield a temporary name for a file or folder, and move it to ``path`` only if the block succeeds.

    A folder replaces a folder, so the caller decides first whether the old one may go.
    """
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(prefix=STAGING_PREFIX, dir=target.parent))
    new, old = staging / target.name, staging / f"{target.name}.old"
    try:
        yield new
        if new.is_dir() and target.is_dir():
            target.rename(old)
        new.replace(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        shutil.rmtree(staging, ignore_errors=True)


@contextmanager
def publishing(folder: PathArg, last: str = "") -> Iterator[Path]:
    """Yield an empty folder, and move its files into ``folder`` only if the block succeeds.

    Other files in ``folder`` stay. The file named ``last`` moves after all the rest.
    """
    target = Path(folder).resolve()
    if target.exists() and not target.is_dir():
        raise InputError(f"{folder}: is a file, not a folder")
    nearest = next(place for place in (target, *target.parents) if place.exists())
    with tempfile.TemporaryDirectory(prefix=STAGING_PREFIX, dir=nearest) as staging:
        yield Path(staging)
        for file in sorted(Path(staging).rglob("*"), key=lambda file: file.name == last):
            if file.is_file():
                destination = target / file.relative_to(staging)
                destination.parent.mkdir(parents=True, exist_ok=True)
                file.replace(destination)


def write_text(path: PathArg, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: PathArg, value: Any) -> None:
    """Write JSON atomically."""
    write_text(path, json.dumps(value, indent=1) + "\n")


def read_text(path: PathArg, most_bytes: int) -> str:
    """Read a small UTF-8 file that a user saved, with or without a byte-order mark."""
    if Path(path).stat().st_size > most_bytes:
        raise InputError(f"{path}: is larger than {most_bytes >> 20} MB, the limit for this kind of file")
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: is not UTF-8 text. Save it again with the UTF-8 encoding") from None


def read_json(path: PathArg) -> Any:
    """Read a JSON file."""
    return json.loads(Path(path).read_bytes())


def files_under(path: Path) -> list[Path]:
    """Every file in a tree, in a fixed order, without hidden ones."""
    found: list[Path] = [path] if path.is_file() else []
    seen = set()
    for folder, subfolders, names in os.walk(path, followlinks=True):
        real = os.path.realpath(folder)
        subfolders[:] = [] if real in seen else [name for name in subfolders if not name.startswith((".", "__MACOSX"))]
        found += [] if real in seen else [Path(folder, name) for name in names if not name.startswith(".")]
        seen.add(real)
    return sorted(found)


def protect_inputs(output: PathArg, *inputs: PathArg | None) -> None:
    """Refuse an output that is an input, holds one, or lies inside an input folder."""
    target = Path(output).resolve()
    for given in filter(None, inputs):
        source = Path(given).resolve()
        same = target.exists() and source.exists() and target.samefile(source)
        if same or source.is_relative_to(target):
            raise InputError(f"{output}: writing here would overwrite the input {given}. Choose another name")
        if target.is_relative_to(source):
            raise InputError(f"{output}: lies inside the input {given}. Choose a place outside it")
