"""Exports small PyTorch models to the folder given, with both exporters, for TestPyTorchExports.

    python exports.py DIR && GRADC_EXPORTS=DIR go test -run PyTorchExports
"""

import sys
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Recurrent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(5, 4, num_layers=2, bidirectional=True, batch_first=True)
        self.gru = nn.GRU(8, 3, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.gru(self.lstm(x)[0])[0][:, -1].log_softmax(-1)


class Decoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.positions = nn.Embedding(16, 8)
        self.qkv = nn.Linear(8, 24)
        self.layer = nn.TransformerDecoderLayer(8, 2, 16, batch_first=True, activation="gelu")

    def forward(self, x: Tensor) -> Tensor:
        batch, time, _ = x.shape
        x = x + self.positions(torch.arange(time))
        q, k, v = (t.view(batch, time, 2, 4).transpose(1, 2) for t in self.qkv(x).chunk(3, -1))
        y = F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).reshape(batch, time, -1)
        return self.layer(y, x, tgt_mask=torch.ones(time, time).triu(1).bool())


class Resampling(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        x = F.interpolate(F.pad(x, (1, 2, 0, 1), mode="reflect"), scale_factor=2.0, mode="bilinear")
        x = F.interpolate(F.interpolate(x, size=(7, 9), mode="bicubic", align_corners=True), size=(10, 6))
        grid = x[:, :2].permute(0, 2, 3, 1).tanh()
        return F.grid_sample(x, grid, align_corners=False).flip(-1).roll(2, 2).cumsum(1)[..., ::2].topk(2).values


def mobile() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.Hardswish(), nn.Conv2d(8, 8, 3, padding=1, groups=8), nn.ReLU6(),
        nn.GroupNorm(2, 8), nn.SiLU(), nn.ConvTranspose2d(8, 8, 3, 2, 1, 1, groups=2), nn.PReLU(8), nn.InstanceNorm2d(8),
        nn.PixelShuffle(2), nn.MaxPool2d(3, 2, 1, ceil_mode=True), nn.AvgPool2d(2, ceil_mode=True), nn.Hardsigmoid(),
        nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(2, 3), nn.Softplus(),
    )


def export(model: nn.Module, x: Tensor, folder: Path, dynamo: bool) -> None:
    y = model.eval()(x.requires_grad_())
    cotangent = torch.randn_like(y)
    y.backward(cotangent)
    for name, value in {"inputs/x": x, "outputs/y": y, "cotangents/y": cotangent, "grads/x": x.grad}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        np.save(folder / name, value.detach().numpy())
    ports = {"f": folder / "model.onnx", "input_names": ["x"], "output_names": ["y"]}
    if dynamo:  # which puts the weights in external data
        torch.onnx.export(model, (x.detach(),), dynamic_shapes=({0: torch.export.Dim.AUTO},), **ports)
    else:
        torch.onnx.export(model, (x[:1],), dynamic_axes={"x": {0: "batch"}}, opset_version=17, dynamo=False, **ports)


if __name__ == "__main__":
    torch.manual_seed(0)
    cases = {"recurrent": (Recurrent(), (3, 6, 5)), "decoder": (Decoder(), (3, 5, 8)),
             "resampling": (Resampling(), (2, 3, 5, 4)), "mobile": (mobile(), (2, 3, 10, 10))}
    for case, (module, shape) in cases.items():
        # The dynamo exporter of PyTorch 2.10 fails on the recurrent model.
        for exporter in ["torchscript"] if case == "recurrent" else ["torchscript", "dynamo"]:
            export(module, torch.randn(shape), Path(sys.argv[1]) / f"{case}_{exporter}", exporter == "dynamo")
