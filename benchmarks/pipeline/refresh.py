"""Making the shipped baselines again: all their rows, or only those of the methods that changed."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from benchmarks.baselines import FOLDER
from benchmarks.options import Resources, RunOptions
from benchmarks.pipeline.cluster import open_run
from benchmarks.pipeline.run import Run
from ctsim.support.cli import log
from ctsim.support.errors import InputError
from ctsim.support.files import atomic
from reports.results.format import Results, frame_of, read_results, write_numbers
from reports.results.schema import PSNR, TableSchema
from reports.results.vocabulary import INPUT_METHOD

SAME_INPUT_DB = 0.05
STORED_DIGITS = 6


def make_baselines(protocol: str, methods: Sequence[str], device: str | None, resources: Resources) -> None:
    """Write a protocol's baselines, with no weights or pictures. With no ``methods``, all rows are made."""
    options = RunOptions(protocol=protocol, methods=methods or ["all"], device=device)
    with open_run(options, resources) as (config, runner):
        results = read_results(Run.start(config, runner).finish())
    if results.record.failed:
        raise InputError(f"no baselines were written for {protocol}, because of: {results.record.failed}")
    command = f"python -m benchmarks.baselines --protocol {protocol} --device {config.device}"
    if methods:
        command += f" --methods {' '.join(methods)}"
    results = replace(results, record=results.record.model_copy(update={"command": command}))
    if methods and list(methods) != ["all"]:
        results = refreshed(read_results(FOLDER / protocol), results, methods)
    with atomic(FOLDER / protocol) as folder:
        folder.mkdir()
        write_numbers(results, folder, digits=STORED_DIGITS)
    log.info(f"wrote {FOLDER / protocol}")


def refreshed(shipped: Results, fresh: Results, methods: Sequence[str]) -> Results:
    """The shipped results with these methods' rows from ``fresh``, and a record of how those were made."""
    if shipped.record.fingerprint != fresh.record.fingerprint:
        raise InputError(f"{shipped.folders[0]}: has another fingerprint, so every method must be run again")
    frames = {}
    for schema in shipped.schemas:
        old = shipped.rows(schema)
        new = fresh.rows(schema)
        if schema.compared == PSNR.name and not _same_input(schema, old, new):
            raise InputError(
                f"{shipped.folders[0]}: its ldct rows are over {SAME_INPUT_DB} dB from today's, "
                "so every method must be run again"
            )
        parts = [old[~old.method.isin(methods)], new[new.method.isin(methods)]]
        parts = [part for part in parts if len(part)]
        frames[schema.name] = frame_of(schema, pd.concat(parts)) if parts else old
    provenance = shipped.record.refreshed | dict.fromkeys(methods, fresh.record.provenance())
    return Results(shipped.record.model_copy(update={"refreshed": provenance}), frames, shipped.folders)


def _same_input(schema: TableSchema, old: pd.DataFrame, new: pd.DataFrame) -> bool:
    both = old[old.method == INPUT_METHOD].merge(new, on=list(schema.key), how="left")
    return bool((both.psnr_x - both.psnr_y).abs().le(SAME_INPUT_DB).all())
