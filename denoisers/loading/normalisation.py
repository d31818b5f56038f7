"""Running a module on the scale that it was made for, in place of HU/200."""

import math
from dataclasses import dataclass
from typing import Any

from ctsim.support.errors import InputError
from denoisers.interface import HU_PER_UNIT

HU_RANGE = "hu_range"  # a module's attribute, or a protocol's setting for it


@dataclass(frozen=True)
class _Scale:
    """The HU that a module takes for 0, and for 1."""

    low_hu: float
    high_hu: float

    def before(self, module: Any, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        x, *others = arguments
        return (x * HU_PER_UNIT - self.low_hu) / (self.high_hu - self.low_hu), *others

    def after(self, module: Any, arguments: tuple[Any, ...], output: Any) -> Any:
        return (output * (self.high_hu - self.low_hu) + self.low_hu) / HU_PER_UNIT


def normalised(module: Any, hu_range: Any = None) -> Any:
    """The same module, which now converts from and to HU/200 if it or the caller states a range.

    Hooks do that, so that its weights keep their names.
    """
    if hu_range is None:
        hu_range = getattr(module, HU_RANGE, None)
    if hu_range is None:
        return module
    try:
        low, high = map(float, hu_range)
    except (TypeError, ValueError):
        low = high = math.nan
    if not -math.inf < low < high < math.inf:
        raise InputError(f"{HU_RANGE} is the HU that the module takes for 0 and for 1, not {hu_range!r}")
    scale = _Scale(low, high)
    module.register_forward_pre_hook(scale.before)
    module.register_forward_hook(scale.after)
    return module
