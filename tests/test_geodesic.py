import subprocess
import sys

import numpy as np
import pytest
import scipy.linalg
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.dense_metric import dense_distance, dense_kernel
from eagle_d2.geodesic import Euclidean, GeodesicFlow, StreamingPCA, principal_basis


def vectors(*shape):
    return torch.randn(shape, dtype=torch.float64)


def basis(*shape):
    return torch.linalg.qr(vectors(*shape)).Q


def test_equals_the_dense_formula():
    source, target, x, y = basis(40, 7), basis(40, 7), vectors(5, 40), vectors(3, 40)
    kernel = dense_kernel(source, target)
    root = torch.from_numpy(scipy.linalg.sqrtm(kernel.numpy() + 1e-14 * np.eye(40)).real)
    expected = 1 - x @ kernel @ y.T / (x @ root).norm(dim=1)[:, None] / (y @ root).norm(dim=1)
    assert_close(GeodesicFlow(source, target).distance(x, y), expected, atol=1e-11, rtol=0)
    assert_close(dense_kernel(source, target, shortcut=True), kernel)
    assert_close(dense_distance(kernel, x, y), expected)


@pytest.mark.parametrize("largest_angle", [0, 1e-7, 4.9e-3, 5.1e-3, 0.3, 1.57])
def test_equals_the_integral_along_the_geodesic(largest_angle):
    # A geodesic of the Grassmannian is the orbit of a rotation with a horizontal generator.
    source, tangent = basis(20, 4), vectors(20, 4)
    tangent -= source @ (source.T @ tangent)
    tangent *= largest_angle / torch.linalg.matrix_norm(tangent, 2)
    generator = tangent @ source.T - source @ tangent.T
    nodes, weights = np.polynomial.legendre.leggauss(24)
    path = [torch.matrix_exp(generator * (node + 1) / 2) @ source for node in nodes]
    kernel = sum(weight / 2 * point @ point.T for weight, point in zip(weights, path, strict=True))

    flow = GeodesicFlow(source, torch.matrix_exp(generator) @ source @ basis(4, 4))
    embedded = flow.embed(torch.eye(20, dtype=torch.float64))
    assert_close(embedded @ embedded.T, kernel, atol=1e-9, rtol=0)


@pytest.mark.parametrize("make", [lambda: GeodesicFlow(basis(2, 9, 3), basis(9, 2)), Euclidean])
def test_gradcheck(make):
    inputs = (vectors(2, 3, 9).requires_grad_(), vectors(4, 9).requires_grad_())
    assert torch.autograd.gradcheck(make().distance, inputs)


def test_leading_dimensions_broadcast():
    sources, targets, x, y = (
        basis(2, 1, 12, 3),
        basis(3, 12, 4),
        vectors(2, 3, 5, 12),
        vectors(6, 12),
    )
    together = GeodesicFlow(sources, targets).distance(x, y)
    assert together.shape == (2, 3, 5, 6)
    for i, j in np.ndindex(2, 3):
        assert_close(together[i, j], GeodesicFlow(sources[i, 0], targets[j]).distance(x[i, j], y))


def test_unequal_ranks_use_the_closest_directions():
    source, target, x, y = basis(30, 8), basis(30, 3), vectors(4, 30), vectors(4, 30)
    closest = torch.linalg.qr(source @ (source.T @ target)).Q
    expected = dense_distance(dense_kernel(closest, target), x, y)
    assert_close(GeodesicFlow(source, target).distance(x, y), expected)


def test_orthogonal_subspaces_give_a_quarter_turn():
    axes = torch.eye(6, dtype=torch.float64)
    flow = GeodesicFlow(axes[:, :2], axes[:, 2:4])
    embedded = flow.embed(axes)
    kernel = embedded @ embedded.T
    assert_close(kernel.diagonal(), torch.tensor([0.5] * 4 + [0.0] * 2).double())
    assert_close(torch.linalg.svdvals(kernel[:2, 2:4]), torch.full((2,), 1 / np.pi).double())


@given(
    seed=st.integers(0, 10_000),
    ranks=st.tuples(st.integers(0, 6), st.integers(0, 6)),
    relation=st.sampled_from(["equal", "orthogonal", "random"]),
    scale=st.sampled_from([1e-6, 1.0, 1e6]),
    dtype=st.sampled_from([torch.float32, torch.float64]),
)
def test_invariants(seed, ranks, relation, scale, dtype):
    torch.manual_seed(seed)
    frame = basis(12, 12).to(dtype)
    other = {"equal": frame, "orthogonal": frame.flip(1), "random": basis(12, 12).to(dtype)}
    source, target = frame[:, : ranks[0]], other[relation][:, : ranks[1]]
    x = vectors(4, 12).to(dtype)
    x[0] = 0
    x.requires_grad_()
    flow = GeodesicFlow(source, target)
    distances = flow.distance(x, x * scale)
    (gradient,) = torch.autograd.grad(distances.sum(), x)
    assert gradient.isfinite().all() and (gradient[0] == 0).all()
    assert ((distances >= 0) & (distances <= 2)).all() and (distances[0] == 1).all()
    assert_close(distances, distances.T, atol=1e-4, rtol=0)
    if min(ranks):
        assert distances.diagonal()[1:].max() < 1e-5
    if relation == "random":
        assert_close(GeodesicFlow(target, source).distance(x, x), distances, atol=1e-4, rtol=0)


def test_no_tensor_is_larger_than_a_basis():
    sizes = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            sizes.append(result.numel() if isinstance(result, torch.Tensor) else 0)
            return result

    source, target, x = basis(5000, 8), basis(5000, 8), vectors(3, 5000).requires_grad_()
    with Watch():
        GeodesicFlow(source, target).distance(x, x).sum().backward()
    assert 3 * 5000 <= max(sizes) <= source.numel()


def test_precision_on_each_device(device):
    source, target, x, y = basis(4096, 256), basis(4096, 256), vectors(8, 4096), vectors(8, 4096)
    expected = GeodesicFlow(source, target).distance(x, y).float()
    source, target, x, y = (part.to(device, torch.float32) for part in (source, target, x, y))
    with torch.autocast(device.type, torch.bfloat16):
        assert_close(GeodesicFlow(source, target).distance(x, y).cpu(), expected, atol=1e-5, rtol=0)
    rounded = GeodesicFlow(source.bfloat16(), target.bfloat16()).distance(x, y)
    assert_close(rounded.cpu(), expected, atol=1e-3, rtol=0)


def test_distance_compiles_to_one_graph(device):
    """A graph without breaks reads nothing back to the host."""
    flow = GeodesicFlow(basis(50, 4).to(device), basis(50, 6).to(device))
    x, y = vectors(3, 50).to(device).requires_grad_(), vectors(2, 50).to(device)
    compiled = torch.compile(flow.distance, fullgraph=True, backend="aot_eager")
    results = [distance(x, y) for distance in (compiled, flow.distance)]
    assert_close(*results)
    assert_close(*(torch.autograd.grad(result.sum(), x) for result in results))


def test_wrong_shapes_are_named():
    with pytest.raises(ValueError, match=r"\(5, 2\) and \(6, 2\)"):
        GeodesicFlow(basis(5, 2), basis(6, 2))
    with pytest.raises(ValueError, match="length 4"):
        GeodesicFlow(basis(5, 2), basis(5, 2)).distance(vectors(1, 4), vectors(1, 4))


def test_euclidean_is_the_distance_between_unit_vectors():
    x = torch.tensor([[3.0, 0], [0, 0]], requires_grad=True)
    distances = Euclidean().distance(x, torch.tensor([[5.0, 0], [0, 2], [-1, 0]]))
    assert_close(distances, torch.tensor([[0, 2**0.5, 2], [1, 1, 1]]))
    assert torch.autograd.grad(distances.sum(), x)[0].isfinite().all()


def streamed_basis(samples, rank, chunk):
    pca = StreamingPCA(rank)
    for part in samples.split(chunk):
        pca.update(part)
    return pca.basis()


def svd_basis(samples, rank):
    return np.linalg.svd((samples - samples.mean(0)).numpy(), full_matrices=False)[2][:rank].T


@given(seed=st.integers(0, 1000), count=st.integers(6, 150), chunk=st.integers(1, 60))
def test_pca_is_exact_within_its_capacity(seed, count, chunk):
    torch.manual_seed(seed)
    drift = torch.linspace(0, 5, count)[:, None] * vectors(30)
    samples = vectors(count, 30) + drift + 100
    found = streamed_basis(samples, 4, chunk)
    assert_close(found.T @ found, torch.eye(4).double())
    assert scipy.linalg.subspace_angles(found.numpy(), svd_basis(samples, 4)).max() < 1e-7


def test_pca_of_a_long_stream_is_close_to_the_svd():
    samples = (vectors(2000, 300) / torch.arange(1, 301)) @ basis(300, 300) + 3
    found = streamed_basis(samples.float(), 10, 16).double().numpy()
    assert scipy.linalg.subspace_angles(found, svd_basis(samples, 10)).max() < 0.02


def test_many_samples_at_once_make_no_large_gram_matrix(monkeypatch):
    sizes, eigh = [], torch.linalg.eigh
    monkeypatch.setattr(torch.linalg, "eigh", lambda gram: sizes.append(len(gram)) or eigh(gram))
    samples = vectors(2500, 20) * torch.arange(20)
    found = principal_basis(samples, 3).numpy()
    assert scipy.linalg.subspace_angles(found, svd_basis(samples, 3)).max() < 1e-7
    assert max(sizes) < 1100


def test_pca_reports_the_true_rank_and_leaves_its_input_alone():
    samples = torch.rand(16, 20_000)
    before = samples.clone()
    assert principal_basis(samples, 256).shape == (20_000, 15)
    assert principal_basis(samples[:3].repeat(5, 1), 256).shape[1] == 2
    assert principal_basis(samples[:1].repeat(7, 1), 256).shape[1] == 0
    assert principal_basis(0.2 + 1e-4 * samples, 256).shape[1] == 15
    assert torch.equal(samples, before)


def test_the_package_needs_only_torch():
    code = "import sys, eagle_d2.geodesic; assert not {'detectron2', 'timm'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
