"""What PyTorch's side needs on a GPU. As a script, it prints the GFLOP/s of a matmul: on_device.py DEVICE SIDE."""

import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def configure() -> None:
    """Float32 stays float32, as it does in gradc, and cuDNN tunes itself, as gradc does."""
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True


def on_host(a: Tensor) -> Tensor:
    """A copy in memory that the GPU reaches directly."""
    copy = a.detach().to("cpu", copy=True)
    return copy.pin_memory() if a.is_cuda else copy


def with_copies(step: Callable[..., Any], batch: list[Tensor]) -> Callable[..., Any]:
    """Returns a step that copies its batch from the host first, and a result that is a tensor to the host."""
    pairs = [(a.detach(), on_host(a)) for a in batch]
    fetched: Tensor | None = None

    def copying_step(*args: int) -> object:
        nonlocal fetched
        for to, source in pairs:
            to.copy_(source, non_blocking=True)
        result = step(*args)
        if not isinstance(result, Tensor):
            return result
        if fetched is None:
            fetched = on_host(result)
        return fetched.copy_(result.detach())

    return copying_step


def matmul_rate(device: str, side: int) -> float:
    a, b = torch.randn(2, side, side, device=device)
    repeats, times = 10, []
    for _ in range(5):
        start = time.perf_counter_ns()
        for _ in range(repeats):
            c = a @ b
        c[0, 0].item()
        times.append((time.perf_counter_ns() - start) / repeats)
    return 2 * side**3 / min(times)


if __name__ == "__main__":
    configure()
    print(matmul_rate(sys.argv[1], int(sys.argv[2])))
