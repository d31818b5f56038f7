"""The variants that a protocol lists for a method: named ablations, and a grid of settings."""

import itertools
import json
import math
from collections.abc import Iterator
from typing import Any

from benchmarks.protocol import Table
from ctsim.support.errors import InputError
from denoisers.info import Variant

ABLATIONS = "ablations"
GRID = "grid"
RECIPE = "recipe"
MAX_GRID_POINTS = 256


def listed_variants(settings: Table) -> tuple[Variant, ...]:
    """Those in a method's table of settings."""
    ablations = settings.get(ABLATIONS, {})
    if not isinstance(ablations, dict) or not all(isinstance(table, dict) for table in ablations.values()):
        raise InputError(f'{ABLATIONS} gives each name its settings, as "no skip" = {{ skip = false }}')
    named = [_variant(name, table) for name, table in ablations.items()]
    return (*named, *_grid_points(settings.get(GRID, {})))


def _variant(name: str, table: Table) -> Variant:
    settings = {key: value for key, value in table.items() if key != RECIPE}
    return Variant(name=name, settings=settings, recipe=table.get(RECIPE, {}))


def _grid_points(grid: Any) -> Iterator[Variant]:
    """Every combination of the lists' values, named after them."""
    if not isinstance(grid, dict) or not isinstance(grid.get(RECIPE, {}), dict):
        raise InputError(f"{GRID} gives each setting a list of values, as width = [8, 16]")
    axes = [(False, key, values) for key, values in grid.items() if key != RECIPE]
    axes += [(True, key, values) for key, values in grid.get(RECIPE, {}).items()]
    for _, key, values in axes:
        if not isinstance(values, list) or not values:
            raise InputError(f"{GRID}: {key} must be a list of values")
    if math.prod(len(values) for _, _, values in axes) > MAX_GRID_POINTS:
        raise InputError(f"{GRID}: has over {MAX_GRID_POINTS} combinations")
    if not axes:
        return
    for point in itertools.product(*(values for _, _, values in axes)):
        table: Table = {RECIPE: {}}
        words = []
        for (is_recipe, key, _), value in zip(axes, point, strict=True):
            (table[RECIPE] if is_recipe else table)[key] = value
            words.append(f"{key} {value if isinstance(value, str) else json.dumps(value, default=str)}")
        yield _variant(", ".join(words), table)
