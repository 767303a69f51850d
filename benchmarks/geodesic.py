"""The geodesic op against the dense formula and against its floor, and PCA against itself."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from eagle_d2.geodesic import GeodesicFlow, StreamingPCA

from .dense_metric import dense_distance, dense_kernel
from .harness import DEVICE, Job, Row, race

_RANK, _BATCH = 256, 16
_SMALL, _FULL = 3 * 64 * 64, 3 * 512 * 512


def against_dense() -> Iterator[Row]:
    shortcuts = {"dense Eq. 11": False, "dense Eq. 11 without forming R": True}
    dense = {name: partial(_dense, shortcut) for name, shortcut in shortcuts.items()}
    results = race({"ours": _build_and_measure} | dense, 7)
    for name in dense:
        ours, theirs = results["ours"].seconds, results[name].seconds
        yield Row(
            f"Geodesic build and distances, D = {_SMALL:,}",
            f"{1000 * ours:.1f} ms",
            f"{1000 * theirs:.0f} ms ({name})",
            f"{theirs / ours:.0f}x faster",
            "200x",
            theirs >= 200 * ours,
            results,
        )


def against_floor() -> Iterator[Row]:
    dtypes = {"float32": torch.float32, "bfloat16": torch.bfloat16}
    contenders = {name: partial(_forward_and_backward, dtype) for name, dtype in dtypes.items()}
    results = race(contenders | {"floor": _floor}, 9)
    floor, error = results["floor"].seconds, _bfloat16_error()
    for name, limit in (("float32", 1.2), ("bfloat16", 1.0)):
        ratio, rounded = results[name].seconds / floor, name == "bfloat16"
        yield Row(
            f"Geodesic forward and backward, D = {_FULL:,}, {name} bases",
            f"{results[name].seconds:.3f} s",
            f"{floor:.3f} s (float32 products)",
            f"{ratio:.2f}x the time" + (f", error {error:.0e}" if rounded else ""),
            f"{limit}x" + (", 1e-3" if rounded else ""),
            ratio <= limit and (error < 1e-3 or not rounded),
            results,
        )


def pca() -> Iterator[Row]:
    results = race({"few": partial(_pca, 1200), "many": partial(_pca, 12000)}, 3, warm_up=0)
    few, many = results["few"], results["many"]
    time_ratio, memory_ratio = many.seconds / few.seconds, many.megabytes / few.megabytes
    yield Row(
        "PCA of 12,000 vectors, D = 49,152",
        f"{many.seconds:.1f} s, {many.megabytes:.0f} MB",
        f"{few.seconds:.1f} s, {few.megabytes:.0f} MB (1,200 vectors)",
        f"{time_ratio:.1f}x the time, {memory_ratio:.2f}x the memory",
        "linear, flat",
        time_ratio < 12 and memory_ratio < 1.2,
        results,
    )


def _problem(length: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Two overlapping bases, and vectors that lie mostly in them."""

    def orthonormal(rows: Tensor) -> Tensor:
        return torch.linalg.cholesky(rows @ rows.T).inverse() @ rows

    source = orthonormal(torch.randn(_RANK, length, device=DEVICE))
    closeness = torch.linspace(0, 3, _RANK, device=DEVICE)[:, None] * length**0.5
    target = orthonormal(torch.randn_like(source).addcmul_(source, closeness))
    strengths = length**0.5 / torch.arange(1, _RANK + 1, device=DEVICE)  # as in natural images
    x, y = (
        (torch.randn(_BATCH, _RANK, device=DEVICE) * strengths) @ rows
        + 0.3 * torch.randn_like(rows[:_BATCH])
        for rows in (source, target)
    )
    return source.T.contiguous(), target.T.contiguous(), x, y


def _build_and_measure() -> Job:
    source, target, x, y = _problem(_SMALL)
    return lambda: GeodesicFlow(source, target).distance(x, y)


def _dense(shortcut: bool) -> Job:
    source, target, x, y = _problem(_SMALL)
    return lambda: dense_distance(dense_kernel(source, target, shortcut), x, y)


def _forward_and_backward(dtype: torch.dtype) -> Job:
    source, target, x, y = _problem(_FULL)
    flow = GeodesicFlow(source.to(dtype), target.to(dtype))
    vectors = [x.requires_grad_(), y.requires_grad_()]
    return lambda: torch.autograd.grad(flow.distance(x, y).sum(), vectors)


def _floor() -> Job:
    source, target, x, y = _problem(_FULL)
    vectors = torch.cat([x, y])
    return lambda: [(vectors @ basis) @ basis.T for basis in (source, target)]


def _bfloat16_error() -> float:
    source, target, x, y = _problem(_FULL)
    exact = GeodesicFlow(source, target).distance(x, y)
    rounded = GeodesicFlow(source.bfloat16(), target.bfloat16()).distance(x, y)
    return float((exact - rounded).abs().max())


def _pca(count: int) -> Job:
    def stream() -> Tensor:
        analysis = StreamingPCA(_RANK)
        for _ in range(count // _BATCH):
            analysis.update(torch.rand(_BATCH, 3 * 128 * 128, device=DEVICE))
        return analysis.basis()

    return stream
