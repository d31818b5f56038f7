"""The job that scans the study's test objects. Realisations of the noise are stored as a case's frames."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from benchmarks.data.cases import PROJECTION_ARRAYS, REFERENCE, Case, CaseInfo, RotationInfo, projection_name
from benchmarks.engine.jobs import write_output
from benchmarks.studies.physics import hosts
from benchmarks.studies.physics.detection import SiteImages, hotelling_d_primes, ideal_d_primes
from benchmarks.studies.physics.hosts import Host, Placed, Region, SimulatedHost
from benchmarks.studies.physics.layout import Site, lay_out, site_grid
from benchmarks.studies.physics.stored import (
    EDGE_RADIUS_MM,
    EDGES,
    HOST_MASK,
    LESIONS,
    RECORD_FOLDER,
    InputScores,
    ObjectsRecord,
    StoredPair,
)
from benchmarks.studies.physics.wanted import WantedObjects
from ctsim.constants import SOFT_TISSUE_WINDOW_HU
from ctsim.lesions import Sphere
from ctsim.measure.edges import disc
from ctsim.measure.sites import fullest_square, host_mask
from ctsim.projections import Projections
from ctsim.support.seeds import derive_seed
from reports.results.vocabulary import ANATOMY, PHYSICS_STUDY, WATER
from reports.stats.estimates import MIN_SUBJECTS

WATER_REGION = (slice(128, 384), slice(128, 384))  # of the reconstruction, which methods get
WATER_REALISATIONS = 2  # that count as one group
ANATOMY_SIDE_MM = 144.0
SIDE_MULTIPLE = 32  # pixels


@dataclass(frozen=True, eq=False, kw_only=True)
class _Plan:
    """A part of a host, with its sites."""

    name: str  # seeds its noise
    group: str
    host: Host
    region: Region
    mask: np.ndarray  # of the region: where a lesion could be
    sites: list[Site]

    @property
    def frames(self) -> int:
        return self.sites[-1].frame + 1


def prepare(out: Path, *, wanted: WantedObjects) -> None:
    """Write the cases, and plain FDK's scores. Images with and without lesions share their noise."""
    writer = _Writer(out, wanted)
    writer.write_edges()
    pairs = []
    inputs = {}
    for background, plans in ((WATER, _water_plans(wanted)), (ANATOMY, _anatomy_plans(wanted))):
        if len({plan.group for plan in plans}) < 2:  # one to train an observer, and one to test it
            continue
        scanned = [writer.write_pair(plan, background) for plan in plans]
        pairs += [stored for stored, _ in scanned]
        inputs[background] = _input_scores(wanted, plans, [images for _, images in scanned])
    write_output(out, writer.infos)
    write_output(out / RECORD_FOLDER, ObjectsRecord(wanted.detection.tasks, pairs, inputs))


def _plan(wanted: WantedObjects, name: str, group: str, host: Host, count: int, region: Region | None = None) -> _Plan:
    tasks = wanted.detection.tasks
    grid = site_grid(tasks, host.spacing_mm[-1])
    whole_mask = host_mask(host.clean[host.middle], grid.pixel_mm)
    side = SIDE_MULTIPLE * max(2, round(ANATOMY_SIDE_MM / grid.pixel_mm / SIDE_MULTIPLE))
    region = region or fullest_square(whole_mask, side, grid.half)
    inner = (slice(grid.half, -grid.half),) * 2
    mask = np.zeros_like(whole_mask[region])
    mask[inner] = whole_mask[region][inner]
    sites = lay_out(mask, grid, len(tasks), count, derive_seed(wanted.seed, name))
    return _Plan(name=name, group=group, host=host, region=region, mask=mask, sites=sites)


def _water_plans(wanted: WantedObjects) -> list[_Plan]:
    water = hosts.water_host(wanted)
    names = [f"water-{number + 1}" for number in range(wanted.realisations // WATER_REALISATIONS)]
    return [_plan(wanted, name, name, water, WATER_REALISATIONS, WATER_REGION) for name in names]


def _anatomy_plans(wanted: WantedObjects) -> list[_Plan]:
    """The first slices that have room for lesions. They are grouped by subject, if there are enough subjects."""
    count = wanted.detection.bodies
    candidates = hosts.bodies(wanted)
    if not wanted.real:
        candidates = itertools.islice(candidates, 2 * count)
    tried = (_plan(wanted, body.name, body.subject, body.host, wanted.realisations // 2) for body in candidates)
    plans = list(itertools.islice((plan for plan in tried if plan.sites), count))
    if len({plan.group for plan in plans}) < MIN_SUBJECTS:
        return [replace(plan, group=plan.name) for plan in plans]
    return plans


@dataclass(frozen=True, eq=False)
class _Scanned:
    """A plan's images ``(realisations, slices, y, x)``."""

    absent: np.ndarray
    lesions: np.ndarray


@dataclass
class _Writer:
    out: Path
    wanted: WantedObjects
    infos: list[CaseInfo] = field(default_factory=list)

    def write_edges(self) -> None:
        """Every second realisation is the one before with its noise reversed, so their mean needs few of them."""
        wanted = self.wanted
        fine_mm = hosts.WATER_PIXEL_MM * hosts.GRID / hosts.PAINTED
        discs = [hu * disc(hosts.PAINTED, fine_mm, EDGE_RADIUS_MM, place) for hu, place in EDGES.items()]
        host = hosts.water_host(wanted, np.sum(discs, axis=0))
        count = wanted.realisations // 2
        seed = [wanted.seed, "edges"]
        noisy = host.scan(WATER_REGION, wanted.dose, count, seed, range(hosts.SLICES))
        images = np.concatenate([noisy, 2 * host.clean[(..., *WATER_REGION)] - noisy])
        projections = None
        if wanted.projections:
            measured = host.measured(WATER_REGION, wanted.dose, count, seed, host.middle)
            mirrored = 2 * host.repeated(WATER_REGION, count, host.middle).sinogram - measured.sinogram
            projections = replace(measured, sinogram=np.concatenate([measured.sinogram, mirrored]))
        self._write_case(host, images, projections)

    def write_pair(self, plan: _Plan, background: str) -> tuple[StoredPair, _Scanned]:
        """A case without lesions, and one with them."""
        wanted = self.wanted
        host = plan.host
        seed = [wanted.seed, plan.name]
        layouts = list(_layouts(plan, wanted))
        absent = host.scan(plan.region, wanted.dose, plan.frames, seed, range(len(host.clean)))
        lesions = host.lesion_images(plan.region, layouts)
        without = with_lesions = None
        if wanted.projections and isinstance(host, SimulatedHost):
            without = host.measured(plan.region, wanted.dose, plan.frames, seed, host.middle)
            with_lesions = replace(without, sinogram=without.sinogram + host.lesion_sinograms(layouts)[:, host.middle])
        first = self._write_case(host, absent, without)
        second = self._write_case(host, absent + lesions, with_lesions)
        np.save(first.file(REFERENCE), host.clean[(None, ..., *plan.region)])
        np.save(first.file(LESIONS), lesions[:, host.middle])
        np.save(first.file(HOST_MASK), plan.mask)
        return StoredPair(background, plan.group, first.number, second.number, plan.sites), _Scanned(absent, lesions)

    def _write_case(self, host: Host, images: np.ndarray, projections: Projections | None) -> Case:
        dose = self.wanted.dose
        number = len(self.infos)
        info = CaseInfo(
            subject=PHYSICS_STUDY,
            scored=[host.middle],
            first_slice=number,
            spacing_mm=host.spacing_mm,
            window=SOFT_TISSUE_WINDOW_HU,
            doses=(dose,),
        )
        case = Case(self.out, number, info)
        np.save(case.file(dose), images)
        if projections:
            rotation = RotationInfo((0, len(images)), (host.middle, host.middle + 1), projections.describe())
            info = replace(info, rotations=(rotation,))
            for array in PROJECTION_ARRAYS:
                np.save(case.file(projection_name(dose, array, 0)), getattr(projections, array))
        self.infos.append(info)
        return case


def _layouts(plan: _Plan, wanted: WantedObjects) -> Iterator[Placed]:
    """Each realisation's lesions, in mm from the axis."""
    spheres = [Sphere(task.diameter_mm, task.contrast_hu) for task in wanted.detection.tasks]
    _, height, width = plan.host.clean.shape
    _, row_mm, column_mm = plan.host.spacing_mm
    top, left = (part.start for part in plan.region)
    for frame in range(plan.frames):
        yield [
            (spheres[site.task], ((top + site.y - height / 2) * row_mm, (left + site.x - width / 2) * column_mm))
            for site in plan.sites
            if site.frame == frame
        ]


def _input_scores(wanted: WantedObjects, plans: list[_Plan], scanned: list[_Scanned]) -> InputScores:
    tasks = wanted.detection.tasks

    def plain(dose: float) -> list[SiteImages]:
        found = []
        for plan, images in zip(plans, scanned, strict=True):
            middle = plan.host.middle
            absent = images.absent[:, middle]
            if dose != wanted.dose:
                absent = plan.host.scan(plan.region, dose, plan.frames, [wanted.seed, plan.name], [middle])[:, 0]
            found.append(_site_images(plan, wanted, absent, images.lesions[:, middle]))
        return found

    at_dose = plain(wanted.dose)
    noise = [
        _site_images(plan, wanted, images.absent - plan.host.clean[(..., *plan.region)], images.lesions)
        for plan, images in zip(plans, scanned, strict=True)
    ]
    return InputScores(
        cho=[hotelling_d_primes(at_dose, tasks, number) for number in range(len(tasks))],
        ideal=ideal_d_primes(noise, len(tasks)),
        ladder=[(dose, float(np.mean(hotelling_d_primes(plain(dose), tasks, 0)))) for dose in wanted.ladder],
    )


def _site_images(plan: _Plan, wanted: WantedObjects, absent: np.ndarray, lesions: np.ndarray) -> SiteImages:
    grid = site_grid(wanted.detection.tasks, plan.host.spacing_mm[-1])
    return SiteImages(
        group=plan.group,
        grid=grid,
        sites=plan.sites,
        mask=plan.mask,
        absent=absent,
        present=absent + lesions,
        lesions=lesions,
    )
