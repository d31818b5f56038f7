"""The jobs that run a method's own code: describing it, fitting it and denoising with it."""

import inspect
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.data.cases import read_cases, read_examples
from benchmarks.engine import worker
from benchmarks.engine.jobs import write_output
from benchmarks.engine.observations import Observation, Observed
from benchmarks.methods.description import MethodDescription, MethodReference
from benchmarks.methods.opening import LIVE_OBJECTS, is_live, keep_live_model, opened
from benchmarks.methods.probe import probe
from benchmarks.methods.versions import Name, method_digest
from benchmarks.protocol import Table
from ctsim.support.errors import InputError
from ctsim.support.files import file_digest
from ctsim.support.seeds import digest
from ctsim.support.sources import code_digest
from denoisers import registry
from denoisers.applying import denoise_stack
from denoisers.interface import Budget, MapError
from denoisers.loading.specs import Spec
from denoisers.loading.stored import store_method

FIT_PATIENCE = 100  # times the limit for one image, between a fit's reports of progress


def describe(out: Path, *, method: MethodReference, device: str, recipe_is_randomised: bool) -> None:
    """Write what a method declares, the digests of its code and, for a plug-in, what loading and trying it used."""
    spec = method.spec
    seen: set[Observation] = set()
    with opened(method, seen=seen) as ready:
        if ready.learns and not ready.can_be_stored and not is_live(spec):
            raise InputError(
                "it has fit(), so it needs save(folder) and load(folder) too: it is fitted in one process "
                "and used in another"
            )
        info = ready.info()
        behaviour = None if spec.built_in else probe(ready, device)
    definitions = method_digest(
        _suite_names(spec, seen),
        is_network=info.is_network,
        learns=ready.learns,
        randomised=recipe_is_randomised or info.randomised,
        needs=info.needs,
    )
    if is_live(spec):
        definitions = digest(definitions, _source_of(LIVE_OBJECTS[spec.source]))
    description = MethodDescription(
        info=info,
        warnings=ready.warnings,
        changed_settings=ready.changed_settings,
        definitions=definitions,
        modules=code_digest(registry.BUILT_IN[spec.source].module) if spec.built_in else None,
        weights=file_digest(Path(spec.weights)) if spec.weights else None,
        behaviour=behaviour,
        observations=tuple(sorted(seen)),
        reusable=spec.built_in or (behaviour is not None and not is_live(spec)),
    )
    write_output(out, description)


def _suite_names(spec: Spec, seen: set[Observation]) -> list[Name]:
    """The suite's definitions that a method is, or that a plug-in imports."""
    if spec.built_in:
        entry = registry.BUILT_IN[spec.source]
        return [(entry.module, entry.attribute)]
    imported = (observation.name.partition(":") for observation in seen if observation.kind == Observed.SUITE)
    return [(module, name) for module, _, name in imported]


def _source_of(given: Any) -> str:
    definition = given if inspect.isroutine(given) or inspect.isclass(given) else type(given)
    try:
        return inspect.getsource(definition)
    except (OSError, TypeError):  # it was typed at a prompt, or is compiled
        return ""


def fit(
    out: Path,
    *,
    method: MethodReference,
    device: str,
    train: list[tuple[Path, float]],
    validation: list[tuple[Path, float]],
    pixels: int,
    recipe: Table,
    seed: int,
    repeat: int,
    map_error: MapError | None = None,
) -> None:
    """Train or tune a method on prepared subjects, each at a dose, and store it."""

    def progress(share: float) -> None:
        worker.alive(FIT_PATIENCE)
        worker.report_progress(share)

    checkpoint = worker.current_task().scratch("checkpoint")
    budget = Budget(
        pixels=pixels,
        seed=seed,
        repeat=repeat,
        device=device,
        recipe=recipe,
        checkpoint=checkpoint,
        progress=progress,
        map_error=map_error,
    )
    with opened(method) as ready:
        progress(0)
        ready.fit(read_examples(train, device), read_examples(validation, device), budget)
        store_method(ready, out, method.settings)
    if is_live(method.spec):
        keep_live_model(method.spec, ready)


def denoise(
    out: Path, *, method: MethodReference, device: str, model: Path | None, prepared: Path, dose: float, seed: str
) -> None:
    """Write the method's images of a subject's scored slices. The output is the seconds that each took, by case."""
    seconds = []
    with opened(method, model) as ready:
        for case in read_cases(prepared):
            seed_names = [seed, case.info.subject, case.info.first_slice, dose]
            slices = list(denoise_stack(ready, case.stack(dose, device), seed_names, device, worker.alive))
            np.save(case.output_file(out), np.stack([images for images, _ in slices], axis=1))
            seconds.append([taken for _, taken in slices])
    write_output(out, seconds)
