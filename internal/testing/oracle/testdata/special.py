"""Writes special.jsonl.gz: the special functions, from PyTorch, and in their far tails from mpmath."""

import math
from collections.abc import Callable
from typing import Any

import mpmath as mp
import torch
from cases import Cases

mp.mp.dps = 400
Real = Callable[[mp.mpf], mp.mpf]
INF, NAN = math.inf, math.nan


def exact(*derivatives: Real) -> Callable[[torch.Tensor], torch.Tensor]:
    """Returns a differentiable function of tensors, given it and its derivatives in mpmath."""

    class Exact(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: torch.Tensor) -> torch.Tensor:  # noqa: ANN401
            ctx.save_for_backward(x)
            return x.new_tensor([float(derivatives[0](mp.mpf(v))) for v in x.tolist()])

        @staticmethod
        def backward(ctx: Any, dy: torch.Tensor) -> torch.Tensor:  # noqa: ANN401
            return dy * exact(*derivatives[1:])(*ctx.saved_tensors)

    return lambda x: Exact.apply(x)


def psi(n: int) -> Real:
    def f(x: mp.mpf) -> mp.mpf:
        if x > 0:
            return mp.psi(n, x)
        return (-1) ** n * mp.psi(n, 1 - x) - mp.pi * mp.diff(lambda t: mp.cot(mp.pi * t), x, n)

    return f


def gaussian(x: mp.mpf) -> mp.mpf:
    return 2 / mp.sqrt(mp.pi) * mp.exp(-x * x)


def log_ndtr(x: mp.mpf) -> mp.mpf:
    return mp.log1p(-mp.ncdf(-x)) if x > 0 else mp.log(mp.ncdf(x))


def hazard(x: mp.mpf) -> mp.mpf:
    return mp.npdf(x) / mp.ncdf(x)


TORCH = {name: getattr(torch, name) for name in ["asinh", "acosh", "atanh", "erfc", "erfinv", "lgamma", "digamma"]}
TORCH["log_ndtr"] = torch.special.log_ndtr
EXACT = {
    "asinh": exact(mp.asinh, lambda x: (1 + x * x) ** -0.5, lambda x: -x * (1 + x * x) ** -1.5),
    "acosh": exact(mp.acosh, lambda x: (x * x - 1) ** -0.5, lambda x: -x * (x * x - 1) ** -1.5),
    "atanh": exact(mp.atanh, lambda x: 1 / (1 - x * x), lambda x: 2 * x / (1 - x * x) ** 2),
    "erfc": exact(mp.erfc, lambda x: -gaussian(x), lambda x: 2 * x * gaussian(x)),
    "erfinv": exact(mp.erfinv, lambda x: 1 / gaussian(mp.erfinv(x)), lambda x: 2 * mp.erfinv(x) / gaussian(mp.erfinv(x)) ** 2),
    "log_ndtr": exact(log_ndtr, hazard, lambda x: -hazard(x) * (x + hazard(x))),
    "lgamma": exact(lambda x: mp.loggamma(x).real, psi(0), psi(1)),
    "digamma": exact(psi(0), psi(1), psi(2)),
}


def both(*xs: float) -> list[float]:
    return [*xs, *(-x for x in xs)]


GAMMA = [*both(1e-9, 1e-3, 0.49, 0.51, 1.0001, 2.001, 3.5, 8.99, 9.01, 33.3, 1000.25), 0.9999, 1.999, 4, -99999.5, 1e7, 1e30]

# For each function: its ordinary range, its tails in float32, and further ones in float64.
RANGES: dict[str, tuple[tuple[float, float], list[float], list[float]]] = {
    "asinh": ((-5, 5), [0, *both(1e-30, 1e-4, 1e4, 9e7, 2e8, 1e20, 3e38)], both(1e-300, 1e100, 1e200, 1.7e308)),
    "acosh": ((1.1, 9), [1 + 2**-23, 1.001, 1e4, 9e7, 2e8, 1e20, 3e38], [1 + 2**-52, 1e100, 1e200, 1.7e308]),
    "atanh": ((-0.9, 0.9), [0, *both(1e-30, 1e-4, 0.499, 0.501, 0.999, 1 - 2**-24)], both(1e-300, 1 - 2**-53)),
    "erfc": ((-3, 3), [0, *both(1e-30, 0.49, 0.51, 4.1, 6.3, 9.1, 30, 1e30)], [12.3, 20.7, 26.2, 1e100]),
    "erfinv": ((-0.95, 0.95), [0, *both(1e-30, 1e-4, 0.999, 0.9991, 0.99999, 1 - 2**-24)], both(1e-300, 1 - 1e-11, 1 - 2**-53)),
    "log_ndtr": ((-3, 3), [0, *both(1e-30, 3.99, 4.01, 7.7, 12.6, 50, 1e3, 1e8, 1e19)], [20.3, 37.1, -1e50]),
    "lgamma": ((0.1, 12), [*GAMMA, 1, 2], [*both(1e-100), 1 + 1e-12, 2 - 1e-12, -3 + 1e-12, -1e15 - 0.5, 1e300]),
    "digamma": ((0.1, 12), GAMMA, [*both(1e-90), -3 + 1e-12, -1e15 - 0.5, 1e300]),
}


def main() -> None:
    torch.manual_seed(0)
    cases = Cases()
    for op, ((lo, hi), tails, further) in RANGES.items():
        # PyTorch's own trigamma has only nine digits.
        ordinary = {"input": torch.linspace(lo, hi, 51).reshape(3, 17)}
        cases.add(f"{op}/ordinary", TORCH[op], ordinary, f32=(1e-5, 1e-6), f64=(1e-8 if "gamma" in op else 1e-13, 1e-14))
        # These tolerances are relative, but for what underflows.
        cases.add(f"{op}/tails", EXACT[op], {"input": torch.tensor(tails)}, f32=(2e-5, 1e-37), f64=(1e-13, 1e-300))
        further_inputs = {"input": torch.tensor(further, dtype=torch.float64)}
        cases.add(f"{op}/further", EXACT[op], further_inputs, f32=None, f64=(2e-13, 1e-300))
        edges = {"input": torch.tensor([NAN, *both(INF, 0, 1, 2, 3e38)])}
        if op == "log_ndtr":  # whose result overflows only float32
            edges["input"] = edges["input"][edges["input"] != -3e38]
        if op == "lgamma":
            edges["input"] = edges["input"][edges["input"] != 3e38]
        cases.add(f"{op}/edges", TORCH[op], edges, order=0, f32=(1e-6, 0), f64=(1e-14, 0))

    scan = torch.logcumsumexp
    cases.add("logcumsumexp/rows", scan, {"input": torch.randn(3, 13) * 3}, {"dim": -1})
    cases.add("logcumsumexp/middle", scan, {"input": torch.randn(2, 4, 3)}, {"dim": 1})
    cases.add("logcumsumexp/one", scan, {"input": torch.randn(1, 3)}, {"dim": 0}, order=1)
    # PyTorch's second derivative is not finite here, and that of the definition is.
    wide = {"input": torch.tensor([-2000, -2001, -90, -89, 100, 101.5, -500])}
    cases.add("logcumsumexp/wide", lambda x, dim: torch.stack([x[: i + 1].logsumexp(dim) for i in range(7)]), wide, {"dim": 0})
    cases.add("logcumsumexp/masked", scan, {"input": torch.tensor([0.5, -INF, -INF, -INF, 2, -INF])}, {"dim": 0}, order=1)
    edges = {"input": torch.tensor([[-INF, -INF, 1, INF, INF, -INF], [0, 1, NAN, INF, 2, -INF]])}
    cases.add("logcumsumexp/edges", scan, edges, {"dim": 1}, order=0)
    cases.save("special")


if __name__ == "__main__":
    main()
