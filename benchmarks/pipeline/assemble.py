"""The last job of a run: gathering its parts into a results folder."""

import datetime
import itertools
import shutil
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import pandas as pd

from benchmarks.exchange.names import slug
from benchmarks.pipeline.contents import Contents, ModelPart
from benchmarks.pipeline.saved_images import save_images
from benchmarks.studies.registry import find_study
from benchmarks.studies.rows import Row, read_rows
from ctsim.support.files import dose_tag, write_text
from denoisers.loading.metadata import STATE, read_metadata, write_metadata
from reports.build import build_report
from reports.results.format import Results, frame_of, merge, read_results, write_numbers
from reports.results.schema import COSTS
from reports.results.vocabulary import BASELINE, PERFUSION_STUDY


def assemble(out: Path, *, contents: Contents[Path]) -> None:
    """Write the numbers, the models, the samples and the report."""
    results = _results(contents, out)
    if contents.baselines:
        results = _with_baselines(results, read_results(contents.baselines))
    for name, text in contents.logs.items():
        write_text(out / "logs" / name, text)
    for model in contents.models:
        _copy_model(model, out / "models" / _model_name(model))
    for study, parts in contents.samples.items():
        find_study(study).write_samples(out, parts)
    if contents.saved:
        save_images(out, contents.saved)
    write_numbers(results, out)
    if contents.with_report:
        build_report(results, out, [find_study(name).section() for name in contents.record.studies])


def _results(contents: Contents[Path], out: Path) -> Results:
    rows: dict[str, list[Row]] = defaultdict(list)
    for part in contents.rows:
        labels = part.labels()
        for table, measured in read_rows(part.output).items():
            rows[table] += [labels | row for row in measured]
    gmacs = {(cost["method"], cost["variant"]): cost["gmac"] for cost in rows[COSTS.name]}
    for row in itertools.chain.from_iterable(rows.values()):
        if "width" in row and (row["method"], row["variant"]) in gmacs:  # a width says little without it
            row["gmac"] = gmacs[row["method"], row["variant"]]
    record = contents.record.model_copy(update={"date": datetime.date.today().isoformat()})
    frames = {schema.name: frame_of(schema, pd.DataFrame(rows[schema.name])) for schema in record.schemas}
    return Results(record, frames, [out])


def _with_baselines(own: Results, shipped: Results) -> Results:
    """Add the baselines' rows at this run's doses, for its studies and for the methods that it lacks."""
    added = {}
    for name, rows in shipped.frames.items():
        own_rows = own.frames[name]
        wanted = ~rows.method.isin(own_rows.method)
        if "dose" in rows:
            wanted &= rows.dose.isin(own_rows.dose)
        if "study" in rows:
            wanted &= rows.study.isin(own.record.studies)
        added[name] = rows[wanted]
    record = own.record.model_copy(update={"baselines": shipped.record.provenance()})
    beside = Results(shipped.record.model_copy(update={"studies": []}), added, [])
    return merge([replace(own, record=record), beside])


def _model_name(model: ModelPart[Path]) -> str:
    """The method's label, and whatever tells this model from its others."""
    key = model.key
    words = [key.method]
    if key.variant:
        words.append(key.variant)
    if len(model.doses) == 1:
        words.append(dose_tag(model.doses[0]))
    if model.study == PERFUSION_STUDY:
        words.append(model.study)
    if key.condition != BASELINE:
        words.append(key.condition)
    if key.repeat:
        words.append(f"repeat{key.repeat + 1}")
    if key.fold:
        words.append(f"fold{key.fold + 1}")
    return "_".join(slug(word.replace(",", "").replace(" ", "-")) for word in words)


def _copy_model(model: ModelPart[Path], folder: Path) -> None:
    if folder.exists():  # one model serves several doses and studies
        return
    shutil.copytree(model.folder / STATE, folder / STATE)
    key = model.key
    metadata = replace(
        read_metadata(model.folder),
        label=key.method,
        variant=key.variant,
        train_dose=key.train_dose,
        repeat=key.repeat,
        fold=key.fold,
        condition=key.condition,
        doses=model.doses,
        study=model.study,
    )
    write_metadata(folder, metadata)
