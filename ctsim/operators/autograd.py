"""Gradients of a linear operator."""

from typing import TYPE_CHECKING, Any

import torch

if TYPE_CHECKING:
    from ctsim.operators.linear import LinearOperator


class Differentiable(torch.autograd.Function):
    """The gradient is the transpose, which is itself differentiable. Nothing need be saved."""

    @staticmethod
    def forward(ctx: Any, values: torch.Tensor, operator: "LinearOperator") -> torch.Tensor:
        ctx.operator = operator
        result = operator.apply(values)
        if not torch.is_tensor(result):
            result = torch.from_numpy(result)
        # The work is in float32. Half precision would lose the noise in a line integral, so it is not returned.
        return result.to(values.device, torch.float64 if values.dtype == torch.float64 else torch.float32)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        return ctx.operator.T(gradient), None
