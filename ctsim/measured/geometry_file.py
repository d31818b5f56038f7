"""The TOML file that describes a measured scan."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pydantic
from pydantic import BeforeValidator, Field, PositiveInt

from ctsim.geometry import ConeBeam, Shape
from ctsim.scan import Spacing
from ctsim.support.errors import InputError, errors_naming, unknown
from ctsim.support.files import read_text

MAX_BYTES = 4 << 20
MAX_VIEWS = 1 << 17
AXES = ("rows", "views", "columns")  # as a sinogram has them
MAX_CORNER_SHARE = 0.98  # of the orbit's radius, that a default grid's corners reach


def _for_each_of(count: int) -> BeforeValidator:
    return BeforeValidator(lambda value: value if isinstance(value, list) else [value] * count)


Number = Annotated[float, Field(allow_inf_nan=False, strict=True)]
Length = Annotated[Number, Field(gt=0)]
Axis = Literal["rows", "views", "columns"]


class GeometryFile(pydantic.BaseModel, extra="forbid", frozen=True):
    """Its keys, which the manual explains."""

    source_origin_mm: Length
    source_detector_mm: Length
    detector_pixel_mm: Annotated[tuple[Length, Length], _for_each_of(2)]
    detector_offset_mm: tuple[Number, Number] = (0.0, 0.0)
    detector_shape: tuple[PositiveInt, PositiveInt] | None = None
    views: Annotated[int, Field(gt=0, le=MAX_VIEWS)] | None = None
    start_deg: Number = 0.0
    arc_deg: Number = 360.0
    end_deg: Number | None = None
    angles_deg: Annotated[tuple[Number, ...], Field(min_length=1, max_length=MAX_VIEWS)] | None = None
    axes: tuple[Axis, ...] | None = None
    variable: str | None = None
    flip_rows: bool = False
    line_integrals: bool = False
    water_per_mm: Length | None = None
    shape: tuple[PositiveInt, PositiveInt, PositiveInt] | None = None
    spacing_mm: Annotated[tuple[Length, Length, Length], _for_each_of(3)] | None = None

    @property
    def stated_views(self) -> int | None:
        """How many views there are, if the file says."""
        return len(self.angles_deg) if self.angles_deg else self.views

    def beam(self, sinogram_shape: Shape) -> ConeBeam:
        """The beam of projections that have this shape."""
        rows, views, columns = sinogram_shape
        orbit: dict[str, Any] = {"start_deg": self.start_deg, "arc_deg": self.arc_deg}
        if self.angles_deg:
            orbit = {"angles_deg": self.angles_deg}
        elif self.end_deg is not None:
            orbit = {"angles_deg": np.linspace(self.start_deg, self.end_deg, views)}
        return ConeBeam(
            source_origin_mm=self.source_origin_mm,
            source_detector_mm=self.source_detector_mm,
            views=self.views or views,
            detector_shape=(rows, columns),
            detector_pixel_mm=self.detector_pixel_mm,
            detector_offset_mm=self.detector_offset_mm,
            **orbit,
        )

    def grid(self, beam: ConeBeam) -> tuple[Shape, Spacing]:
        """The grid to reconstruct. By default it holds the field, in voxels of a detector pixel's size at the axis."""
        row_mm, column_mm = (size / beam.magnification for size in beam.detector_pixel_mm)
        radius_mm = min(beam.field_radius_mm, MAX_CORNER_SHARE * beam.source_origin_mm / np.sqrt(2))
        height_mm = beam.detector_shape[0] * row_mm + 2 * abs(beam.detector_offset_mm[0]) / beam.magnification
        field_mm = np.array([height_mm, 2 * radius_mm, 2 * radius_mm])
        if self.shape and not self.spacing_mm:
            dz, dy, dx = (field_mm / self.shape).tolist()
            return self.shape, (dz, dy, dx)
        spacing = self.spacing_mm or (row_mm, column_mm, column_mm)
        nz, ny, nx = np.maximum(np.rint(field_mm / spacing), 1).astype(int).tolist()
        return self.shape or (nz, ny, nx), spacing


def read_geometry(path: Path) -> GeometryFile:
    """Read and check the file. ``angles_deg`` may name a text file beside it."""
    with errors_naming(path, "is not valid TOML"):
        given = tomllib.loads(read_text(path, MAX_BYTES))
    with errors_naming(path):
        table = {key.lower(): value for key, value in given.items()}
        if len(table) < len(given):
            raise InputError("has two keys that differ only in letter case")
        for key in table.keys() - GeometryFile.model_fields.keys():
            raise unknown("key", key, GeometryFile.model_fields)
        for key, others in (("angles_deg", {"start_deg", "arc_deg", "end_deg"}), ("end_deg", {"arc_deg"})):
            if key in table and (clashing := sorted(others & table.keys())):
                raise InputError(f"give {key} or {clashing[0]}, not both")
        if isinstance(table.get("angles_deg"), str):
            table["angles_deg"] = _read_angles(path.parent / table["angles_deg"])
        try:
            found = GeometryFile(**table)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"{first['loc'][0]}: {first['msg'].lower()}") from None
        found.beam((1, found.stated_views or 1, 1))  # which checks the values against each other
    return found


def _read_angles(path: Path) -> list[float]:
    """Numbers on lines of their own, or all on one."""
    with errors_naming(path, "must hold one angle on each line, with a point for decimals"):
        lines = read_text(path, MAX_BYTES).strip().splitlines()
        if len(lines) == 1:
            lines = lines[0].replace(",", " ").split()
        return [float(line) for line in lines if line.strip()]
