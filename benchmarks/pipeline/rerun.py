"""``--rerun``: repeating a results folder's run, and saying what has changed since."""

from dataclasses import fields, replace
from pathlib import Path

import pandas as pd

from benchmarks.options import RunOptions
from benchmarks.pipeline.privacy import ELLIPSIS
from ctsim.support.errors import InputError
from reports.results.format import Results, json_differences
from reports.results.schema import METHOD_KEY, PSNR, SCORES

PLACES = ("data", "test_data", "methods", "metrics")  # which may be given again, since files move
MAY_BE_GIVEN = (*PLACES, "fresh", "device", "save_images")
SAME_DB = 1e-4


def repeated_options(earlier: Results, given: RunOptions) -> RunOptions:
    """The earlier run's options and resolved protocol, with the places that the user gives anew."""
    folder = earlier.folders[0]
    record = earlier.record
    if not record.request or record.merged:
        raise InputError(f"{folder}: does not hold the command of one run. It is merged, old, or from a notebook")
    usual = RunOptions()
    changed = {field.name: getattr(given, field.name) for field in fields(given)}
    changed = {name: value for name, value in changed.items() if value != getattr(usual, name)}
    for name in changed.keys() - set(MAY_BE_GIVEN):
        raise InputError(f"--rerun repeats a run as it was, so it takes no {_option(name)}")
    for name in PLACES:
        if name not in changed and f"{ELLIPSIS}/" in str(record.request.get(name)):
            stored = record.request[name]
            shown = stored if isinstance(stored, str) else " ".join(stored)
            raise InputError(
                f"{folder}: keeps no paths outside the folder that it was run in. Give {_option(name)} again: it was "
                f"{shown}"
            )
    known = {name: value for name, value in record.request.items() if hasattr(usual, name)}
    return replace(RunOptions(**known | changed), resolved_protocol=record.protocol.model_dump(mode="json"))


def _option(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def differences(earlier: Results, now: Results, folder: Path) -> list[str]:
    """Sentences on how a repeat differs from the run in ``folder``, ending with how far its scores moved."""
    found = []
    if earlier.record.fingerprint != now.record.fingerprint:
        details = "; ".join(json_differences(earlier.record.identity, now.record.identity))
        found.append(f"The test data, physics or scoring differs: {details}.")
    before, after = _setups(earlier), _setups(now)
    for title in after.keys() & before.keys():
        if before[title].version.tolist() != after[title].version.tolist():
            found.append(f"{title}: its code, weights or settings differ.")
        if set(before[title].training) != set(after[title].training):
            found.append(f"{title}: what it learned from differs.")
    found.sort()
    for name, version in now.record.versions.items():
        if earlier.record.versions.get(name, version) != version:
            found.append(f"{name} was {earlier.record.versions[name]}, and is {version}.")
    return [*found, _moved(earlier, now, folder)]


def _setups(results: Results) -> dict[str, pd.DataFrame]:
    frames = [rows for rows in results.frames.values() if {"version", "training"} <= set(rows) and len(rows)]
    rows = pd.concat([frame[[*METHOD_KEY, "version", "training"]] for frame in frames]).dropna().drop_duplicates()
    groups = rows.groupby(list(METHOD_KEY))
    return {" ".join(filter(None, key)): group for key, group in groups}


def _moved(earlier: Results, now: Results, folder: Path) -> str:
    if earlier.rows(SCORES).empty or now.rows(SCORES).empty:
        return f"There are no scores of images to compare with {folder}."
    both = earlier.rows(SCORES).merge(now.rows(SCORES), on=list(SCORES.key))
    if both.empty:
        return f"No slice was scored both here and in {folder}."
    moved = (both[f"{PSNR.name}_x"] - both[f"{PSNR.name}_y"]).abs().groupby(both.method).max()
    if moved.max() < SAME_DB:
        return f"PSNR is the same as in {folder}, in all {len(both)} rows that both have."
    listed = ", ".join(f"{method} by up to {db:.3g} dB" for method, db in moved[moved >= SAME_DB].items())
    return f"Against {folder}, a slice's PSNR has moved for {listed}."
