"""What results must share to be ranked together: the test data, the physics and the scoring.

Stored results hold these digests, so the form of what goes into them may not change.
"""

from dataclasses import asdict
from typing import Any

from benchmarks.data.cohort import Cohort
from benchmarks.data.conditions import Condition
from benchmarks.data.index import COLLECTION_LAYOUT, Volume
from benchmarks.data.subjects import TEST, Subject
from ctsim.support.seeds import digest
from reports.results.vocabulary import PHANTOM_LAYOUT

SIMULATION_VERSION = 2  # rises with any change to the phantoms, the physics or the metrics that moves a score


def fingerprint(conditions: list[Condition]) -> str:
    """A digest of :func:`identity`."""
    return digest(identity(conditions))[:16]


def identity(conditions: list[Condition]) -> dict[str, Any]:
    """All that the fingerprint covers, as ``run.json`` lists it."""
    cohorts = [condition.test for condition in conditions if condition.is_main]
    tested = {}
    for cohort in cohorts:
        for subject in cohort.subjects:
            if subject.role == TEST:
                name = f"{subject.name} series" if subject.is_series else subject.name
                tested[name] = subject_digest(cohort, subject)
    protocol = cohorts[0].protocol
    perfusion = protocol.perfusion.model_dump(mode="json", include={"scanner", "analysis", "c_arm"})
    corrects_motion_by_default = cohorts[0].layout != PHANTOM_LAYOUT
    if perfusion["analysis"].get("motion") == corrects_motion_by_default:
        del perfusion["analysis"]["motion"]
    return {
        "simulation version": SIMULATION_VERSION,
        "seed": protocol.seed,
        "test subjects": {"count": len(tested), "digest": digest(tested)},
        "reference": cohorts[0].reference,
        "scanner": protocol.scanner,
        "perfusion": perfusion,
        "scoring": protocol.scoring.model_dump(mode="json", exclude={"conventions"}, exclude_defaults=True),
        "physics realisations": protocol.physics_realisations,
        "detection": protocol.detection.model_dump(mode="json"),
        "shifts": {name: shift.test for name, shift in protocol.shifts.items()},
    }


def subject_digest(cohort: Cohort, subject: Subject) -> str:
    """A digest of a phantom's recipe, or of all that is used of a real subject's scans."""
    if subject.phantom:
        return digest({"phantom": asdict(subject.phantom)})
    volumes = subject.volumes
    runs = cohort.slice_runs(subject)
    scored = [(run.volume, z) for run in runs for z in run.scored]
    used: list[Any] = [_slice_identity(volumes[number], z) for number, z in scored]

    # Neighbours reach the images too. In a collection of single scans, a subject's name already covers them.
    if cohort.layout != COLLECTION_LAYOUT or subject.supplied_doses:
        read = {(run.volume, z) for run in runs for z in range(run.start, run.stop)}
        for number, z in sorted(read - set(scored)):
            if volumes[number].full.hashes[z]:
                used.append(["beside", *_slice_identity(volumes[number], z)])

    acquisitions = [_acquisition(volumes[number]) for number in sorted({run.volume for run in runs})]
    if any(acquisitions):
        used.append(acquisitions)
    return digest(used)


def _slice_identity(volume: Volume, z: int) -> list[Any]:
    low_hashes = {repr(dose): pixels.hashes[z] for dose, pixels in volume.low.items()}
    curves = [pixels.curves[z] for pixels in (volume.full, *volume.low.values()) if pixels.curves]
    return [volume.spacing_mm, volume.full.hashes[z], low_hashes, *curves]


def _acquisition(volume: Volume) -> dict[str, Any]:
    """What shapes a scan's results beside its pixels and their spacing."""
    known = {"thickness_mm": volume.thickness_mm, "times_s": volume.times_s, "slice_delays_s": volume.slice_delays_s}
    return {name: value for name, value in known.items() if value is not None}
