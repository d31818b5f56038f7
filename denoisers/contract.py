"""Everything that the suite looks for on a method, and a check for attributes that are misspelt."""

import difflib
import inspect
from pathlib import Path
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Protocol

from ctsim.support.errors import MISSPELLING_LIKENESS

if TYPE_CHECKING:
    import numpy as np

    from denoisers.interface import Context


class Denoiser(Protocol):
    """The contract of a method. Only ``denoise`` is required, and nothing need inherit from this class.

    A function ``f(hu)`` or ``f(hu, context)`` stands for an object with that ``denoise``. So does a torch module
    from ``(N, C, H, W)`` to ``(N, 1, H, W)`` in HU/200, which the suite trains, saves and loads itself.

    Any method may have:

    - ``needs``: what else the :class:`Context` should hold, among ``"neighbours"``, ``"series"``, ``"spectrum"``,
      ``"sinogram"`` and ``"halves"``. A module can need ``"neighbours"``, which come as channels, or ``"sinogram"``.
      Then its batch is the slices of one rotation, whose projections are the last argument of each of its methods.
    - ``version``, ``note``: text for its rows.
    - ``pretrained``: True if it is not to be fitted.
    - ``trained_on``, ``train_pixels``: the subjects' names and the number of pixels that it was trained on.
    - ``width``, ``full_width``: a network's channels as it is run, and as it was published.
    - ``randomised``: True if it trains on randomised noise. A module then gets such patches.
    - ``ablations``, ``controls``: sequences of :class:`Variant`.

    An object may also have:

    - ``fit(train, validation, budget)``: learns from two lists of :class:`Example` within a :class:`Budget`.
    - ``save(folder)``, ``load(folder)``: carry what ``fit`` learned to another process.
    - ``tuned``: True if it is fitted at each test dose, and not once for all.
    - ``uses_training``: False if ``fit`` reads only the validation subjects.
    - ``slowness``: its time against a typical method's, so that slow jobs start first.
    - ``parameter_count``: how many numbers it learned.

    A module may also have:

    - ``loss(x, target)``: what to minimise, in place of the mean squared error.
    - ``training_step(x, target, steps)``: calls ``steps[n](loss)`` to step optimiser ``n``, and returns a loss.
    - ``optimisers()``, or ``parameter_groups()`` to get one of the recipe's optimisers for each group.
    - ``hu_range``: the HU that it takes and gives as 0 and as 1, if it does not work in HU/200.
    - ``patch``: the smallest side of a training patch, in pixels.
    - ``weights``: a file of trained weights, relative to the module's source file.

    >>> import numpy as np
    >>> from denoisers import Method
    >>> class Average:
    ...     needs = ("neighbours",)
    ...     def denoise(self, hu, context):
    ...         return np.mean(context.neighbours, axis=0)
    >>> Method(Average).needs
    ('neighbours',)
    """

    def denoise(self, hu: "np.ndarray", context: "Context") -> "np.ndarray":
        """Denoise one ``(y, x)`` image of float32 HU, and return it in HU."""
        ...


# The contract's attributes, each with the types that its value would have. The types keep an unrelated attribute,
# such as a list called `losses`, from being taken for a misspelling.
_FUNCTION = (FunctionType, MethodType, staticmethod, classmethod)
_NAMES = (str, list, tuple, set)
_NUMBER = (int, float)
_SHARED_ATTRIBUTES: dict[str, tuple[type, ...]] = {
    "needs": _NAMES,
    "version": (str, int, float),
    "note": (str,),
    "pretrained": (bool,),
    "trained_on": _NAMES,
    "train_pixels": _NUMBER,
    "width": _NUMBER,
    "full_width": _NUMBER,
    "randomised": (bool,),
    "ablations": (list, tuple),
    "controls": (list, tuple),
}
OBJECT_ATTRIBUTES: dict[str, tuple[type, ...]] = _SHARED_ATTRIBUTES | {
    "denoise": _FUNCTION,
    "fit": _FUNCTION,
    "save": _FUNCTION,
    "load": _FUNCTION,
    "tuned": (bool,),
    "uses_training": (bool,),
    "slowness": _NUMBER,
    "parameter_count": (int,),
}
MODULE_ATTRIBUTES: dict[str, tuple[type, ...]] = _SHARED_ATTRIBUTES | {
    "loss": _FUNCTION,
    "training_step": _FUNCTION,
    "optimisers": _FUNCTION,
    "parameter_groups": _FUNCTION,
    "patch": (int,),
    "hu_range": (list, tuple),
    "weights": (str, Path),
}


def misspelt_attributes(method: object, is_network: bool) -> tuple[str, ...]:
    """A message for each attribute that is nearly one of the contract's, where the method lacks that one."""
    contract = MODULE_ATTRIBUTES if is_network else OBJECT_ATTRIBUTES
    present = set(dir(method))
    messages = []
    for name, value in _own_attributes(method).items():
        if name.startswith("_") or name in contract:
            continue
        candidates = [known for known, types in contract.items() if known not in present and isinstance(value, types)]
        nearest = difflib.get_close_matches(name, candidates, n=1, cutoff=MISSPELLING_LIKENESS)
        if nearest:
            messages.append(f"the suite does not use its attribute {name!r}. Did you mean {nearest[0]!r}?")
    return tuple(messages)


def _own_attributes(method: object) -> dict[str, object]:
    """The attributes of an object and of its classes, except torch's. No property is run."""
    attributes: dict[str, object] = {}
    for ancestor in reversed(inspect.getmro(type(method))):
        if not str(ancestor.__module__).startswith("torch."):
            attributes.update(vars(ancestor))
    attributes.update(getattr(method, "__dict__", {}))
    return attributes
