"""Writes a safetensors file for each model of torch_test.go, with PyTorch 2.10.

A file holds the model's state dict as PyTorch saves it, and under "test." its
input, its output in evaluation, and the gradients of the output's sum of squares.
"""
import pathlib

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor, nn


class CNN(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn = nn.Conv2d(2, 4, 3, padding=1, bias=False), nn.BatchNorm2d(4)
        self.conv2, self.fc = nn.Conv2d(4, 6, (1, 3), groups=2), nn.Linear(6, 5)

    def forward(self, x: Tensor) -> Tensor:
        x = F.dropout(F.max_pool2d(self.bn(self.conv1(x)).relu(), 2), 0.5, self.training)
        return self.fc(F.adaptive_avg_pool2d(self.conv2(x), 1).flatten(1))


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(7, 8)
        self.first = nn.TransformerEncoderLayer(8, 2, 12, batch_first=True)
        self.second = nn.TransformerEncoderLayer(8, 4, 6, activation="gelu", batch_first=True, norm_first=True, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        h = self.first(self.embed(x), src_key_padding_mask=x == 0)
        h = self.second(h, src_mask=nn.Transformer.generate_square_subsequent_mask(x.shape[1]))
        return F.linear(h, self.embed.weight)


class Reader(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm, self.gru = nn.LSTM(6, 3, bidirectional=True), nn.GRU(6, 6, 2)
        self.attn = nn.MultiheadAttention(6, 3)

    def forward(self, x: Tensor) -> Tensor:
        return self.attn(self.gru(x[:2])[0], self.lstm(x)[0], x)[0]


def write(name: str, model: nn.Module, x: Tensor) -> None:
    with torch.no_grad():
        for p in model.parameters():
            p.add_(torch.randn_like(p) / 5)
        model(x)  # moves the running statistics
    y = model.eval()(x)
    y.square().sum().backward()
    tensors = model.state_dict() | {"test.x": x, "test.y": y.detach().contiguous()}
    tensors |= {f"test.grad.{k}": p.grad for k, p in model.named_parameters()}
    save_file(tensors, pathlib.Path(__file__).with_name(f"{name}.safetensors"))


torch.manual_seed(0)
write("cnn", CNN(), torch.randn(3, 2, 7, 8))
write("transformer", Transformer(), torch.tensor([[3, 1, 6, 2, 2], [5, 4, 1, 0, 0]]))
write("reader", Reader(), torch.randn(4, 2, 6))
