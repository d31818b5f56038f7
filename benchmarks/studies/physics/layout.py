"""Where the lesions lie in each realisation of a host."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.protocol import Task
from ctsim.measure.channels import SiteGrid
from ctsim.measure.sites import scatter_sites

MIN_SITE_RADIUS_MM = 12.0
SITE_RADIUS_PER_DIAMETER = 1.2
APART_IN_RADII = 1.5  # so that no lesion reaches into another's site
MIN_SITES = 6  # that a slice must have room for
MIN_PAIRS = 6  # of each task in each host


@dataclass(frozen=True)
class Site:
    """A lesion's centre: the top left corner of a pixel in one realisation."""

    frame: int
    y: int
    x: int
    task: int


def site_grid(tasks: Sequence[Task], pixel_mm: float) -> SiteGrid:
    """The region that an observer sees."""
    largest_mm = max(task.diameter_mm for task in tasks)
    return SiteGrid(max(MIN_SITE_RADIUS_MM, SITE_RADIUS_PER_DIAMETER * largest_mm), pixel_mm)


def lay_out(mask: np.ndarray, grid: SiteGrid, tasks: int, realisations: int, seed: int) -> list[Site]:
    """New sites in each of at least that many realisations; none if the mask has too little room.

    The first task takes every second site, and the others take the rest in turn.
    """
    rng = np.random.default_rng(seed)
    turns = [task for other in range(1, tasks) for task in (0, other)] or [0]
    next_task = itertools.cycle(turns)
    apart_pixels = math.ceil(APART_IN_RADII * grid.radius_mm / grid.pixel_mm)
    sites: list[Site] = []
    frame = 0
    while frame < realisations or len(sites) < MIN_PAIRS * len(turns):
        places = scatter_sites(mask, apart_pixels, rng)
        if frame == 0 and len(places) < MIN_SITES:
            return []
        sites += [Site(frame, y, x, next(next_task)) for y, x in places]
        frame += 1
    return sites
