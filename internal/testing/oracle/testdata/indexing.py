"""Records scatters that reduce, the softmax of segments, searches and grid sampling."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from cases import Cases
from torch import Tensor
from torch._decomp.decompositions import grid_sampler_2d

torch.manual_seed(0)
cases = Cases()
nan, inf = math.nan, math.inf


def scatter_reduce(x: Tensor, index: Tensor, src: Tensor, dim: int, reduce: str, include_self: bool) -> Tensor:
    """Takes a vector of indices to be expanded along the other axis."""
    if index.dim() < src.dim():
        index = index.unsqueeze(1 - dim).expand_as(src)
    return x.scatter_reduce(dim, index, src, reduce, include_self=include_self)


def index_reduce(x: Tensor, index: Tensor, src: Tensor, dim: int, reduce: str, include_self: bool) -> Tensor:
    return x.index_reduce(dim, index, src, reduce, include_self=include_self)


def reduction(
    name: str, x: Tensor, index: Tensor, src: Tensor, dim: int, reduce: str, include_self: bool, order: int = 2
) -> None:
    """Records the result and its square, whose second derivatives are not 0."""
    f = scatter_reduce if name.startswith("scatter") else index_reduce

    def both(*args: Tensor, **_: object) -> list[Tensor]:
        y = f(args[0], args[1], args[2], dim, reduce, include_self)
        return [y, y * y]

    attrs = {"dim": dim, "reduce": reduce, "include_self": include_self}
    cases.add(f"{name}_{reduce}_{include_self}", both, {"input": x, "index": index, "src": src}, attrs, order=order)


rows = torch.tensor([3, 0, 3, 3, 1, 0, 3])  # places 2 and 4 get nothing
for own in (True, False):
    for how in ("sum", "mean", "amax", "amin"):
        reduction("scatter_reduce/lines", torch.randn(5, 3), torch.randint(4, (7, 3)), torch.randn(7, 3), 0, how, own)
    for how in ("mean", "amax", "amin"):
        reduction("index_reduce/middle", torch.randn(2, 5, 3), rows, torch.randn(2, 7, 3), 1, how, own)
# PyTorch lets an excluded value take a share of a tie, and gradc does not, so none ties here.
tied = torch.tensor([2.0, 1, 2, -1, 0, 1, 2])
reduction("index_reduce/ties", torch.tensor([1.0, 0, 5, 2, 7]), rows, tied, 0, "amax", True)
reduction("scatter_reduce/ties", torch.full((5,), 0.5), rows, -tied, 0, "amin", False)
odd = torch.tensor([nan, -inf, 1, 2, inf, -inf, 3])
reduction("index_reduce/nonfinite", torch.tensor([nan, nan, nan, 9, 1]), rows, odd, 0, "amax", False, order=0)
reduction("scatter_reduce/nonfinite", torch.tensor([0, nan, 1, -inf, 1]), rows, odd, 0, "amin", True, order=0)
reduction("scatter_reduce/expanded", torch.randn(5, 3), rows, torch.randn(7, 3), 0, "amax", False)
reduction("scatter_reduce/corner", torch.randn(3, 4), torch.randint(4, (2, 5)), torch.randn(3, 6), -1, "amax", True, order=0)
reduction("index_reduce/nothing", torch.randn(2, 3), rows[:0], torch.randn(0, 3), 0, "amax", False)
for how in ("mean", "amin"):
    reduction("scatter_reduce/integers", torch.randint(-9, 9, (5,)), rows, torch.randint(-9, 5, (7,)), 0, how, False, order=0)


def segment_softmax(x: Tensor, index: Tensor, dim: int, count: int) -> Tensor:
    y = torch.zeros_like(x)
    for segment in range(count):
        members = (index == segment).nonzero().flatten()
        y = y.index_copy(dim, members, x.index_select(dim, members).softmax(dim))
    return y


cases.add("segment_softmax/heads", segment_softmax, {"input": torch.randn(7, 3), "index": rows}, {"dim": 0, "count": 5})
far = torch.randn(2, 7) + torch.tensor([1000.0, -1000, 1000, -inf, 0, -1000, 999])
cases.add("segment_softmax/far_apart", segment_softmax, {"input": far, "index": rows}, {"dim": -1, "count": 4})

edges = torch.tensor([-inf, -1, 0, 0, 0, 2.5, inf])
for side in ("left", "right"):
    queries = torch.tensor([[-inf, -2, -1, -0.0], [1, 2.5, inf, nan]])
    cases.add(f"searchsorted/{side}", torch.searchsorted, {"input": edges, "values": queries}, {"side": side}, order=0)
    batches = {"input": torch.randint(9, (2, 3, 6)).sort().values, "values": torch.randint(-1, 10, (2, 3, 4))}
    cases.add(f"searchsorted/batches_{side}", torch.searchsorted, batches, {"side": side}, order=0)
cases.add("searchsorted/empty", torch.searchsorted, {"input": edges[:0], "values": edges}, {"side": "left"}, order=0)


def grid_sample(x: Tensor, grid: Tensor, mode: str, padding_mode: str, align_corners: bool) -> Tensor:
    """Returns F.grid_sample from PyTorch's own decomposition, since its kernel has no second derivative."""
    kernel = F.grid_sample(x, grid, mode, padding_mode, align_corners)
    modes, paddings = ("bilinear", "nearest", "bicubic"), ("zeros", "border", "reflection")
    y = grid_sampler_2d(x, grid, modes.index(mode), paddings.index(padding_mode), align_corners)
    torch.testing.assert_close(y, kernel)
    got, want = (torch.autograd.grad(z.square().sum(), (x, grid), retain_graph=True, materialize_grads=True) for z in (y, kernel))
    torch.testing.assert_close(got, want)
    return y


def sampling(mode: str, padding: str, aligned: bool) -> dict[str, Any]:
    return {"mode": mode, "padding_mode": padding, "align_corners": aligned}


for i, mode in enumerate(("bilinear", "nearest", "bicubic")):
    for j, padding in enumerate(("zeros", "border", "reflection")):
        inputs = {"input": torch.randn(2, 2, 4, 5), "grid": torch.randn(2, 2, 3, 2)}
        attrs = sampling(mode, padding, (i + j) % 2 == 1)
        cases.add(f"grid_sample/{mode}_{padding}", grid_sample, inputs, attrs, f32=(1e-4, 2e-4))
inputs = {"input": torch.randn(1, 2, 3, 2, 4), "grid": torch.randn(1, 2, 1, 3, 3)}
cases.add("grid_sample/volume", F.grid_sample, inputs, sampling("bilinear", "reflection", False), order=1)
inputs = {"input": torch.randn(1, 1, 3, 5), "grid": torch.tensor([[[[-1.0, -1], [1, 1], [0, 0], [0.5, -1]]]])}
cases.add("grid_sample/on_the_border", F.grid_sample, inputs, sampling("bilinear", "border", True), order=1)
inputs = {"input": torch.tensor([[[[nan, 1], [2, inf]]]]), "grid": torch.tensor([[[[-3.0, -3], [3, 3], [0.75, -0.75]]]])}
cases.add("grid_sample/outside_nonfinite", F.grid_sample, inputs, sampling("bilinear", "zeros", False), order=0)

for aligned in (False, True):
    for label, size in (("image", [2, 1, 3, 4]), ("volume", [2, 1, 2, 1, 3])):
        theta = torch.randn(2, len(size) - 2, len(size) - 1)
        cases.add(f"affine_grid/{label}_{aligned}", F.affine_grid, {"theta": theta}, {"size": size, "align_corners": aligned})


def batch_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.batch_norm(x, None, None, weight, bias, training=True)


inputs = {"input": torch.randn(3, 2, 4), "weight": torch.randn(2), "bias": torch.randn(2)}
cases.add("batch_norm/no_running_stats", batch_norm, inputs)
cases.save("indexing")
