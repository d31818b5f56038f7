"""CTformer.

Wang and others, "CTformer: convolution-free Token2Token dilated vision transformer for low-dose CT denoising",
Physics in Medicine and Biology 68(6), 2023.
"""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from ctsim.support.errors import InputError
from denoisers.interface import HU_PER_UNIT
from denoisers.methods.networks.layers import Network

HEAD_SIZE = 8  # channels of one attention head
TILE = 64
TILE_STRIDE = TILE // 2
TILE_MARGIN = TILE // 4
TILES_AT_ONCE = 16
# A tile is cut into 7×7 patches, and twice more into 3×3 groups of tokens. These are the sides of the three grids.
FIRST_SIDE = 29
SECOND_SIDE = 25
THIRD_SIDE = 23
PATCH = 7
GROUP = 3
SHIFT = 2  # the cyclic shift of a grid of tokens


def _perceptron(size: int, hidden: int, dropout: float) -> nn.Sequential:
    return nn.Sequential(
        nn.LayerNorm(size), nn.Linear(size, hidden), nn.GELU(), nn.Linear(hidden, size), nn.Dropout(dropout)
    )


class Performer(nn.Module):
    """Single-head attention of linear cost, through fixed random features."""

    features: Tensor

    def __init__(self, inputs: int, size: int, dropout: float) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(inputs)
        self.kqv = nn.Linear(inputs, 3 * size)
        self.project = nn.Sequential(nn.Linear(size, size), nn.Dropout(dropout))
        self.perceptron = _perceptron(size, size, dropout)
        count = size // 2
        self.register_buffer("features", nn.init.orthogonal_(torch.empty(count, size)) * count**0.5)

    def _random_features(self, vectors: Tensor) -> Tensor:
        exponents = vectors @ self.features.T - vectors.square().sum(-1, keepdim=True) / 2
        # The floor spares the processor denormal numbers, far below what the 1e-8 in `forward` lets matter.
        return exponents.clamp(-30, 30).exp() / len(self.features) ** 0.5

    def forward(self, tokens: Tensor) -> Tensor:
        keys, queries, values = self.kqv(self.norm(tokens)).chunk(3, -1)
        keys = self._random_features(keys)
        queries = self._random_features(queries)
        weighted_sums = queries @ (keys.mT @ values)
        total_weights = queries @ keys.sum(1)[..., None] + 1e-8
        tokens = values + self.project(weighted_sums / total_weights)
        return tokens + self.perceptron(tokens)


class Block(nn.Module):
    """A pre-norm transformer block."""

    def __init__(self, size: int, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        self.heads = max(1, size // HEAD_SIZE)
        self.norm = nn.LayerNorm(size)
        self.qkv = nn.Linear(size, 3 * size, bias=False)
        self.project = nn.Sequential(nn.Linear(size, size), nn.Dropout(dropout))
        self.perceptron = _perceptron(size, 2 * size, dropout)
        self.perceptron.insert(3, nn.Dropout(dropout))

    def forward(self, tokens: Tensor) -> Tensor:
        by_head = self.qkv(self.norm(tokens)).unflatten(-1, (3, self.heads, -1))
        queries, keys, values = by_head.permute(2, 0, 3, 1, 4)
        dropout = self.dropout if self.training else 0.0
        mixed = functional.scaled_dot_product_attention(queries, keys, values, dropout_p=dropout)
        tokens = tokens + self.project(mixed.transpose(1, 2).flatten(2))
        return tokens + self.perceptron(tokens)


def _group_tokens(tokens: Tensor, side: int, dilation: int) -> Tensor:
    """Lay tokens out on their grid, shift it, and make one token of each 3×3 group."""
    grid = tokens.mT.unflatten(2, (side, side)).roll((SHIFT, SHIFT), (2, 3))
    return functional.unfold(grid, GROUP, dilation).mT


def _ungroup_tokens(tokens: Tensor, side: int, dilation: int) -> Tensor:
    """The transpose of :func:`_group_tokens`."""
    grid = functional.fold(tokens.mT, side, GROUP, dilation)
    return grid.roll((-SHIFT, -SHIFT), (2, 3)).flatten(2).mT


def _sinusoidal_positions(count: int, size: int) -> Tensor:
    angles = torch.arange(count)[:, None] / 10000 ** (torch.arange(0, size, 2) / size)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)


def _blending_ramp(device: torch.device) -> Tensor:
    """Weights along a tile: flat over its middle, and crossing over to its neighbours' away from its borders."""
    from_centre = (torch.arange(TILE, device=device) - (TILE - 1) / 2).abs()
    from_border = TILE_STRIDE - from_centre
    return ((from_border - 6) / 20).clamp(0, 1)


def _sum_tiles(tiles: Tensor, padded: Tensor) -> Tensor:
    """Add up overlapping tiles into images of the shape of ``padded``, which they were cut from."""
    columns = tiles.reshape(len(padded), -1, TILE * TILE).mT
    return functional.fold(columns, padded.shape[-2:], TILE, stride=TILE_STRIDE)


class CTformer(Network):
    """Works on 64×64 tiles. Larger images are tiled at half that stride and blended, which leaves no seams."""

    full_width = 64
    min_side = TILE
    released_buffers: ClassVar = {"token_scale": 1.0}
    positions: Tensor
    token_scale: Tensor

    def __init__(self, width: int | None = None, paper: bool = False) -> None:
        super().__init__(width, paper)
        width = self.width
        if width % HEAD_SIZE:
            raise InputError(f"CTformer's width must be a multiple of {HEAD_SIZE}, not {width}")
        dropout = 0.1 if paper else 0.0
        grouped = GROUP**2 * width
        self.first = Performer(PATCH**2, width, dropout)
        self.second = Performer(grouped, width, dropout)
        self.embed = nn.Linear(grouped, width)
        self.middle = nn.Sequential(
            nn.Dropout(dropout), Block(width, dropout), nn.LayerNorm(width), nn.Linear(width, grouped)
        )
        self.third = Performer(width, grouped, dropout)
        self.fourth = Performer(width, PATCH**2, dropout)
        self.register_buffer("positions", _sinusoidal_positions(THIRD_SIDE**2, width), persistent=False)
        # The first layer norm erases each patch's contrast, and with it the noise level, unless that is small beside
        # its epsilon. So it gets the published scale, on which the epsilon is 13 HU.
        low, high = self.paper_range_hu
        self.register_buffer("token_scale", torch.tensor(1.0 if paper else HU_PER_UNIT / (high - low)))
        if paper:
            self._initialise_as_published()
        # The last layer feeds a layer norm, so it cannot start at zero; its output is scaled down instead.
        self.gain = 1.0 if paper else 0.03

    def _initialise_as_published(self) -> None:
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.normal_(layer.weight, std=0.02)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)

    def _denoise_tiles(self, tiles: Tensor) -> Tensor:
        first = self.first(functional.unfold(tiles * self.token_scale, PATCH, stride=2).mT)
        second = self.second(_group_tokens(first, FIRST_SIDE, dilation=2))
        tokens = self.embed(_group_tokens(second, SECOND_SIDE, dilation=1)) + self.positions
        tokens = _ungroup_tokens(self.middle(tokens), SECOND_SIDE, dilation=1) + second
        tokens = _ungroup_tokens(self.third(tokens), FIRST_SIDE, dilation=2) + first
        noise = functional.fold(self.fourth(tokens).mT, TILE, PATCH, stride=2)
        return tiles - self.gain * noise

    def body(self, x: Tensor) -> Tensor:
        if self.training and x.shape[-2:] == (TILE, TILE):
            return self._denoise_tiles(x)
        rows, columns = x.shape[-2:]
        right = TILE_MARGIN + -columns % TILE_STRIDE
        bottom = TILE_MARGIN + -rows % TILE_STRIDE
        x = functional.pad(x, (TILE_MARGIN, right, TILE_MARGIN, bottom), "reflect")
        tiles = functional.unfold(x, TILE, stride=TILE_STRIDE).mT.reshape(-1, 1, TILE, TILE)
        ramp = _blending_ramp(x.device)
        weights = torch.outer(ramp, ramp)
        weighted = torch.cat([self._denoise_tiles(batch) * weights for batch in tiles.split(TILES_AT_ONCE)])
        image = (..., slice(TILE_MARGIN, TILE_MARGIN + rows), slice(TILE_MARGIN, TILE_MARGIN + columns))
        return _sum_tiles(weighted, x)[image] / _sum_tiles(weights.expand_as(weighted), x)[image]
