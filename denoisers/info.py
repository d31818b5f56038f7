"""What a method declares about itself. This module imports neither NumPy nor torch."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any


class Kind(StrEnum):
    """How a method is made ready for use."""

    FIXED = "fixed"  # used as it is
    TUNED = "tuned"  # a few settings are chosen for each dose
    TRAINED = "trained"  # fitted once, on the training subjects


@dataclass(frozen=True, kw_only=True)
class Variant:
    """An ablation of a method, or a control for it. A method lists them in its ``ablations`` and ``controls``.

    Args:
        name: What the row's ``variant`` column says.
        settings: Arguments for the method's constructor.
        recipe: Fields of :class:`denoisers.recipe.Recipe` that differ for this variant.
        method: For a control, the name of the built-in method that is varied.

    >>> Variant(name="no DCT branch", settings={"dct": False}).settings
    {'dct': False}
    """

    name: str
    settings: dict[str, Any] = field(default_factory=dict)
    recipe: dict[str, Any] = field(default_factory=dict)
    method: str | None = None


@dataclass(frozen=True, kw_only=True)
class MethodInfo:
    """A method's description, for planning its jobs and filling its row. ``None`` means that it did not say."""

    kind: Kind = Kind.FIXED
    needs: tuple[str, ...] = ()
    is_network: bool = False  # given as a torch module
    uses_training: bool = True  # False if fitting reads the validation subjects only
    pretrained: bool = False
    randomised: bool = False  # trained on randomised noise
    has_own_optimisers: bool = False
    patch: int | None = None  # the least side of its training patches
    slowness: float = 1.0  # a factor on the estimated cost of its jobs
    version: str | None = None
    note: str | None = None
    width: int | float | None = None
    full_width: int | float | None = None
    parameter_count: int | None = None
    train_pixels: int | float | None = None
    trained_on: tuple[str, ...] | None = None  # names of subjects
    ablations: tuple[Variant, ...] = ()
    controls: tuple[Variant, ...] = ()


def declared_info(method: object, *, kind: Kind, needs: tuple[str, ...], network: object | None) -> MethodInfo:
    """Read a method's optional attributes. One of a type that makes no sense counts as not declared."""
    slowness = _number(getattr(method, "slowness", None))
    parameter_count = _number(getattr(method, "parameter_count", None))
    return MethodInfo(
        kind=kind,
        needs=needs,
        is_network=network is not None,
        uses_training=bool(getattr(method, "uses_training", True)),
        pretrained=bool(getattr(method, "pretrained", False)),
        randomised=bool(_plain(getattr(method, "randomised", None))),
        has_own_optimisers=hasattr(network, "optimisers"),
        patch=patch if isinstance(patch := getattr(network, "patch", None), int) else None,
        slowness=1.0 if slowness is None else float(slowness),
        version=_text(getattr(method, "version", None)),
        note=_text(getattr(method, "note", None)) or None,
        width=_number(getattr(method, "width", None)),
        full_width=_number(getattr(method, "full_width", None)),
        parameter_count=None if parameter_count is None else int(parameter_count),
        train_pixels=_number(getattr(method, "train_pixels", None)),
        trained_on=_names(getattr(method, "trained_on", None)),
        ablations=_variants(getattr(method, "ablations", None)),
        controls=_variants(getattr(method, "controls", None)),
    )


def _plain(value: object) -> str | int | float | list[object] | None:
    """The value as JSON would hold it, or None if it is not text, a number or a list."""
    if isinstance(value, list | tuple):
        return list(value)
    return value if isinstance(value, str | int | float) else None


def _text(value: object) -> str | None:
    plain = _plain(value)
    return None if plain is None else str(plain)


def _number(value: object) -> int | float | None:
    if isinstance(value, int):
        return int(value)
    return float(value) if isinstance(value, float) else None


def _names(value: object) -> tuple[str, ...] | None:
    if isinstance(value, str):
        return (value,)
    if isinstance(value, list | tuple):
        return tuple(str(name) for name in value)
    return None


def _variants(value: object) -> tuple[Variant, ...]:
    if not isinstance(value, list | tuple):
        return ()
    return tuple(item for item in value if isinstance(item, Variant))
