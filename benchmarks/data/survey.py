"""The job that reads a data set once, checks it, and lists it for planning."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import xxhash

from benchmarks.data.finding import Part, Pixels, read_pixels
from benchmarks.data.layouts import find
from benchmarks.metrics.local import LEAST_SIDE
from ctsim.errors import InputError
from ctsim.files import write_json
from ctsim.io.dicom_read import describe_skipped
from ctsim.progress import progress_bar
from ctsim.scan import Scan
from ctsim.seeds import digest, pixel_digest
from denoisers.noise_level import soft_tissue

LEAST_BODY = 0.01  # of a slice, for it to be used
LEAST_FRAMES = 8


def survey(out: Path, path: str, thickness_mm: float | None, kernel: str | None) -> None:
    """Write the subjects, each part's files and slice hashes, and what was left out."""
    finding = find(Path(path), thickness_mm, kernel)
    owners: dict[str, tuple[str, str]] = {}
    sharing: list[float] = []
    subjects = []
    for key, parts in progress_bar(finding.subjects.items(), what="reading scans", unit="subject"):
        records = [record for part in parts if (record := _record(part, sharing))]
        finding.skipped["a scan with no body in it"] += len(parts) - len(records)
        for record in records:
            for one in filter(None, record["hashes"]):
                owner, place = owners.setdefault(one, (key, record["place"]))
                if owner != key:
                    raise InputError(
                        f"{record['place']} and {place} hold the same slice, but count as two subjects. Remove one"
                    )
        distinct = {record["content"]: record for record in records}
        finding.skipped["a repeat of another scan's pixels"] += len(records) - len(distinct)
        records = list(distinct.values())
        records.sort(key=lambda record: digest(record["hashes"]))
        if records:
            name = key if finding.named else f"s-{digest([record['hashes'] for record in records])[:8]}"
            subjects.append({"name": name, "role": finding.roles.get(key), "parts": records})
    skipped = describe_skipped(+finding.skipped)
    if not subjects:
        raise InputError(f"{path}: holds no usable CT images{skipped}")
    noise = (finding.noise or ("independent" if np.median(sharing) < 0.5 else "shared")) if sharing else None
    write_json(
        out / "answer.json", {"layout": finding.layout, "noise": noise, "skipped": skipped, "subjects": subjects}
    )


def _record(part: Part, sharing: list[float]) -> dict[str, Any] | None:
    scan = read_pixels(part.full)
    place = _place(part.full)
    if min(scan.hu.shape[-2:]) < LEAST_SIDE:
        raise InputError(f"{place}: its images are under {LEAST_SIDE} pixels a side, too small to score")
    if scan.hu.ndim == 4 and (scan.times_s is None or len(scan.hu) < LEAST_FRAMES):
        raise InputError(f"{place}: a series needs frame times in its header, and at least {LEAST_FRAMES} frames")
    if scan.hu.min() > -200 and scan.hu.ndim == 3:
        raise InputError(f"{place}: has no air in it, so it is cropped or not in HU, and cannot be scanned again")
    hashes = [pixel_digest(image) if (image > -500).mean() > LEAST_BODY else None for image in scan.frames[0]]
    if not any(hashes):
        return None
    lows, contents = {}, [_content(scan)]
    for dose, pixels in sorted(part.low.items()):
        low = read_pixels(pixels)
        sharing.append(_check_pair(scan, low, _place(pixels)))
        lows[repr(dose)] = {"files": _files(pixels), "hashes": list(map(pixel_digest, low.frames[0]))}
        contents.append(_content(low))
    return {
        "files": _files(part.full),
        "place": place,
        "low": lows,
        "hashes": hashes,
        "content": digest(contents),
        "shape": scan.frames.shape,
        "spacing_mm": [round(size, 4) for size in scan.spacing_mm],
    }


def _place(pixels: Pixels) -> str:
    return str(pixels if isinstance(pixels, Path) else pixels[0].path if len(pixels) == 1 else pixels[0].path.parent)


def _files(pixels: Pixels) -> Any:
    return str(pixels) if isinstance(pixels, Path) else [[str(image.path), image.frame] for image in pixels]


def _content(scan: Scan) -> str:
    times = None if scan.times_s is None else scan.times_s.tolist()
    return digest(
        xxhash.xxh3_128_hexdigest(np.ascontiguousarray(scan.hu).data),
        scan.spacing_mm,
        times,
        scan.origin and scan.origin.thickness_mm,
    )


def _check_pair(full: Scan, low: Scan, place: str) -> float:
    """Refuse a pair that does not line up. Returns how much of the full-dose scan's fine detail the other has too."""
    if low.hu.shape != full.hu.shape or not np.allclose(low.spacing_mm, full.spacing_mm, rtol=1e-3):
        raise InputError(
            f"{place}: is {low.hu.shape} at {low.spacing_mm} mm, but its full dose is {full.hu.shape} at "
            f"{full.spacing_mm}"
        )
    z = int(np.argmax((full.frames[0, :, ::8, ::8] > -500).sum(axis=(1, 2))))
    ours, theirs = low.frames[0, z], full.frames[0, z]
    if np.corrcoef(cv2.blur(ours, (7, 7)).ravel(), cv2.blur(theirs, (7, 7)).ravel())[0, 1] < 0.97:
        raise InputError(f"{place}: does not show the same anatomy as its full-dose scan")
    if np.array_equal(low.hu, full.hu):
        raise InputError(f"{place}: is the same as its full-dose scan")
    fine, fine_full = ((image - cv2.blur(image, (3, 3)))[soft_tissue(theirs)] for image in (ours, theirs))
    calm = np.abs(fine_full) <= np.quantile(np.abs(fine_full), 0.9)  # not edges, which any two scans share
    return float(fine[calm] @ fine_full[calm] / max(fine_full[calm] @ fine_full[calm], 1e-6))
