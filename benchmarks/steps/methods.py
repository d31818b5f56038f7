"""The jobs that run a method's own code: describing it, fitting it and denoising with it."""

import os
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.data.cases import read_cases, read_examples
from benchmarks.engine import worker
from benchmarks.engine.jobs import code_digest
from benchmarks.engine.store import file_digest
from ctsim.errors import InputError
from ctsim.files import write_json
from ctsim.seeds import digest
from denoisers import registry
from denoisers.applying import denoise_stack
from denoisers.interface import Budget, Context
from denoisers.method import Method, open_method
from denoisers.plugins import importable, is_users_file
from denoisers.specs import LIVE_PREFIX, Spec
from denoisers.stored import STATE, store_method

LIVE: dict[str, Any] = {}  # objects of a notebook, and their fitted copies, by a name for this process
FIT_PATIENCE = 100  # times the limit for one image, between a fit's reports of progress
_opened: list[set[str]] = []
_last: dict[str, Method] = {}


@contextmanager
def opened(method: dict[str, Any], model: Path | None = None) -> Iterator[Method]:
    """The method, with what it learned if it has a model. ``method`` holds its ``spec`` and ``settings``."""
    spec = Spec(**method["spec"])
    worker.alive()
    with importable(spec):
        key = digest(method, str(model))
        if model and f"{spec.source} {model.name}" in LIVE:
            ready = LIVE[f"{spec.source} {model.name}"]
        elif model and spec.built_in and key in _last:
            ready = _last[key]
        else:
            ready = (
                Method(LIVE[spec.source])
                if spec.source.startswith(LIVE_PREFIX)
                else open_method(spec, method["settings"])
            )
            if model:
                ready.load(model / STATE)
                _last.clear()
                _last[key] = ready
        worker.set_torch_threads()
        yield ready


def describe(out: Path, *, method: dict[str, Any], device: str) -> None:
    """Write what a method declares and, for a plug-in, a digest of all that its output depends on."""
    spec = Spec(**method["spec"])
    with _noting_files() as files, opened(method) as ready:
        facts = ready.facts() | {"network": ready.network is not None}
        if ready.learns and not ready.can_be_stored and not spec.source.startswith(LIVE_PREFIX):
            raise InputError(
                "it has fit(), so it needs save(folder) and load(folder) too: it is fitted in one process "
                "and used in another"
            )
        if not spec.built_in:
            facts["behaviour"] = _probe(ready, device)
            top = spec.source.partition(".")[0]
            loaded = {
                name: getattr(module, "__dict__", {}).get("__file__") for name, module in list(sys.modules.items())
            }
            files |= {file for name, file in loaded.items() if isinstance(file, str) and name.partition(".")[0] == top}
            files |= {
                file
                for name, file in loaded.items()
                if isinstance(file, str) and name != "__mp_main__" and is_users_file(file)
            }
    if spec.built_in:
        facts["code"] = code_digest(f"denoisers.{registry.BUILT_IN[spec.source][0]}")
        files.clear()
    files |= {spec.weights}
    facts["files"] = sorted(
        file_digest(Path(file)) for file in set(map(os.path.realpath, files)) if os.path.isfile(file)
    )
    write_json(out / "answer.json", facts)


@contextmanager
def _noting_files() -> Iterator[set[str]]:
    """Collects the user's files that Python opens for reading."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if (
            event == "open"
            and _opened[1:]
            and isinstance(arguments[0], str)
            and not arguments[2] & (os.O_WRONLY | os.O_RDWR)
        ):
            _opened[-1].add(os.path.abspath(arguments[0]))

    if not _opened:
        _opened.append(set())
        sys.addaudithook(hook)
    seen: set[str] = set()
    files: set[str] = set()
    _opened.append(seen)
    try:
        yield files
    finally:
        _opened.pop()
        files |= {file for file in seen if is_users_file(file) and not file.endswith((".pyc", ".nbi", ".nbc"))}


def _probe(ready: Method, device: str) -> str | None:
    """A digest of the method's weights and of its answer on one image, which also catches files read by compiled code.

    None if it cannot be had, and then nothing of the method is taken from the cache.
    """
    import xxhash

    checksum = xxhash.xxh3_128()
    if ready.network is not None:
        for value in ready.network.state_dict().values():
            checksum.update(value.detach().double().cpu().numpy().tobytes())
    if not ready.learns:
        frames = np.random.default_rng(0).normal(40, 30, (8, 128, 128)).astype(np.float32)
        extras: dict[str, Any] = {"series": frames, "times_s": np.arange(8.0)} if "series" in ready.needs else {}
        extras |= {"neighbours": frames[:3]} if "neighbours" in ready.needs else {}
        if set(ready.needs) - {"series", "neighbours"}:
            return checksum.hexdigest()
        try:
            checksum.update(
                np.array(
                    ready.denoise(frames[0].copy(), Context(spacing_mm=(3, 1, 1), device=device, **extras)), float
                ).tobytes()
            )
        except Exception:
            return None  # it will fail again on real images, where the cause is reported
    return checksum.hexdigest()


def fit(
    out: Path,
    *,
    method: dict[str, Any],
    train: list[tuple[Path, float]],
    validation: list[tuple[Path, float]],
    pixels: int,
    recipe: dict[str, Any],
    seed: int,
    device: str,
) -> None:
    """Train or tune a method, and store it."""

    def progress(share: float) -> None:
        worker.alive(FIT_PATIENCE)
        worker.report_progress(share)

    checkpoint = worker.checkpoint_file()
    with opened(method) as ready:
        random.seed(seed)
        np.random.seed(seed)
        if torch := sys.modules.get("torch"):
            torch.manual_seed(seed)
        progress(0)
        budget = Budget(
            pixels=pixels, seed=seed, device=device, recipe=recipe, checkpoint=checkpoint, progress=progress
        )
        ready.fit(read_examples(train), read_examples(validation), budget)
        store_method(ready, out, {"settings": method["settings"]})
    if method["spec"]["source"].startswith(LIVE_PREFIX):
        LIVE[f"{method['spec']['source']} {checkpoint.stem}"] = ready


def denoise(
    out: Path, *, method: dict[str, Any], model: Path | None, prepared: Path, dose: float, seed: str, device: str
) -> None:
    """Write the method's images of a subject's scored slices, and the seconds that each took."""
    seconds = []
    with opened(method, model) as ready:
        for case in read_cases(prepared):
            names = [seed, case.facts["subject"], case.facts["first_slice"], dose]
            images, times = zip(*denoise_stack(ready, case.stack(dose), names, device, worker.alive), strict=True)
            np.save(out / f"{case.number}.npy", np.stack(images, axis=1))
            seconds.append(times)
    write_json(out / "seconds.json", seconds)
