"""The work of ``python -m reports``: a report from results folders alone."""

import shutil
from dataclasses import replace
from pathlib import Path

from ctsim.support.files import file_digest
from ctsim.support.outputs import check_folder, default_folder, protect_inputs, publishing
from ctsim.support.seeds import digest
from reports.build import build_report
from reports.results.folder import RUN_FILE, owned, publish
from reports.results.format import Results, merge, read_results, write_numbers
from reports.results.metrics import find_criterion
from reports.results.samples import read_samples, save_sample
from reports.results.vocabulary import IMAGE_SAMPLES, MAP_SAMPLES


def rebuild(folders: list[Path], out: Path | None, rank_by: str | None = None, test: str | None = None) -> Path:
    """Report one folder, by default in place, or merge several into a new one. Returns where the report is."""
    results = merge([read_results(folder) for folder in folders])
    if rank_by:
        find_criterion(rank_by, results.record.metrics)  # which refuses an unknown one
    asked = {"rank_by": rank_by or results.record.rank_by, "test": test or results.record.test}
    results = replace(results, record=results.record.model_copy(update=asked))
    destination = out or _default_destination(results)
    check_folder(destination)
    if len(folders) == 1 and destination.resolve() == folders[0].resolve():
        with publishing(destination, listed=owned(destination), is_default=True) as staging:
            build_report(results, staging)
    else:
        protect_inputs(destination, *folders)
        publish(destination, lambda staging: _write_whole_folder(results, staging), is_default=out is None)
    return destination


def _default_destination(results: Results) -> Path:
    if len(results.folders) == 1:
        return results.folders[0]
    checksums = []
    for folder in results.folders:
        checksums += [file_digest(file) for file in (folder / RUN_FILE, *sorted(folder.glob("*.csv")))]
    return default_folder(Path("results") / f"merged-{results.record.fingerprint[:8]}", digest(checksums))


def _write_whole_folder(results: Results, folder: Path) -> None:
    write_numbers(results, folder)
    for kind in (IMAGE_SAMPLES, MAP_SAMPLES):
        for number, sample in enumerate(read_samples(results.folders, kind)):
            save_sample(folder, sample, number)
    for source in results.folders:
        for model in source.glob("models/*"):
            copy = folder / "models" / model.name
            if not copy.exists():
                shutil.copytree(model, copy)
    build_report(results, folder)
