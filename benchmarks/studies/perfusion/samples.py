"""The maps that a report shows."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.studies.perfusion.maps import BAYES_SHOWN_FILE, SHOWN_FILE
from benchmarks.studies.rows import ResultPart
from reports.results.samples import Sample, SampleInfo, save_sample
from reports.results.vocabulary import BAYES_MAP_SAMPLES, MAP_SAMPLES


def write_samples(out: Path, parts: Sequence[ResultPart[Path]]) -> None:
    """Write one subject's middle slice, from every method and reference, through each estimator."""
    _write_sample(out, parts, SHOWN_FILE, MAP_SAMPLES)
    _write_sample(out, parts, BAYES_SHOWN_FILE, BAYES_MAP_SAMPLES)


def _write_sample(out: Path, parts: Sequence[ResultPart[Path]], file_name: str, kind: str) -> None:
    shown = [dict(np.load(part.output / file_name)) for part in parts]
    first = shown[0]
    maps = np.array([one["maps"] for one in shown])
    info = SampleInfo(
        subject=parts[0].subject,
        slice=int(first["slice"]),
        times_s=first["times_s"].tolist(),
        arteries=[one["artery"].tolist() for one in shown],
    )
    truth = first.get("truth", maps[:0])
    save_sample(out, Sample(kind, info, [part.labels() for part in parts], maps, truth), 0)
