"""Writes distributions.jsonl.gz. A case's inputs are the parameters of p, those of q, and an outcome.

Its outputs are p's log-probability of the outcome, its entropy, KL(p, q), its mean and its variance, where these exist.
"""

import math
from collections.abc import Callable

import torch
import torch.distributions as d
from cases import Cases
from torch import rand, randn, tensor

INF = math.inf


def poisson_entropy(rate: torch.Tensor) -> torch.Tensor:
    """PyTorch has none, so this is the definition."""
    log_p = d.Poisson(rate.unsqueeze(-1)).log_prob(torch.arange(400.0))
    return -(log_p.exp() * log_p).sum(-1)


def summary(make: Callable[..., d.Distribution], only: list[int] | None) -> Callable[..., list[torch.Tensor]]:
    def f(*inputs: torch.Tensor, **_: object) -> list[torch.Tensor]:
        n = len(inputs) // 2
        p, q = make(*inputs[:n]), make(*inputs[n:-1])
        outputs = [
            lambda: p.log_prob(inputs[-1]),
            lambda: poisson_entropy(p.rate) if isinstance(p, d.Poisson) else p.entropy(),
            lambda: d.kl_divergence(p, q),
            lambda: p.mean,
            lambda: p.variance,
        ]
        return [outputs[i]() for i in only or range(5)]

    return f


def masked_categorical(logits: torch.Tensor) -> d.Distribution:
    """Drops the last class, whose logit is -Inf. With it, PyTorch's derivatives are NaN."""
    return d.Categorical(logits=logits[..., :-1])


def main() -> None:
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    cases = Cases()

    def add(
        name: str,
        make: Callable[..., d.Distribution],
        p: list[torch.Tensor],
        q: list[torch.Tensor],
        x: torch.Tensor,
        only: list[int] | None = None,
        order: int = 2,
        form: str = "",
    ) -> None:
        inputs = {**{f"p{i}": v for i, v in enumerate(p)}, **{f"q{i}": v for i, v in enumerate(q)}, "value": x}
        constants = ["value"] if name.startswith(("Bernoulli", "Poisson")) else []
        # PyTorch's trigamma has only nine digits.
        f64 = (1e-6, 1e-7) if name.startswith(("Gamma", "Beta", "Dirichlet", "StudentT")) else (1e-9, 1e-9)
        cases.add(name, summary(make, only), inputs, {"outputs": only, "form": form}, constants=constants, order=order, f64=f64)

    def positive(*shape: int) -> torch.Tensor:
        return rand(shape) * 3 + 0.3

    extremes = tensor([1e-3, 1e-3, 1e5, 1e5])
    add("Normal/batch", d.Normal, [randn(2, 3), positive(3)], [randn(()), positive(2, 1)], randn(4, 2, 3))
    student = [positive(2, 3) + 2, randn(3), positive()]
    add("StudentT/batch", d.StudentT, student, student, randn(4, 2, 3) * 3, [0, 1, 3, 4])
    student = [extremes, randn(4), positive(4)]
    add("StudentT/extreme", d.StudentT, student, student, tensor([0.5, 1e30, 2, -300]), [0, 1])
    add("Gamma/batch", d.Gamma, [positive(2, 3), positive(3)], [positive(), positive(3)], positive(4, 2, 3))
    rates = tensor([1, 1e6, 1, 1e6])
    add("Gamma/extreme", d.Gamma, [extremes, rates], [extremes * 1.01, rates], tensor([1e-9, 1e-6, 100200, 0.0999]), [0, 1, 2])
    add("Beta/batch", d.Beta, [positive(2, 3), positive(3)], [positive(3), positive()], rand(4, 2, 3))
    others = tensor([1e-3, 1e5, 1e5, 2])
    add("Beta/extreme", d.Beta, [extremes, others], [extremes * 1.01, others], tensor([1e-9, 2**-20, 0.5 + 2**-10, 1 - 2**-16]))
    simplex = tensor([[0.25, 0.625, 0.125], [0.5 - 2**-10, 0.25, 0.25 + 2**-10]])
    add("Dirichlet/batch", d.Dirichlet, [positive(2, 3)], [positive(3)], simplex)
    wide = tensor([[1e-3, 2e-3, 5], [2e5, 1e5, 1e5]])
    add("Dirichlet/extreme", d.Dirichlet, [wide], [wide * 1.01], simplex)
    add("Poisson/batch", d.Poisson, [tensor([1e-3, 0.7, 9, 49.5, 50.5, 150])], [positive()], torch.randint(0, 9, (2, 6)).double())
    add("Poisson/extreme", d.Poisson, [tensor([1e6, 1e6])], [tensor([1.001e6, 1e-3])], tensor([1000500.0, 0]), [0, 2])

    def from_logits(logits: torch.Tensor) -> d.Distribution:
        return d.Bernoulli(logits=logits)

    coins = torch.randint(0, 2, (2, 5)).double()
    add("Bernoulli/probs", d.Bernoulli, [rand(5)], [rand(5)], coins)
    add("Bernoulli/logits", from_logits, [tensor([-20, -1, 0.1, 2, 15])], [randn(5)], coins, form="logits")
    classes = torch.randint(0, 3, (5, 2))
    add("Categorical/probs", d.Categorical, [positive(4)], [positive(2, 4)], classes, [0, 1, 2])
    masked = [torch.cat([randn(2, 3) * 3, torch.full((2, 1), -INF)], 1) for _ in range(2)]
    add("Categorical/masked", masked_categorical, masked[:1], masked[1:], classes, [0, 1, 2], form="logits")

    def covariance(*batch: int) -> torch.Tensor:
        a = randn(*batch, 3, 3)
        return a @ a.mT + torch.eye(3)

    def from_tril(loc: torch.Tensor, tril: torch.Tensor) -> d.Distribution:
        return d.MultivariateNormal(loc, scale_tril=tril.tril())

    def from_covariance(loc: torch.Tensor, a: torch.Tensor) -> d.Distribution:
        """Its variance reads the covariance's factor, as the other outputs do."""
        return from_tril(loc, torch.linalg.cholesky(a))

    add("MultivariateNormal/batch", from_covariance, [randn(3), covariance(2)], [randn(2, 3), covariance()], randn(4, 1, 3))
    trils = [torch.linalg.cholesky(covariance(*batch)) for batch in [(), (2,)]]
    add("MultivariateNormal/tril", from_tril, [randn(2, 3), trils[0]], [randn(3), trils[1]], randn(3), form="scale_tril")
    cases.save("distributions")


if __name__ == "__main__":
    main()
