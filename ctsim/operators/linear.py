"""Linear maps between volumes and sinograms that take arrays or tensors, one or a batch."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ctsim.geometry import Shape
from ctsim.operators.backends import is_tensor, on_gpu, to_host
from ctsim.scan import check_finite
from ctsim.support.errors import InputError

Step = Callable[[Any], Any]  # from one finite, contiguous float32 array or CUDA tensor to another


@dataclass(frozen=True, eq=False, kw_only=True)
class LinearOperator:
    """A linear map ``A(x)`` with its transpose ``A.T(y)``, as :func:`ctsim.operator` returns it.

    An array gives a float32 array. A tensor gives a tensor on the same device, through which gradients flow. Axes
    before the last three are a batch.

    Attributes:
        input_shape: What it takes, without the batch.
        output_shape: What it gives.
        device: Where the work is done, ``"cpu"`` or ``"cuda"``.
    """

    input_shape: Shape
    output_shape: Shape
    device: str
    forward: Step
    backward: Step
    names: tuple[str, str]  # of its input and its output, for messages
    is_stackable: bool  # the first axis holds separate images, of which a step takes any number

    @property
    def T(self) -> "LinearOperator":
        """The transpose, which is the adjoint."""
        return LinearOperator(
            input_shape=self.output_shape,
            output_shape=self.input_shape,
            device=self.device,
            forward=self.backward,
            backward=self.forward,
            names=(self.names[1], self.names[0]),
            is_stackable=self.is_stackable,
        )

    def __call__(self, values: Any) -> Any:
        """Apply it.

        Raises:
            InputError: If the values have another shape, or are not finite.
        """
        if not is_tensor(values):
            return to_host(self.apply(values))
        from ctsim.operators.autograd import Differentiable  # which imports torch

        return Differentiable.apply(values, self)

    def apply(self, values: Any) -> Any:
        """The same without gradients, and with the result where the work was done."""
        values = self._checked(values)
        if values.ndim == 3:
            return self.forward(values)
        batch = tuple(values.shape[:-3])
        if self.is_stackable:
            return self.forward(values.reshape(-1, *self.input_shape[1:])).reshape(*batch, *self.output_shape)
        results = None
        for number, one in enumerate(values.reshape(-1, *self.input_shape)):
            result = self.forward(one)
            if results is None:
                results = empty_like(result, (math.prod(batch), *self.output_shape))
            results[number] = result
        assert results is not None
        return results.reshape(*batch, *self.output_shape)

    def _checked(self, values: Any) -> Any:
        """Finite, contiguous float32 values, left on the GPU if they are there and it is to be used."""
        shape = tuple(np.shape(values))
        if shape[-3:] != self.input_shape or 0 in shape:
            raise InputError(f"{self.names[0]} is shaped {shape}, but should be {self.input_shape}")
        if is_tensor(values):
            values = values.detach().float().contiguous()
            if on_gpu(values) and self.device == "cuda" and values.isfinite().all():
                return values
        values = np.ascontiguousarray(to_host(values), np.float32)
        check_finite(values, self.names[0])
        return values


def empty_like(values: Any, shape: tuple[int, ...]) -> Any:
    """An array or tensor of the same kind, in another shape."""
    return values.new_empty(shape) if is_tensor(values) else np.empty(shape, values.dtype)
