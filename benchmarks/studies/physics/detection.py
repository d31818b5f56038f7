"""How well each observer finds the lesions, group by group. A group is a body, or some scans of water."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from benchmarks.protocol import Task
from benchmarks.studies.physics.layout import Site
from ctsim.measure.channels import SiteGrid
from ctsim.measure.observers import Observer, Responses, held_out_observers, ideal_d_prime, lroc_area

# Internal noise is fitted to readers, whom we lack. So the human-like observer is given at two levels of it.
INTERNAL_NOISE = {"human_quiet": 0.5, "human_noisy": 2.5}
SEARCH_RADIUS_MM = 15.0
AS_IT_IS = Observer(np.ones(1))


@dataclass(frozen=True, eq=False, kw_only=True)
class SiteImages:
    """One host's images ``(realisations, …, y, x)``, and its sites."""

    group: str
    grid: SiteGrid
    sites: list[Site]
    mask: np.ndarray  # where a lesion could be
    absent: np.ndarray
    present: np.ndarray
    lesions: np.ndarray  # what they add to the input

    def sites_of(self, task: int) -> list[Site]:
        """Those with one task's lesion."""
        return [site for site in self.sites if site.task == task]

    def cut(self, images: np.ndarray, sites: Sequence[Site]) -> np.ndarray:
        """``(sites, …, pixels)``."""
        return np.stack([self.grid.cut(images[site.frame], site.y, site.x) for site in sites]).astype(float)


@dataclass(frozen=True, kw_only=True)
class GroupScores:
    """One task in one group. The first four are d′."""

    cho: float
    npwe: float
    human_quiet: float
    human_noisy: float
    auc: float
    lroc: float | None  # for the first task
    contrast_kept: float


def by_group(hosts: Sequence[SiteImages]) -> dict[str, list[SiteImages]]:
    """The hosts under their groups' names, in order."""
    groups = defaultdict(list)
    for host in hosts:
        groups[host.group].append(host)
    return groups


def hotelling_d_primes(hosts: Sequence[SiteImages], tasks: Sequence[Task], task: int) -> list[float]:
    """The channelised Hotelling observer's d′ in each group."""
    return _held_out_d_primes(_laguerre_gauss_responses(hosts, task, tasks[task].diameter_mm))


def score_task(hosts: Sequence[SiteImages], tasks: Sequence[Task], task: int) -> list[GroupScores]:
    """Every observer's scores in each group. One that learns is trained on the other groups."""
    diameter_mm = tasks[task].diameter_mm
    smooth = _laguerre_gauss_responses(hosts, task, diameter_mm)
    bands = _responses(hosts, task, lambda host: host.grid.differences_of_gaussians())
    human = {name: _held_out_d_primes(bands, noise) for name, noise in INTERNAL_NOISE.items()}
    by_eye = _responses(hosts, task, lambda host: host.grid.through_the_eye(_mean_lesion(host, task)))
    contrasts = _responses(hosts, task, lambda host: host.grid.contrast(diameter_mm))
    scores = []
    for number, (observer, group) in enumerate(zip(held_out_observers(smooth), by_group(hosts).values(), strict=True)):
        true_contrasts = [
            host.cut(host.lesions, host.sites_of(task)) @ host.grid.contrast(diameter_mm) for host in group
        ]
        scores.append(
            GroupScores(
                cho=observer.d_prime(smooth[number]),
                npwe=AS_IT_IS.d_prime(by_eye[number]),
                **{name: d_primes[number] for name, d_primes in human.items()},
                auc=observer.auc(smooth[number]),
                lroc=_search(group, task, diameter_mm, observer) if task == 0 else None,
                contrast_kept=float(contrasts[number].signal[0] / np.concatenate(true_contrasts).mean()),
            )
        )
    return scores


def ideal_d_primes(noise: Sequence[SiteImages], tasks: int) -> list[float]:
    """For each task, the ceiling on the input. The images hold noise alone, in all their slices."""
    has_neighbours = all(host.absent.shape[1] > 1 for host in noise)

    def in_rings(host: SiteImages, images: np.ndarray, sites: Sequence[Site]) -> np.ndarray:
        rings = host.cut(images, sites) @ host.grid.rings()
        middle = rings[:, rings.shape[1] // 2]
        return np.hstack([middle, rings[:, 0] + rings[:, -1]]) if has_neighbours else middle

    samples = np.concatenate([in_rings(host, host.absent, host.sites) for host in noise])
    signals = (
        np.concatenate([in_rings(host, host.lesions, host.sites_of(task)) for host in noise]) for task in range(tasks)
    )
    return [ideal_d_prime(signal.mean(axis=0), samples) for signal in signals]


def _responses(hosts: Sequence[SiteImages], task: int, channels: Callable[[SiteImages], np.ndarray]) -> list[Responses]:
    found = []
    for group in by_group(hosts).values():
        absent = []
        present = []
        for host in group:
            weights = channels(host)
            absent.append(host.cut(host.absent, host.sites_of(task)) @ weights)
            present.append(host.cut(host.present, host.sites_of(task)) @ weights)
        found.append(Responses(np.concatenate(absent), np.concatenate(present)))
    return found


def _laguerre_gauss_responses(hosts: Sequence[SiteImages], task: int, diameter_mm: float) -> list[Responses]:
    return _responses(hosts, task, lambda host: host.grid.laguerre_gauss(diameter_mm))


def _held_out_d_primes(groups: list[Responses], internal_noise: float = 0.0) -> list[float]:
    observers = held_out_observers(groups, internal_noise)
    return [observer.d_prime(group) for observer, group in zip(observers, groups, strict=True)]


def _mean_lesion(host: SiteImages, task: int) -> np.ndarray:
    return host.cut(host.lesions, host.sites_of(task)).mean(axis=0)


def _search(group: Sequence[SiteImages], task: int, diameter_mm: float, observer: Observer) -> float:
    """The observer's template is slid over the host tissue near each site, and points at its highest score.

    Away from the lesion its scores are taken from the image without any, so that other sites' lesions do not distract.
    """
    highest = []
    for host in group:
        grid = host.grid
        template = (grid.laguerre_gauss(diameter_mm) @ observer.weights).reshape(2 * grid.half, -1)
        absent, present = ([cv2.filter2D(image, -1, template) for image in one] for one in (host.absent, host.present))
        y, x = np.nonzero(host.mask)
        for site in host.sites_of(task):
            distances_mm = np.hypot(y - site.y, x - site.x) * grid.pixel_mm
            is_searched = distances_mm <= SEARCH_RADIUS_MM
            is_hit = distances_mm <= diameter_mm / 2
            empty = absent[site.frame][y, x]
            elsewhere = empty[is_searched & ~is_hit].max(initial=-np.inf)
            highest.append((present[site.frame][y[is_hit], x[is_hit]].max(), elsewhere, empty[is_searched].max()))
    return lroc_area(*np.transpose(highest))
