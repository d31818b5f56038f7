"""One wrapper for every kind of method, so that the rest of the suite need not tell them apart."""

import copy
import importlib
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from pathlib import Path
from typing import Any

import numpy as np

from ctsim.scan import Scan
from ctsim.support.errors import InputError, unknown
from denoisers import registry
from denoisers.contract import misspelt_attributes
from denoisers.info import Kind, MethodInfo, declared_info
from denoisers.interface import Budget, Context, Example, NetworkWrapper
from denoisers.loading.normalisation import HU_RANGE, normalised
from denoisers.loading.plugins import import_object
from denoisers.loading.specs import Spec, parse_spec
from denoisers.needs import NEEDS
from denoisers.randomness import seeded


class Method:
    """A denoiser in any of the forms that :class:`denoisers.Denoiser` describes.

    Args:
        given: A function, a torch module or an object with ``denoise``, or a class or factory that makes one.
        settings: Arguments for that class or factory.
        weights: A file of weights for a torch module, which is then not trained.

    Attributes:
        target: What is called: the function, the object, or the adapter around the module.
        needs: What it asks to see beside its image.
        changed_settings: The settings that differ from its defaults.
        warnings: A message for each attribute that seems misspelt.
        source: Which stored model or weights it was loaded from, if any.
        default_keep: The share of the removed noise that :func:`denoisers.apply` puts back unless told.

    >>> method = Method(lambda hu: hu + 1)
    >>> method.denoise(np.zeros((1, 2)), Context(spacing_mm=(1, 1, 1)))
    array([[1., 1.]])
    """

    def __init__(self, given: Any, settings: Mapping[str, Any] | None = None, weights: str = "") -> None:
        settings = dict(settings or {})
        self.source = ""
        self.default_keep = 0.0
        arguments = {name: value for name, value in settings.items() if name != HU_RANGE}
        self.target = _build(given, arguments, weights, settings.get(HU_RANGE))
        self.changed_settings = _without_defaults(given, arguments)
        if HU_RANGE in settings:
            if self.network is None:
                raise InputError(f"{HU_RANGE} can be given only to a torch module")
            self.changed_settings[HU_RANGE] = settings[HU_RANGE]
        if self.network is None:
            self.warnings = misspelt_attributes(self.target, is_network=False)
        else:
            self.warnings = misspelt_attributes(self.network, is_network=True)
        self._denoise = getattr(self.target, "denoise", self.target)
        if not callable(self._denoise):
            reason = f"a method is a function, a torch module or an object with denoise(), not {type(given).__name__}"
            raise InputError("; ".join([reason, *self.warnings]))
        self._context_passing = _context_passing(self._denoise)
        self.needs = _checked_needs(getattr(self.target, "needs", ()))
        if weights and self.network is None:
            raise InputError(f"{weights}: weights can be given only to a torch module")

    @property
    def network(self) -> Any:
        """The torch module, or None if the method was not given as one."""
        return self.target.network if isinstance(self.target, NetworkWrapper) else None

    @property
    def learns(self) -> bool:
        """Whether it must be fitted before use."""
        return hasattr(self.target, "fit") and not getattr(self.target, "pretrained", False)

    @property
    def can_be_stored(self) -> bool:
        """Whether what it learns can pass from one process to another."""
        return hasattr(self.target, "save") and hasattr(self.target, "load")

    def info(self) -> MethodInfo:
        """What the method declares about itself, for its row."""
        if not self.learns:
            kind = Kind.FIXED
        elif getattr(self.target, "tuned", False):
            kind = Kind.TUNED
        else:
            kind = Kind.TRAINED
        return declared_info(self.target, kind=kind, needs=self.needs, network=self.network)

    def denoise(self, hu: np.ndarray, context: Context) -> Any:
        """Whatever the method returns for one ``(y, x)`` image of HU. :func:`denoisers.apply` also checks it."""
        if self._context_passing is _Passing.BY_KEYWORD:
            return self._denoise(hu, context=context)
        if self._context_passing is _Passing.BY_POSITION:
            return self._denoise(hu, context)
        return self._denoise(hu)

    def for_scan(self, scan: Scan) -> "Method":
        """The method adapted to a scan, whose noise may be unlike the noise that it was tuned on."""
        from denoisers.methods.noise_level import NoiseScaled

        if not isinstance(self.target, NoiseScaled):
            return self
        from denoisers.methods.scan_noise import with_noise_of

        return Method(with_noise_of(scan, self.target))

    def fit(self, train: Sequence[Example], validation: Sequence[Example], budget: Budget) -> None:
        """Learn from examples, with the global random generators at the budget's seed."""
        with seeded(budget.seed):
            self.target.fit(train, validation, budget)

    def save(self, folder: Path) -> None:
        """Write what was learned into an existing folder."""
        self.target.save(folder)

    def load(self, folder: Path) -> None:
        """Read what was learned. A ``load`` that is a class method may return the object."""
        loaded = self.target.load(folder)
        if hasattr(loaded, "denoise"):
            self.target = loaded
            self._denoise = loaded.denoise


def open_method(spec: Spec | str, settings: Mapping[str, Any] | None = None) -> Method:
    """Make the method that a name stands for.

    Args:
        spec: A built-in method's name, ``FILE.py:OBJECT[@WEIGHTS]`` or ``MODULE:OBJECT``.
        settings: Arguments for the method's class or factory.

    Returns:
        The method, not yet fitted. :func:`denoisers.load_method` gives a fitted one.

    Raises:
        InputError: If there is no such method, or it does not take these settings.

    >>> open_method("gaussian").learns
    True
    """
    if isinstance(spec, str):
        spec = parse_spec(spec)
    if spec.built_in:
        entry = registry.BUILT_IN[spec.source]
        given = getattr(importlib.import_module(entry.module), entry.attribute)
        return Method(given, settings, spec.weights)
    import torch  # noqa: F401  # so that its generator is seeded

    with seeded(0):  # a network made at import then starts from the same weights every time
        return Method(import_object(spec), settings, spec.weights)


def _build(given: Any, settings: dict[str, Any], weights: str, hu_range: Any) -> Any:
    """The function or object to call."""
    if inspect.isclass(given) or _is_factory(given):
        return _build_from_factory(given, settings, weights, hu_range)
    if settings:
        raise InputError(f"only a class or a factory takes settings, but {', '.join(settings)} were given")
    if not _is_module(given) and not hasattr(given, "fit"):
        return given
    with seeded(0):
        own_copy = copy.deepcopy(given)  # fitting must not change the caller's object
    return _adapt_instance(own_copy, weights, hu_range) if _needs_adapter(own_copy) else own_copy


def _build_from_factory(factory: Callable[..., Any], settings: dict[str, Any], weights: str, hu_range: Any) -> Any:
    try:
        inspect.signature(factory).bind(**settings)
    except TypeError as error:
        raise InputError(f"{factory.__name__} cannot be made with the settings {settings}: {error}") from None
    with seeded(0):
        made = factory(**settings)
        if not _needs_adapter(made):
            return made
        returns_one_instance = not inspect.isclass(factory) and factory(**settings) is made
    if returns_one_instance:
        return _adapt_instance(made, weights, hu_range)
    from denoisers.training.adapter import NetworkMethod

    return NetworkMethod(lambda: normalised(factory(**settings), hu_range), weights)


def _adapt_instance(module: Any, weights: str, hu_range: Any) -> NetworkWrapper:
    from denoisers.training.adapter import NetworkMethod

    return NetworkMethod(lambda: normalised(copy.deepcopy(module), hu_range), weights, is_instance=True)


def _is_module(value: object) -> bool:
    """Nothing can be a torch module before torch is imported, so this never imports it."""
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].nn.Module)


def _needs_adapter(value: object) -> bool:
    return _is_module(value) and not hasattr(value, "denoise")


def _is_factory(given: object) -> bool:
    """A function that needs no image is a factory."""
    if not inspect.isfunction(given):
        return False
    parameters = inspect.signature(given).parameters.values()
    return all(one.default is not one.empty or one.kind is one.VAR_KEYWORD for one in parameters)


def _without_defaults(given: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
    if not settings:
        return {}
    defaults = {name: parameter.default for name, parameter in inspect.signature(given).parameters.items()}
    if "width" in defaults and defaults["width"] is None:
        defaults["width"] = getattr(given, "full_width", None)
    return {name: value for name, value in settings.items() if name not in defaults or value != defaults[name]}


def _checked_needs(declared: str | Sequence[str]) -> tuple[str, ...]:
    needs = (declared,) if isinstance(declared, str) else tuple(declared)
    for need in needs:
        if need not in NEEDS:
            raise unknown("need", need, NEEDS)
    return needs


class _Passing(Enum):
    NOT_AT_ALL = auto()
    BY_POSITION = auto()
    BY_KEYWORD = auto()


def _context_passing(denoise: Callable[..., Any]) -> _Passing:
    """How a function takes the context.

    A second parameter with a default, as in ``blur(hu, sigma=1)``, is left alone unless it is named for the context.
    """
    try:
        after_image = list(inspect.signature(denoise).parameters.values())[1:]
    except ValueError:  # compiled functions have no signature
        return _Passing.NOT_AT_ALL
    if not after_image:
        return _Passing.NOT_AT_ALL
    if any(one.name == "context" and one.kind is not one.POSITIONAL_ONLY for one in after_image):
        return _Passing.BY_KEYWORD
    second = after_image[0]
    is_positional = second.kind in (second.POSITIONAL_ONLY, second.POSITIONAL_OR_KEYWORD)
    is_for_context = second.default is second.empty or second.name == "ctx"
    return _Passing.BY_POSITION if is_positional and is_for_context else _Passing.NOT_AT_ALL
