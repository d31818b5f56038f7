"""Measuring a method on the test objects."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from benchmarks.data.cases import REFERENCE, Case, read_cases
from benchmarks.studies.outputs import kept_share
from benchmarks.studies.physics.detection import SiteImages, by_group, score_task
from benchmarks.studies.physics.layout import site_grid
from benchmarks.studies.physics.stored import (
    EDGE_RADIUS_MM,
    EDGES,
    EDGES_CASE,
    HOST_MASK,
    LESIONS,
    InputScores,
    ObjectsRecord,
    read_record,
)
from benchmarks.studies.rows import MethodImages, Row, write_rows
from ctsim.measure.edges import edge_transfer, falls_to
from ctsim.measure.observers import equivalent_dose
from ctsim.measure.spectra import noise_power
from denoisers.applying import blend
from reports.results.metrics import DETECTABILITY
from reports.results.schema import CURVES, DETECTION, PHYSICS
from reports.results.vocabulary import WATER
from reports.stats.estimates import estimate

NPS_BINS = slice(1, 33)  # from the first above zero to the Nyquist frequency
EDGE_REACH_MM = 10

Images = Callable[[Case], np.ndarray]  # a case's (realisations, 1, y, x)
Curve = tuple[np.ndarray, np.ndarray]  # frequencies in 1/mm, and values


@dataclass(frozen=True)
class Measurements:
    """A row of ``physics.csv``, the curves behind it by name, and the rows of ``detection.csv``."""

    figures: Row
    curves: dict[str, Curve]
    detection: list[Row]


@dataclass(frozen=True)
class _Noise:
    sd_hu: float
    spectrum: Curve
    mean_frequency_per_mm: float


def measure(out: Path, *, images: MethodImages[Path]) -> None:
    """Write one row of figures, with the curves and the groups' scores behind them."""
    share = kept_share(images)

    def final(case: Case) -> np.ndarray:
        return blend(case.output(images.denoised), case.scored(images.dose), share)

    found = measure_images(images.prepared, final, images.dose)
    points = []
    for name, (frequencies, values) in found.curves.items():
        for frequency, value in zip(frequencies, values, strict=True):
            points.append({"curve": name, "per_mm": float(frequency), "value": float(value)})
    write_rows(out, {PHYSICS: [found.figures], DETECTION: found.detection, CURVES: points})


def measure_images(prepared: Path, images: Images, dose: float) -> Measurements:
    """Every figure of the study, for the images that a method made at ``dose``."""
    cases = read_cases(prepared)
    record = read_record(prepared)
    water = [cases[pair.absent] for pair in record.pairs if pair.background == WATER]
    pixel_mm = water[0].info.spacing_mm[-1]
    in_water = np.concatenate([images(case) for case in water])
    noise = _noise(in_water, pixel_mm)
    input_noise = _noise(np.concatenate([case.scored(dose) for case in water]), pixel_mm)
    figures: Row = {
        "bias_hu": float((in_water - water[0].scored(REFERENCE)).mean()),
        "noise_hu": noise.sd_hu,
        "nps_mean_per_mm": noise.mean_frequency_per_mm,
        "nps_shift_percent": 100 * (noise.mean_frequency_per_mm / input_noise.mean_frequency_per_mm - 1),
    }
    curves = {"nps": noise.spectrum}

    mean_of_edges = images(cases[EDGES_CASE]).mean(axis=(0, 1))
    for contrast_hu, place in EDGES.items():
        transfer = edge_transfer(mean_of_edges, pixel_mm, EDGE_RADIUS_MM, place, reach_mm=EDGE_REACH_MM)
        curves[f"ttf {contrast_hu}"] = transfer
        figures[f"ttf50_{contrast_hu}hu"] = falls_to(*transfer)

    detection = []
    for background, inputs in record.inputs.items():
        hosts = _site_images(cases, record, background, images)
        by_task = [_task_rows(hosts, record, background, task) for task in range(len(record.tasks))]
        detection += [row for rows in by_task for row in rows]
        figures |= _summary(by_task[0], background, inputs)
    return Measurements(figures, curves, detection)


def _noise(frames: np.ndarray, pixel_mm: float) -> _Noise:
    count = len(frames)
    noise = (frames - frames.mean(axis=0))[:, 0] * np.sqrt(count / (count - 1))
    frequency, power = (values[NPS_BINS] for values in noise_power(noise, (pixel_mm, pixel_mm)))
    return _Noise(float(noise.std()), (frequency, power), float(frequency @ power / max(power.sum(), 1e-12)))


def _site_images(cases: list[Case], record: ObjectsRecord, background: str, images: Images) -> list[SiteImages]:
    hosts = []
    for pair in record.pairs:
        if pair.background == background:
            absent = cases[pair.absent]
            hosts.append(
                SiteImages(
                    group=pair.group,
                    grid=site_grid(record.tasks, absent.info.spacing_mm[-1]),
                    sites=pair.sites,
                    mask=absent.array(HOST_MASK),
                    absent=images(absent)[:, 0],
                    present=images(cases[pair.present])[:, 0],
                    lesions=absent.array(LESIONS),
                )
            )
    return hosts


def _task_rows(hosts: list[SiteImages], record: ObjectsRecord, background: str, task: int) -> list[Row]:
    """A row for each group. The mean of their ``detectability`` is the method's mean d′ over the input's."""
    inputs = record.inputs[background]
    plain = inputs.cho[task]
    rows = []
    for group, scores, plain_cho in zip(by_group(hosts), score_task(hosts, record.tasks, task), plain, strict=True):
        key = {"background": background, "task": record.tasks[task].label, "subject": group}
        relative = 1 + (scores.cho - plain_cho) / np.mean(plain) if np.mean(plain) > 0 else np.nan
        rows.append(key | {DETECTABILITY.name: relative} | asdict(scores) | {"ideal": inputs.ideal[task]})
    return rows


def _summary(rows: list[Row], background: str, inputs: InputScores) -> Row:
    """The first task's means over the groups, with their 95% intervals."""
    figures: Row = {}
    for column in rows[0]:
        if not DETECTION.is_text(column):
            found = estimate(np.array([row[column] for row in rows]))
            name = f"{background}_{column}"
            figures |= {name: found.mean, f"{name}_low": found.low, f"{name}_high": found.high}
    del figures[f"{background}_ideal_low"], figures[f"{background}_ideal_high"]  # it is one figure for all groups

    # The paired comparison with the input is far tighter than the method's own d′, so the interval is taken from it.
    name = "equivalent_dose" if background == WATER else f"{background}_equivalent_dose"
    ladder = dict(inputs.ladder)
    for end in ("", "_low", "_high"):
        d_prime = figures[f"{background}_{DETECTABILITY.name}{end}"] * np.mean(inputs.cho[0])
        dose, beyond = equivalent_dose(d_prime, ladder)
        figures[name + end] = dose
        if not end:
            figures[f"{name}_note"] = f"{beyond} {dose:g}" if beyond else ""
            figures[name] = None if beyond else dose
    return figures
