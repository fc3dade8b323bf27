"""Times PyTorch on the rows of the table in docs/linalg.md, in float64 on one thread.

The operands are made as in BenchmarkFunctions of package linalg, and the Gaussian process is that of
examples/gp. Run it with the Python that setup.sh installs.
"""

import math
import statistics
import time
from collections.abc import Callable
from functools import partial

import torch

ROUNDS = 5
POINTS = 1000
JITTER = 1e-6

FUNCTIONS: dict[str, Callable[[torch.Tensor], object]] = {
    "Solve": lambda a: torch.linalg.solve(a, a.sin()),
    "QR": torch.linalg.qr,
    "Eigh": lambda a: torch.linalg.eigh(a + a.mT),
    "SVD": lambda a: torch.linalg.svd(a, full_matrices=False),
}


def gaussian_process() -> Callable[[], None]:
    """Returns a step of Adam on the negative log-likelihood."""
    x = 4 * torch.rand(POINTS) - 2
    y = torch.sin(3 * x) + x / 2 + 0.1 * torch.randn(POINTS)
    logs = torch.tensor([0.0, 0.0, -1.0], requires_grad=True)
    adam = torch.optim.Adam([logs], lr=0.1)

    def step() -> None:
        log_length, log_height, log_noise = logs
        distance = (x[:, None] - x[None, :]) / log_length.exp()
        noise = torch.eye(POINTS) * ((2 * log_noise).exp() + JITTER)
        factor = torch.linalg.cholesky((2 * log_height - distance.square() / 2).exp() + noise)
        whitened = torch.linalg.solve_triangular(factor, y[:, None], upper=False)[:, 0]
        loss = (whitened.square() / 2 + factor.diagonal().log()).mean() + math.log(2 * math.pi) / 2
        adam.zero_grad()
        loss.backward()
        adam.step()

    return step


def report(name: str, run: Callable[[], object]) -> None:
    run()  # to warm up
    seconds = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - start)
    print(f"{name}: {statistics.median(seconds) * 1e3:.0f} ms", flush=True)


def main() -> None:
    torch.set_num_threads(1)
    torch.set_default_dtype(torch.float64)
    torch.manual_seed(1)
    report("Gaussian process", gaussian_process())
    for count, side in [(1, 1000), (10_000, 4)]:
        matrices = torch.randn(count, side, side)
        for name, function in FUNCTIONS.items():
            report(f"{name}/{count}x{side}", partial(function, matrices))


if __name__ == "__main__":
    main()
