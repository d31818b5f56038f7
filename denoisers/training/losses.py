"""How a loss averages the errors of a batch's pixels."""

from torch import Tensor

SOFT_TISSUE = (-1.0, 1.4)  # in HU/200: the default scoring window, and a margin
BASE_WEIGHT = 0.1  # of every pixel; those of soft tissue get 1 more
FLOOR = 0.03  # in HU/200: a patch's error under this counts for little


def weighted_mean(errors: Tensor, target: Tensor, power: int) -> Tensor:
    """The log of each patch's mean error, so that every dose counts alike, with soft tissue weighted most.

    Args:
        errors: ``(N, 1, H, W)`` absolute errors in HU/200, raised to ``power``.
        target: The references in HU/200.
        power: 1 or 2.
    """
    low, high = SOFT_TISSUE
    is_soft_tissue = (target > low) & (target < high)
    patch_errors = (errors * (is_soft_tissue + BASE_WEIGHT)).mean((1, 2, 3))
    return (patch_errors / FLOOR**power).log1p().mean()
