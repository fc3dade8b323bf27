"""Records linalg.jsonl.gz."""

from collections.abc import Sequence
from typing import Any

import torch
from cases import Cases
from torch import Tensor, linalg

torch.manual_seed(0)
torch.set_default_dtype(torch.float64)
cases = Cases()


def random(*shape: int) -> Tensor:
    return torch.randn(shape)


def regular(*shape: int) -> Tensor:
    """Returns matrices with singular values from 1 to 3."""
    return conditioned(1 / 3, *shape) * 3


def conditioned(least: float, *shape: int) -> Tensor:
    """Returns matrices whose singular values fall evenly, in their logarithms, from 1 to least."""
    u, s, vh = linalg.svd(random(*shape), full_matrices=False)
    return u * least ** torch.linspace(0, 1, s.shape[-1]) @ vh


def gram(a: Tensor) -> Tensor:
    return a @ a.mT


def signs(columns: Tensor) -> Tensor:
    """Returns the sign of each column's largest element. gradc makes that positive, and PyTorch leaves it to LAPACK."""
    return columns.gather(-2, columns.abs().argmax(-2, keepdim=True)).sign() if columns.numel() else columns.new_ones(1, 1)


def eigh(a: Tensor) -> Sequence[Tensor]:
    values, vectors = linalg.eigh(a)
    return values, vectors * signs(vectors)


def svd(a: Tensor) -> Sequence[Tensor]:
    u, s, vh = linalg.svd(a, full_matrices=False)
    return u * signs(u), s, vh * signs(u).mT


def slogdet(a: Tensor) -> Sequence[Tensor]:
    sign, log = linalg.slogdet(a)
    return sign.detach(), log


def leibniz(a: Tensor) -> Tensor:
    """Returns the determinant as a polynomial, whose derivatives are exact where the matrix is singular too."""
    if len(a) == 1:
        return a[0, 0]
    minors = (torch.cat([a[1:, :j], a[1:, j + 1 :]], 1) for j in range(len(a)))
    return torch.stack([(-1) ** j * a[0, j] * leibniz(minor) for j, minor in enumerate(minors)]).sum()


functions: dict[str, Any] = {
    "cholesky": linalg.cholesky,
    "cholesky_solve": lambda b, factor: torch.cholesky_solve(b, factor.tril()),  # or the unread triangle gets a gradient
    "det": linalg.det,
    "eigh": eigh,
    "eigvalsh": linalg.eigvalsh,
    "inv": linalg.inv,
    "lstsq": lambda a, b: linalg.lstsq(a, b, driver="gelsd").solution,
    "matrix_exp": linalg.matrix_exp,
    "pinv": linalg.pinv,
    "qr": linalg.qr,
    "slogdet": slogdet,
    "solve": linalg.solve,
    "solve_triangular": linalg.solve_triangular,
    "svd": svd,
    "svdvals": linalg.svdvals,
}


def add(
    name: str,
    *inputs: Tensor,
    attrs: dict[str, bool] | None = None,
    order: int = 2,
    f32: tuple[float, float] | None = (1e-4, 1e-4),
    f64: tuple[float, float] = (1e-10, 1e-11),
) -> None:
    cases.add(name, functions[name.split("/")[0]], dict(zip("ab", inputs)), attrs, order=order, f32=f32, f64=f64)


def add_hard(name: str, *inputs: Tensor, rtol: float, attrs: dict[str, bool] | None = None) -> None:
    """Adds an ill-conditioned case in float64. Two stable methods differ by about the condition number times 1e-16."""
    add(name + "/ill_conditioned", *inputs, attrs=attrs, f32=None, f64=(rtol, 1e-13))


for op in "cholesky", "eigh":
    add(op + "/batch", gram(regular(2, 4, 4)) + random(4, 4).triu(1))  # the upper triangle is not read
    add(op + "/one", torch.tensor([[2.25]]))
    add(op + "/empty", random(2, 0, 0), order=0)
add("cholesky/split", gram(regular(41, 41)))
add_hard("cholesky", gram(conditioned(1e-5, 6, 6)), rtol=1e-4)
add_hard("eigh", gram(conditioned(1e-4, 5, 5)), rtol=1e-6)
add("eigvalsh/repeated", torch.diag(torch.tensor([2.0, 1.0, 2.0])), order=0)
add("eigvalsh/indefinite", random(5, 5))

for op in "inv", "det", "slogdet":
    add(op + "/batch", regular(3, 4, 4))
    add(op + "/one", torch.tensor([[-1.5]]))
    add(op + "/empty", random(2, 0, 0), order=0)
    add_hard(op, conditioned(1e-6 if op == "det" else 1e-10, 5, 5), rtol=1e-4)
add("slogdet/singular", torch.tensor([[1.0, 2.0], [2.0, 4.0]]), order=0)
for label, rows in {
    "singular": [[1, 2, 3], [4, 5, 6], [7, 8, 9]],
    "rank_one": [[1, 2, -1], [2, 4, -2], [3, 6, -3]],
    "zero": [[0, 0], [0, 0]],
}.items():
    cases.add("det/" + label, leibniz, {"a": torch.tensor(rows).double()}, f32=(1e-4, 1e-4))

add("solve/broadcast", regular(2, 1, 3, 3), random(4, 3, 2))
add("solve/vector", regular(2, 3, 3), random(3))
add("solve/vectors", regular(3, 3, 3), random(3, 3))
add("solve/split", regular(41, 41), random(41, 9))
add("solve/empty", regular(3, 3), random(3, 0), order=0)
add_hard("solve", conditioned(1e-10, 6, 6), random(6, 2), rtol=1e-4)
for upper in False, True:
    for unit in False, True:
        form = {"upper": upper, "unitriangular": unit}
        add(f"solve_triangular/upper_{upper}_unit_{unit}", random(2, 4, 4) / 2 + 3 * torch.eye(4), random(4, 3), attrs=form)
add_hard("solve_triangular", linalg.qr(conditioned(1e-12, 6, 6)).R, random(6, 2), rtol=1e-9, attrs={"upper": True})
add("cholesky_solve/broadcast", random(2, 4, 3), linalg.cholesky(gram(regular(4, 4))))
# The gradient of torch.cholesky_solve squares the factor's condition number, and that of two triangular solves does not.
functions["cholesky_solve"] = lambda b, f: linalg.solve_triangular(f.mT, linalg.solve_triangular(f, b, upper=False), upper=True)
add_hard("cholesky_solve", random(6, 2), linalg.cholesky(gram(conditioned(1e-5, 6, 6))), rtol=1e-8)

for op in "qr", "svd", "pinv":
    add(op + "/tall", regular(2, 5, 3))
    add(op + "/wide", regular(3, 5))
    add(op + "/one", torch.tensor([[-1.5]]))
    add(op + "/empty", random(3, 0), order=0)
    add_hard(op, conditioned(1e-4 if op == "pinv" else 1e-8, 6, 4), rtol=1e-5)
add("svd/square", regular(4, 4))
add("svdvals/tall", regular(5, 3))
add("pinv/orthogonal", torch.eye(3))
add("lstsq/tall", regular(2, 6, 3), random(2, 6, 2))
add("lstsq/wide", regular(3, 5), random(3))
add("lstsq/deficient", torch.tensor([[1.0, 2, 3], [4, 5, 6], [7, 8, 9], [2, 1, 0]]), random(4, 2))
add_hard("lstsq", conditioned(1e-4, 8, 4), random(8, 1), rtol=1e-5)

add("matrix_exp/batch", random(3, 3, 3) * torch.tensor([1e-3, 0.3, 1.5])[:, None, None], f32=(1e-4, 1e-3))
add("matrix_exp/rotation", torch.tensor([[0.0, 40.0], [-40.0, 0.0]]))
add("matrix_exp/one", torch.tensor([[-30.0]]), f32=(1e-4, 0), f64=(1e-12, 0))
add("matrix_exp/empty", random(0, 0), order=0)
add_hard("matrix_exp", torch.tensor([[-49.0, 24.0], [-64.0, 31.0]]), rtol=1e-10)

cases.save("linalg")
