"""Writing a results folder over an earlier one, without touching anything else in it. This module imports quickly."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ctsim.support.errors import InputError, errors_naming
from ctsim.support.files import read_json, write_json
from ctsim.support.outputs import MOVE_HINT, check_file, check_folder, is_read_only, publishing
from reports.results.schema import BUILT_IN_SCHEMAS

RUN_FILE = "run.json"
SUMMARY_FILE = "summary.txt"
PAGE_FILE = "report.html"
REFERENCES_FILE = "references.bib"
IMAGES_FOLDER = "images"  # only on request, so a user's own folder of that name is no obstacle
# What any run may write at the top of its folder. A study from outside the suite adds a CSV file.
RESULT_NAMES = (
    *(schema.file_name for schema in BUILT_IN_SCHEMAS),
    SUMMARY_FILE,
    PAGE_FILE,
    REFERENCES_FILE,
    "tables",
    "figures",
    "models",
    "samples",
    "logs",
)


def check_destination(folder: Path) -> None:
    """Refuse a folder in which results would replace something that is not results."""
    check_folder(folder)
    if not (folder / RUN_FILE).exists():
        for name in RESULT_NAMES:
            if (folder / name).exists():
                raise InputError(f"{folder}: holds {name}, but is not a results folder. Choose another with --out")
        return
    listed = [*owned(folder), RUN_FILE]
    for name in (*RESULT_NAMES, RUN_FILE):
        path = folder / name
        if path.is_file():
            may_replace = name in listed and not is_read_only(path)
            check_file(path, may_replace, MOVE_HINT)


def owned(folder: Path) -> list[str]:
    """The files that a results folder's record lists as the run's, of those that a run could have written."""
    with errors_naming(folder / RUN_FILE, "is not the record of a run, so the folder is left alone"):
        record = read_json(folder / RUN_FILE)
        if "fingerprint" not in record:
            raise KeyError("fingerprint")
        allowed = [*RESULT_NAMES, IMAGES_FOLDER, *(f"{table['name']}.csv" for table in record.get("tables", []))]
        names = []
        for name in record.get("files", []):
            parts = Path(name).parts
            if parts[0] in allowed and ".." not in parts:
                names.append(name)
        return names


def publish(folder: Path, fill: Callable[[Path], object], is_default: bool = False) -> None:
    """Have ``fill`` write a whole results folder, then put it in place and delete what is left of the earlier one."""
    check_destination(folder)
    earlier = owned(folder) if (folder / RUN_FILE).exists() else []
    listed = [*earlier, RUN_FILE]
    with publishing(folder, last=RUN_FILE, listed=listed, keeps_a_list=True, is_default=is_default) as staging:
        fill(staging)
        written = _files_in(staging)
        write_json(staging / RUN_FILE, read_json(staging / RUN_FILE) | {"files": written})
    for stale in set(earlier) - set(written):
        _delete(folder, Path(stale))


def _files_in(folder: Path) -> list[str]:
    paths = [path for path in folder.rglob("*") if path.is_file() and path.name != RUN_FILE]
    return sorted(path.relative_to(folder).as_posix() for path in paths)


def _delete(folder: Path, name: Path) -> None:
    """Delete a file, and the subfolders that this leaves empty."""
    (folder / name).unlink(missing_ok=True)
    with suppress(OSError):
        for parent in name.parents[:-1]:
            (folder / parent).rmdir()
