"""Keeping the paths of a user's machine out of results, which get shared."""

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from ctsim.support.sources import ROOT

FOLDERS = re.compile(
    r"""
    (?<![\w.~/\\:)\]])          # not inside a word, a fraction or a URL
    (?:[A-Za-z]:)?              # a drive
    (?:[/\\]+[^\s/\\'"():,]+)+  # the folders
    [/\\]+(?=[^\s/\\])          # up to the last name
    """,
    re.VERBOSE,
)
ELLIPSIS = "..."


def without_paths(text: str, folders: Sequence[Path] = ()) -> str:
    """Text in which each absolute path is cut down to what follows a known folder, or else to its last name."""
    known = {str(folder) for folder in (*folders, ROOT, Path.cwd(), Path.home(), sys.prefix, sys.base_prefix)}
    known |= {os.path.realpath(folder) for folder in known}
    known |= {folder.replace("\\", "\\\\") for folder in known}  # as a Windows path is quoted in an error
    for folder in sorted(known, key=len, reverse=True):
        if len(Path(folder).parts) > 1:
            text = re.sub(rf"(?<![\w.]){re.escape(folder)}(?![\w-])", ELLIPSIS, text)
    return FOLDERS.sub(f"{ELLIPSIS}/", text)


def shareable_path(path: str | Path) -> str:
    """A path from the working folder if it lies there, and else its last name alone."""
    if str(path).startswith(f"{ELLIPSIS}/"):  # it has been cut already
        return str(path)
    whole = Path(os.path.abspath(path))
    for folder in (Path.cwd(), Path.cwd().resolve()):
        if whole.is_relative_to(folder):
            return whole.relative_to(folder).as_posix()
    return f"{ELLIPSIS}/{whole.name}"
