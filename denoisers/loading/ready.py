"""From a method's name to a method that is ready to denoise."""

from pathlib import Path

from ctsim.support.cli import log
from ctsim.support.errors import InputError
from ctsim.support.files import PathArg, file_digest, files_under
from ctsim.support.seeds import digest
from denoisers import registry
from denoisers.loading.specs import Spec, parse_spec
from denoisers.loading.stored import find_model, restore_method
from denoisers.method import Method, open_method

GENERAL_FOLDER = Path(__file__).parent.with_name("general")
# The share of the removed noise that a general model puts back by default, without which images look plastic
GENERAL_KEEP = 0.25


def load_method(
    name: str | Spec,
    run: PathArg | None = None,
    *,
    dose: float | None = None,
    series: bool = False,
) -> Method:
    """Load a method as a benchmark run trained or tuned it.

    With no run, ``noise-aware``, ``bm3d-fast`` and ``gaussian`` get general models, which were fitted on phantoms.

    Args:
        name: A built-in method's name, ``FILE.py:OBJECT[@WEIGHTS]`` or ``MODULE:OBJECT``.
        run: The results folder of the run. A method that learns nothing needs none.
        dose: A fraction of full dose. It chooses among a filter's tunings, if the run has several.
        series: Whether to prefer the model that was tuned on time series.

    Returns:
        The method, for :func:`denoisers.apply`.

    Raises:
        InputError: If the method must be fitted first and there is no model for it.

    >>> load_method("ldct").learns
    False
    """
    spec = parse_spec(name) if isinstance(name, str) else name
    if spec.folder:
        raise InputError(f"{spec.label} is a folder of finished images, which cannot be applied to a scan")
    folder = _model_folder(spec, run, dose, series)
    method = open_method(spec) if folder is None else restore_method(spec, folder)
    for warning in method.warnings:
        log.warning(f"warning: {spec.label}: {warning}")
    if folder is None and method.learns:
        where = f"{run} holds no model for it" if run else "give --run DIR"
        raise InputError(
            f"{spec.label} must be trained or tuned first, and {where}. `python -m benchmarks.run --methods "
            "...` makes one"
        )
    if folder is not None:
        is_general = folder.parent == GENERAL_FOLDER
        method.source = (
            f"{'general' if is_general else 'run'} model {digest([*map(file_digest, files_under(folder))])[:8]}"
        )
        if is_general and method.network is not None:
            method.default_keep = GENERAL_KEEP
    elif spec.weights:
        method.source = f"weights {file_digest(Path(spec.weights))[:8]}"
    return method


def _model_folder(spec: Spec, run: PathArg | None, dose: float | None, series: bool) -> Path | None:
    if spec.weights:
        return None
    if run is not None:
        return find_model(spec.label, Path(run), dose, series)
    if spec.built_in and spec.source in registry.GENERAL_MODELS:
        return GENERAL_FOLDER / spec.source
    return None
