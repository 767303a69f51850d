"""The weighted bilinear sampling at the heart of deformable attention.

Shapes: T counts the tokens of all levels, M heads, and K the points of one head and level.
  values     (B, T, M, channels)     the levels' maps, flattened one after the other
  x, y       (B, T, M, levels x K)   in pixels of the point's level; pixel centres are integers
  weights    (B, T, M, levels x K)
  result     (B, T, M, channels)     float32; a map is zero outside its edges
"""

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

Shapes = Sequence[tuple[int, int]]

warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta", module=__name__)


def sample_levels(values: Tensor, shapes: Shapes, x: Tensor, y: Tensor, weights: Tensor) -> Tensor:
    sample = sample_by_lookup if values.is_cpu else sample_by_grid
    return sample(values, shapes, x, y, weights)


def sample_by_grid(values: Tensor, shapes: Shapes, x: Tensor, y: Tensor, weights: Tensor) -> Tensor:
    """One `grid_sample` a level. It keeps every sample in memory, and is slow on a CPU."""
    maps = values.to(x.dtype).permute(0, 2, 3, 1).flatten(0, 1)  # (B x M, channels, T)
    maps_by_level = maps.split([height * width for height, width in shapes], -1)
    xs, ys, shares = (
        part.transpose(1, 2).flatten(0, 1).chunk(len(shapes), -1) for part in (x, y, weights)
    )
    total = maps.new_zeros(())
    for level, (height, width) in enumerate(shapes):
        grid = torch.stack([(2 * xs[level] + 1) / width, (2 * ys[level] + 1) / height], -1) - 1
        level_map = maps_by_level[level].unflatten(-1, (height, width))
        samples = F.grid_sample(level_map, grid, align_corners=False)
        total = total + (samples * shares[level][:, None]).sum(-1)
    return total.unflatten(0, (len(values), -1)).permute(0, 3, 1, 2)


def sample_by_lookup(
    values: Tensor, shapes: Shapes, x: Tensor, y: Tensor, weights: Tensor
) -> Tensor:
    """Gathers and sums in one pass with `embedding_bag`, and never stores the samples."""
    return _Lookup.apply(values, shapes, x, y, weights)


class _Atlas:
    """All levels of one image in a table of rows (cell, head), with a border of zeros.

    Levels lie one below the other and share a width. So a point's four corners are always the same
    number of rows apart, and a point clamped to the border needs no test for being outside.
    """

    BORDER = 2

    def __init__(self, shapes: Shapes, heads: int, points: int) -> None:
        self.shapes, self.heads = shapes, heads
        # The right border of one line is the left border of the next.
        self.width = max(width for _, width in shapes) + self.BORDER
        self.tops = [self.BORDER]
        for height, _ in shapes:
            self.tops.append(self.tops[-1] + height + self.BORDER)
        self.height = self.tops.pop() + 1
        self.corner_rows = [cells * heads for cells in (0, 1, self.width, self.width + 1)]

        def per_point(level_values: Sequence[int]) -> Tensor:
            return torch.tensor(level_values).repeat_interleave(points // len(shapes)).repeat(heads)

        self._heights, self._widths = (
            per_point(side).float() for side in zip(*shapes, strict=True)
        )
        origins = per_point(self.tops) * self.width + self.BORDER
        self._origins = (origins * heads + torch.arange(heads).repeat_interleave(points)).int()

    def _regions(self, table: Tensor) -> list[Tensor]:
        cells = table.view(self.height, self.width, self.heads, -1)
        return [
            cells[top : top + height, self.BORDER : self.BORDER + width]
            for top, (height, width) in zip(self.tops, self.shapes, strict=True)
        ]

    def pack(self, values: Tensor, dtype: torch.dtype) -> Tensor:
        table = torch.zeros(self.height * self.width * self.heads, values.shape[-1], dtype=dtype)
        levels = values.split([height * width for height, width in self.shapes])
        for region, level in zip(self._regions(table), levels, strict=True):
            region.copy_(level.view_as(region))
        return table

    def unpack(self, table: Tensor) -> Tensor:
        return torch.cat([region.flatten(0, 1) for region in self._regions(table)])

    def locate(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Flat: the row of each point's top left corner, and its fractions right and down."""
        # A NaN must not become an index; it still reaches the result through the fractions.
        x = x.flatten(1).clamp_min(-self.BORDER).clamp_max_(self._widths.to(x.dtype))
        y = y.flatten(1).clamp_min(-self.BORDER).clamp_max_(self._heights.to(y.dtype))
        left, top = x.floor(), y.floor()
        cells = left.add(top, alpha=self.width).nan_to_num_(0).int()
        rows = torch.add(self._origins, cells, alpha=self.heads)
        return rows.flatten(), x.sub_(left).flatten(), y.sub_(top).flatten()


def _corner_weights(right: Tensor, down: Tensor, weights: Tensor) -> list[Tensor]:
    lower = weights * down
    upper = weights - lower
    upper_right, lower_right = upper * right, lower * right
    return [upper.sub_(upper_right), upper_right, lower.sub_(lower_right), lower_right]


def _weighted_sums(table: Tensor, rows: Tensor, starts: Tensor, weights: Tensor) -> Tensor:
    return F.embedding_bag(
        rows, table, starts, mode="sum", per_sample_weights=weights, include_last_offset=True
    )


class _Lookup(torch.autograd.Function):
    """Works image by image, which keeps the temporaries within the processor's cache."""

    @staticmethod
    def forward(
        ctx: Any, values: Tensor, shapes: Shapes, x: Tensor, y: Tensor, weights: Tensor
    ) -> Tensor:
        ctx.atlas = atlas = _Atlas(shapes, *x.shape[2:])
        ctx.save_for_backward(values, x, y, weights)
        starts = torch.arange(0, x[0].numel() + 1, x.shape[-1], dtype=torch.int32)
        result = x.new_zeros(*x.shape[:3], values.shape[-1])
        for image in range(len(values)):
            table = atlas.pack(values[image].detach(), x.dtype)
            rows, right, down = atlas.locate(x[image], y[image])
            corners = _corner_weights(right, down, weights[image].detach().flatten())
            for shift, corner in zip(atlas.corner_rows, corners, strict=True):
                result[image].flatten(0, 1).add_(
                    _weighted_sums(table[shift:], rows, starts, corner)
                )
        return result

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        atlas = ctx.atlas
        values, x, y, weights = (tensor.detach() for tensor in ctx.saved_tensors)
        d_values, d_x, d_y, d_weights = (
            tensor.new_empty(tensor.shape) for tensor in (values, x, y, weights)
        )
        points = x.shape[-1]
        starts = torch.arange(0, x[0].numel() + 1, points, dtype=torch.int32)
        for image in range(len(values)):
            table = atlas.pack(values[image], x.dtype)
            rows, right, down = atlas.locate(x[image], y[image])
            shares, d_sums = weights[image].flatten(), gradient[image].flatten(0, 1).contiguous()

            # How much each corner's value agrees with the gradient of the sum that it went into.
            reachable = len(table) - atlas.corner_rows[-1]
            pattern = torch.sparse_csr_tensor(
                starts, rows, shares, (len(d_sums), reachable), check_invariants=False
            )
            top_left, top_right, bottom_left, bottom_right = (
                torch.sparse.sampled_addmm(
                    pattern, d_sums, table[shift : shift + reachable].T, beta=0
                ).values()
                for shift in atlas.corner_rows
            )
            top, bottom = top_left.lerp(top_right, right), bottom_left.lerp(bottom_right, right)
            torch.lerp(top, bottom, down, out=d_weights[image].view(-1))
            torch.mul(bottom.sub_(top), shares, out=d_y[image].view(-1))
            slope = top_right.sub_(top_left).lerp_(bottom_right.sub_(bottom_left), down)
            torch.mul(slope, shares, out=d_x[image].view(-1))

            # Sorted by row, the scatter into the table is again a gather and sum.
            order = rows.argsort(stable=True)
            row_starts = F.pad(rows.bincount(minlength=reachable).cumsum(0), (1, 0)).int()
            sums = order.int().div_(points, rounding_mode="trunc")
            corners = _corner_weights(
                *(part.index_select(0, order) for part in (right, down, shares))
            )
            d_table = torch.zeros_like(table)
            for shift, corner in zip(atlas.corner_rows, corners, strict=True):
                d_table[shift : shift + reachable] += _weighted_sums(
                    d_sums, sums, row_starts, corner
                )
            d_values[image] = atlas.unpack(d_table)
        return d_values, None, d_x, d_y, d_weights
