"""A small learned primal-dual network, which the suite trains like any other module.

Adler and Öktem, "Learned primal-dual reconstruction", IEEE Transactions on Medical Imaging 37, 2018. This one is far
smaller than theirs, and starts from FDK's image, so that a short training gets somewhere.
"""

import torch
from torch import nn

HU_PER_UNIT = 200  # modules take and give HU/200
STATE = 3  # channels that each side carries from one round to the next


def update(inputs, width):
    """Starts as no change."""
    last = nn.Conv2d(width, STATE, 3, padding=1)
    nn.init.zeros_(last.weight)
    nn.init.zeros_(last.bias)
    return nn.Sequential(nn.Conv2d(inputs, width, 5, padding=2), nn.PReLU(width, 0.5), last)


class PrimalDual(nn.Module):
    """Rounds of: project the image, update a sinogram from the misfit, send that back, and update the image."""

    needs = ("sinogram",)

    def __init__(self, rounds=2, width=16):
        super().__init__()
        self.duals = nn.ModuleList(update(STATE + 2, width // 2) for _ in range(rounds))
        self.primals = nn.ModuleList(update(STATE + 2, width) for _ in range(rounds))

    def forward(self, x, scan):
        """`x` is (slices, 1, y, x): FDK's images of one rotation, as they are scored. `scan` is that rotation."""
        A = scan.operator()  # of the whole object, of which `x` is a crop
        water = scan.scanner.water_per_mm
        per_unit = water * HU_PER_UNIT / 1000  # 1/mm for one unit of the image
        measured = x.new_tensor(scan.sinogram)
        trust = x.new_tensor(scan.counts).sqrt()  # one over each ray's noise
        scale = 1 / (scan.geometry.views**0.5 * scan.spacing_mm[-1])  # keeps backprojected noise near one

        start = (x.new_tensor(scan.whole()) - water) / per_unit
        primal = start[:, None].repeat(1, STATE, 1, 1)
        dual = measured.new_zeros(len(measured), STATE, *measured.shape[1:])
        for dual_update, primal_update in zip(self.duals, self.primals, strict=True):
            misfit = torch.tanh((A(primal[:, 1] * per_unit + water) - measured) * trust / 4)
            dual = dual + dual_update(torch.cat([dual, misfit[:, None], 10 / trust[:, None].clamp(min=1)], dim=1))
            correction = A.T(dual[:, 0] + misfit) * scale
            detail = primal[:, :1] - nn.functional.avg_pool2d(primal[:, :1], 5, 1, 2, count_include_pad=False)
            inputs = [torch.tanh(primal), torch.tanh(correction[:, None]), 4 * torch.tanh(detail)]
            primal = primal + primal_update(torch.cat(inputs, dim=1))
        return x + (primal[:, 0] - start)[scan.region][:, None]

    def optimisers(self):
        """One step takes a whole rotation, so there are few, and each must be long."""
        return [torch.optim.Adam(self.parameters(), lr=0.01, betas=(0.7, 0.99))]
