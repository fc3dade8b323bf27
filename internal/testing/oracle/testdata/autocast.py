"""Records autocast.jsonl.gz: how far the gradients of PyTorch's autocast are from those of float64.

narrow_test.go builds the same networks, and makes their weights and data by the same hash.
"""

import gzip
import json
import math
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

SEEDS = 16
CLASSES = 10


def noise(name: str, seed: int, shape: tuple[int, ...]) -> torch.Tensor:
    """Returns float32 numbers, evenly spread between -1 and 1, by SplitMix64."""
    stream = np.uint64(zlib.crc32(f"{name} {seed}".encode()) << 32)
    x = (np.arange(1, math.prod(shape) + 1, dtype=np.uint64) + stream) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return torch.from_numpy((x >> np.uint64(40)).astype(np.float64) / 2**23 - 1).reshape(shape)


def weight(name: str, seed: int, shape: tuple[int, ...]) -> torch.Tensor:
    """Returns a matrix that keeps the scale of its input, a gain near 1 or a bias near 0."""
    x = noise(name, seed, shape)
    if len(shape) > 1:
        return (x * math.sqrt(3 / math.prod(shape[1:]))).float()
    return (x / 8 + name.endswith("weight")).float()


class Mean(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.mean(1)


def mlp(first: nn.Module) -> nn.Module:
    return nn.Sequential(nn.Linear(96, 128), first, nn.Linear(128, 128), nn.GELU(), nn.Linear(128, CLASSES))


def cnn() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(3, 16, 3, padding=1, bias=False), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2),
        nn.Conv2d(16, 32, 3, stride=2, padding=1), nn.ReLU(), nn.Flatten(), nn.Linear(32 * 4 * 4, CLASSES),
    )


def transformer() -> nn.Module:
    def block() -> nn.Module:
        return nn.TransformerEncoderLayer(64, 4, 128, dropout=0, activation="gelu", batch_first=True, norm_first=True)

    return nn.Sequential(block(), block(), Mean(), nn.Linear(64, CLASSES))


NETWORKS: dict[str, tuple[Callable[[], nn.Module], tuple[int, ...]]] = {
    "mlp": (lambda: mlp(nn.ReLU()), (64, 96)),
    "smooth mlp": (lambda: mlp(nn.GELU()), (64, 96)),
    "cnn": (cnn, (16, 3, 16, 16)),
    "transformer": (transformer, (8, 32, 64)),
}


def gradients(network: str, seed: int, dtype: torch.dtype) -> dict[str, torch.Tensor]:
    """Returns the gradients in float64 or, for bfloat16, under autocast."""
    make, shape = NETWORKS[network]
    mixed = dtype == torch.bfloat16
    stored = torch.float32 if mixed else dtype
    net = make().to(stored)
    for name, p in net.named_parameters():
        p.data.copy_(weight(name, seed, tuple(p.shape)))
    with torch.autocast("cpu", torch.bfloat16, enabled=mixed):
        loss = F.cross_entropy(net(noise("x", seed, shape).to(stored)), torch.arange(shape[0]) % CLASSES)
    names, params = zip(*net.named_parameters())
    return {name: grad.double() for name, grad in zip(names, torch.autograd.grad(loss, params))}


def main() -> None:
    text = ""
    for network, (_, shape) in NETWORKS.items():
        runs = []
        for seed in range(SEEDS):
            exact, mixed = gradients(network, seed, torch.float64), gradients(network, seed, torch.bfloat16)
            runs.append({name: {"norm": g.norm().item(), "error": (mixed[name] - g).norm().item()} for name, g in exact.items()})
        text += json.dumps({"network": network, "input": shape, "runs": runs}) + "\n"
    Path(__file__).with_name("autocast.jsonl.gz").write_bytes(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    main()
