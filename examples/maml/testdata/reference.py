"""Records in reference.json what PyTorch computes for the example's Step: the loss and its gradients."""

import json
from pathlib import Path

import torch
from torch import nn
from torch.func import functional_call

TASKS, WAYS, SIDE, CHANNELS, INNER_STEPS, INNER_RATE = 2, 3, 8, 8, 2, 0.2
Weights = dict[str, torch.Tensor]


def block(inputs: int) -> list[nn.Module]:
    conv = nn.Conv2d(inputs, CHANNELS, 3, padding=1, bias=False)
    return [conv, nn.BatchNorm2d(CHANNELS, track_running_stats=False), nn.ReLU(), nn.MaxPool2d(2)]


torch.manual_seed(0)
net = nn.Sequential(*block(1), *block(CHANNELS), nn.Flatten(), nn.Linear(CHANNELS * (SIDE // 4) ** 2, WAYS)).double()
with torch.no_grad():
    for p in net.parameters():
        p.copy_(p.round(decimals=3))  # short in JSON
support, query = torch.randn(2, TASKS, WAYS, 1, SIDE, SIDE).double().round(decimals=2)


def loss(weights: Weights, images: torch.Tensor) -> torch.Tensor:
    return nn.functional.cross_entropy(functional_call(net, weights, images), torch.arange(WAYS))


def adapted(images: torch.Tensor) -> Weights:
    weights: Weights = dict(net.named_parameters())
    for _ in range(INNER_STEPS):
        grads = torch.autograd.grad(loss(weights, images), list(weights.values()), create_graph=True)
        weights = {name: w - INNER_RATE * grad for (name, w), grad in zip(weights.items(), grads)}
    return weights


total = torch.stack([loss(adapted(s), q) for s, q in zip(support, query)]).mean()
slopes = torch.autograd.grad(total, list(net.parameters()))
record = {
    "support": support.flatten().tolist(),
    "query": query.flatten().tolist(),
    "weights": {name: p.flatten().tolist() for name, p in net.named_parameters()},
    "loss": total.item(),
    "grads": {name: slope.flatten().tolist() for (name, _), slope in zip(net.named_parameters(), slopes)},
}
Path(__file__).with_name("reference.json").write_text(json.dumps(record, separators=(",", ":")) + "\n")
