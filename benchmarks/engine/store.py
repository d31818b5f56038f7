"""The cache: one checked folder for each finished job."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import xxhash
from filelock import FileLock

from ctsim.files import PathArg, cache_dir, read_json, write_json

MANIFEST = ".manifest.json"
PARTS = ("jobs", "work", "general-model")  # all that the suite writes in a cache


def file_digest(path: Path) -> str:
    """A quick checksum of a file."""
    checksum = xxhash.xxh3_128()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum.update(block)
    return checksum.hexdigest()


def _listing(folder: Path) -> dict[str, str]:
    files = (
        path
        for path in folder.rglob("*")
        if path.is_file() and path.name != MANIFEST and "__pycache__" not in path.parts
    )
    return {path.relative_to(folder).as_posix(): file_digest(path) for path in files}


@dataclass(frozen=True)
class Store:
    """A cache folder, which any number of processes may share."""

    root: Path

    @classmethod
    def at(cls, path: PathArg | None) -> "Store":
        """The store at ``path``, or the user's default one."""
        return cls(Path(path or cache_dir()).resolve())

    def folder(self, key: str) -> Path:
        """Where a finished job's files are."""
        return self.root / "jobs" / key

    def scratch(self, key: str, kind: str) -> Path:
        """A file that belongs to an unfinished job: its lock, log, progress or checkpoint."""
        return self.root / "work" / f"{key}.{kind}"

    def has(self, key: str) -> bool:
        """Whether a job is finished and its files are as it left them."""
        try:
            return bool(read_json(self.folder(key) / MANIFEST) == _listing(self.folder(key)))
        except (OSError, ValueError):
            return False

    def make(self, key: str, fill: Callable[[Path], None]) -> None:
        """Have ``fill`` write a job's files, unless another process has. Nothing shows until all is written."""
        for part in ("jobs", "work"):
            (self.root / part).mkdir(parents=True, exist_ok=True)
        with FileLock(self.scratch(key, "lock")):
            if self.has(key):
                return
            partial = self.scratch(key, "partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            try:
                fill(partial)
                write_json(partial / MANIFEST, _listing(partial))
                self.remove(key)
                partial.rename(self.folder(key))
            finally:
                shutil.rmtree(partial, ignore_errors=True)
            self.scratch(key, "checkpoint").unlink(missing_ok=True)

    def remove(self, key: str) -> None:
        """Forget a job."""
        shutil.rmtree(self.folder(key), ignore_errors=True)

    def size(self) -> tuple[int, int]:
        """The number of finished jobs, and the bytes held."""
        files = [path for part in PARTS for path in (self.root / part).rglob("*") if path.is_file()]
        return sum(path.name == MANIFEST for path in files), sum(path.stat().st_size for path in files)

    def clear(self) -> None:
        """Delete what the suite wrote here, and nothing else."""
        for entry in (entry for part in PARTS for entry in (self.root / part).glob("[0-9a-f]" * 32 + "*")):
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
