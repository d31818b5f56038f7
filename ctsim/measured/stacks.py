"""Files of detector images, read a few views at a time: TIFF, ``.npy``, ``.npz`` and ``.mat``."""

import functools
import itertools
import math
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ctsim.geometry import Shape
from ctsim.io.formats import has_suffix
from ctsim.measured.geometry_file import AXES, GeometryFile
from ctsim.support.errors import InputError, errors_naming, unknown
from ctsim.support.memory import check_memory

TIFF = (".tif", ".tiff")
PICTURE_AXES = ("views", "rows", "columns")
MIN_IMAGE_SIDE = 8  # a smaller matrix in a file is taken for a parameter


@dataclass(frozen=True)
class StoredArray:
    """An array in a file."""

    path: Path
    shape: tuple[int, ...]
    read: Callable[[tuple[slice, ...]], np.ndarray]
    is_pictures: bool = False  # so it can be cut only along its first axis, which counts them


@dataclass(frozen=True)
class Stack:
    """A stored array whose axes are known, as ``(rows, views, columns)``."""

    stored: StoredArray
    axes: tuple[str, ...]  # of the stored array; it lacks any that has a length of one
    flip_rows: bool = False

    @property
    def shape(self) -> Shape:
        """``(rows, views, columns)``."""
        lengths = dict(zip(self.axes, self.stored.shape, strict=True))
        return lengths.get("rows", 1), lengths.get("views", 1), lengths.get("columns", 1)

    def views(self, views: slice) -> np.ndarray:
        """Some views, as a new float32 array."""
        with errors_naming(self.stored.path):
            values = self.stored.read(tuple(views if axis == "views" else slice(None) for axis in self.axes))
            if values.dtype.kind not in "iuf":
                raise InputError(f"holds values of type {values.dtype}, not real numbers")
        lacking = [axis for axis in AXES if axis not in self.axes]
        order = [[*lacking, *self.axes].index(axis) for axis in AXES]
        values = values.reshape((1,) * len(lacking) + values.shape).transpose(order)
        return np.array(values[::-1] if self.flip_rows else values, np.float32, order="C")


def open_projections(path: Path, geometry: GeometryFile) -> Stack:
    """A scan's projections. Their axes are found from the lengths that the geometry states, or refused if in doubt."""
    stored = open_array(path, geometry.variable)
    known = {"views": geometry.stated_views}
    known["rows"], known["columns"] = geometry.detector_shape or (None, None)
    candidates: list[tuple[str, ...]]
    if geometry.axes:
        candidates = [geometry.axes]
    elif stored.is_pictures:
        candidates = [PICTURE_AXES]
    else:
        candidates = list(itertools.permutations(AXES if len(stored.shape) == 3 else AXES[1:]))
    fitting = [axes for axes in candidates if _fits(stored, axes, known)]
    if len(fitting) > 1 and not has_suffix(path, (".mat",)):  # MATLAB's tools often put columns before rows
        fitting = [axes for axes in fitting if "rows" not in axes or axes.index("rows") < axes.index("columns")]
    if len(fitting) > 1:
        raise InputError(
            f"{path}: is shaped {stored.shape}, and it is not clear which axis is which. State views and "
            f"detector_shape in the geometry, or their order, as axes = {list(fitting[0])}".replace("'", '"')
        )
    if not fitting:
        stated = [f"{length} {axis}" for axis, length in known.items() if length]
        stated += [f"the axes {', '.join(geometry.axes)}"] if geometry.axes else []
        raise InputError(f"{path}: is shaped {stored.shape}, but the geometry has {', '.join(stated)}")
    if stored.is_pictures and fitting[0][0] != "views":
        raise InputError(f"{path}: each picture must be one view, so axes must begin with views")
    return Stack(stored, fitting[0], geometry.flip_rows)


def open_frames(path: Path, like: Stack) -> Stack:
    """One or several images from the detector of a scan, such as its flat fields, with their axes in its order."""
    stored = open_array(path, None)
    rows, _, columns = like.shape
    one_image = tuple(axis for axis in like.axes if axis != "views")
    for axes in (like.axes, one_image, PICTURE_AXES, PICTURE_AXES[1:], ("views", "columns"), ("columns",)):
        can_be_cut = not stored.is_pictures or axes[0] == "views"
        if can_be_cut and _fits(stored, axes, {"rows": rows, "columns": columns}):
            return Stack(stored, axes, like.flip_rows)
    raise InputError(f"{path}: is shaped {stored.shape}, but the projections have {rows} rows and {columns} columns")


def _fits(stored: StoredArray, axes: tuple[str, ...], known: Mapping[str, int | None]) -> bool:
    if len(axes) != len(stored.shape) or len(set(axes)) < len(axes):
        return False
    lengths = dict(zip(axes, stored.shape, strict=True))
    return all(length in (None, lengths.get(axis, 1)) for axis, length in known.items())


def open_array(path: Path, variable: str | None) -> StoredArray:
    """The array in a file, or the pictures in a folder. ``variable`` chooses among a file's several."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    with errors_naming(path):
        if path.is_dir():
            stored = _tiff_folder(path)
        elif has_suffix(path, TIFF):
            stored = _tiff_file(path)
        elif has_suffix(path, (".npy",)):
            # Mapping it anew for each read lets go of the pages of the last.
            stored = StoredArray(path, np.load(path, "r").shape, lambda index: np.load(path, "r")[index])
        elif has_suffix(path, (".npz",)):
            stored = _npz(path, variable)
        elif has_suffix(path, (".mat",)):
            stored = _mat(path, variable)
        else:
            raise InputError("is not a TIFF file or folder, .npy, .npz or .mat")
        if not 1 <= len(stored.shape) <= 3 or 0 in stored.shape:
            raise InputError(f"is shaped {stored.shape}, but projections have two or three axes")
    return stored


def _tiff_folder(folder: Path) -> StoredArray:
    """Files that are named alike but for a number, in that number's order."""
    import tifffile

    files = [file for file in folder.iterdir() if has_suffix(file, TIFF) and not file.name.startswith(".")]
    if not files:
        raise InputError("holds no TIFF file")
    families = {re.sub(r"\d+", "#", file.stem.lower()): file.name for file in sorted(files, reverse=True)}
    if len(families) > 1:
        first, second, *_ = sorted(families.values())
        raise InputError(f"holds files named like {first} and like {second}. Keep flat and dark fields elsewhere")
    numbers = {file: [int(digits) for digits in re.findall(r"\d+", file.stem)] for file in files}
    files.sort(key=numbers.__getitem__)
    _check_none_missing([numbers[file] for file in files], files)

    def picture(file: Path) -> np.ndarray:
        with errors_naming(file.name):
            return tifffile.imread(file)

    shape = picture(files[0]).shape
    if len(shape) != 2:
        raise InputError(f"{files[0].name} is shaped {shape}, but each file must hold one grey picture")

    def read(index: tuple[slice, ...]) -> np.ndarray:
        chosen = files[index[0]]
        values = np.empty((len(chosen), *shape), np.float32)
        for file, target in zip(chosen, values, strict=True):
            found = picture(file)
            if found.shape != shape:
                raise InputError(f"{file.name} is shaped {found.shape}, but {files[0].name} is {shape}")
            target[:] = found
        return values

    return StoredArray(folder, (len(files), *shape), read, is_pictures=True)


def _check_none_missing(numbers: list[list[int]], files: list[Path]) -> None:
    """A lost file would turn every later view. Only a lone running number can show one."""
    running = np.array(numbers)[:, np.ptp(numbers, axis=0) > 0] if numbers[0] else np.empty((0, 0))
    if running.shape[1] != 1:
        return
    steps = np.diff(running[:, 0])
    usual = np.median(steps)
    for place in np.flatnonzero((steps == 0) | (steps >= 2 * usual))[:1]:
        cause = "have the same number" if steps[place] == 0 else "follow each other, so a file is missing"
        raise InputError(f"{files[place].name} and {files[place + 1].name} {cause}")


def _tiff_file(path: Path) -> StoredArray:
    import tifffile

    with tifffile.TiffFile(path) as file:
        page = file.pages.first.shape
        is_grey = file.pages.first.samplesperpixel == 1
        pages = len(file.pages)
        pictures = max(pages, file.series[0].size // math.prod(page))
    if not is_grey:
        raise InputError("holds colour pictures, not a detector's readings")
    if pictures == 1:
        return StoredArray(path, page, lambda index: tifffile.imread(path)[index])

    def read(index: tuple[slice, ...]) -> np.ndarray:
        if pages < pictures:  # ImageJ lists only the first of a very large stack
            return tifffile.memmap(path, mode="r").reshape(-1, *page)[index]
        return tifffile.imread(path, key=range(pages)[index[0]]).reshape(-1, *page)

    return StoredArray(path, (pictures, *page), read, is_pictures=True)


def _npz(path: Path, variable: str | None) -> StoredArray:
    with zipfile.ZipFile(path) as archive:
        check_memory(sum(entry.file_size for entry in archive.infolist()) / 4, "its arrays")
    with np.load(path) as arrays:
        values = _chosen(dict(arrays), variable)
    return StoredArray(path, values.shape, values.__getitem__)


def _mat(path: Path, variable: str | None) -> StoredArray:
    import h5py
    import scipy.io

    if not h5py.is_hdf5(path):  # before version 7.3, a file must be read whole
        values = _chosen(dict(_leaves(scipy.io.loadmat(path, simplify_cells=True))), variable)
        return StoredArray(path, values.shape, values.__getitem__)
    with h5py.File(path) as file:
        found = _chosen(dict(_leaves(file)), variable)
        return StoredArray(path, found.shape[::-1], functools.partial(_read_hdf5, path, found.name))


def _read_hdf5(path: Path, name: str, index: tuple[slice, ...]) -> np.ndarray:
    """MATLAB stores its axes in reverse."""
    import h5py

    with h5py.File(path) as file:
        return file[name][index[::-1]].T


def _leaves(structure: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The arrays in nested structures, by their dotted names."""
    for name, value in structure.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{name}.")
        elif hasattr(value, "shape"):
            yield prefix + name, value


def _chosen(arrays: Mapping[str, Any], variable: str | None) -> Any:
    """The array of that name, or else the only one that could hold images."""
    if variable is not None:
        if variable not in arrays:
            raise unknown("variable", variable, arrays)
        return arrays[variable]
    numeric = {name: array for name, array in arrays.items() if array.dtype.kind in "iuf" and array.shape}
    images = [name for name, array in numeric.items() if sum(side >= MIN_IMAGE_SIDE for side in array.shape) >= 2]
    names = images or list(numeric)
    if len(names) != 1:
        found = f"the arrays {', '.join(names)}" if names else "no array of numbers"
        raise InputError(f'holds {found}. Keep only one, or name that of the projections as variable = "..."')
    return arrays[names[0]]
