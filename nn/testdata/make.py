"""Writes a safetensors file for each model of torch_test.go, with PyTorch 2.10.

A file holds the model's state dict as PyTorch saves it, and under "test." its
input, its output in evaluation, and the gradients of the output's sum of squares.
"""
import pathlib

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence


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


class Translator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(7, 8)
        self.first = nn.TransformerDecoderLayer(8, 2, 6, batch_first=True)
        self.second = nn.TransformerDecoderLayer(8, 4, 6, activation="gelu", batch_first=True, norm_first=True, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        target, memory = x[:, 1:], self.embed(x)
        later = torch.ones(4, 4, dtype=torch.bool).triu(1)
        h = self.first(self.embed(target), memory, later, tgt_key_padding_mask=target == 0, memory_key_padding_mask=x == 0)
        return self.second(h, memory, later, memory_mask=torch.ones(4, 5, dtype=torch.bool).tril(-1))


class Cells(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm, self.gru = nn.LSTMCell(3, 4), nn.GRUCell(4, 5)
        self.rnn = nn.RNNCell(5, 2, bias=False, nonlinearity="relu")

    def forward(self, x: Tensor) -> Tensor:
        hc, g, r, ys = None, None, None, []
        for row in x:
            hc = self.lstm(row, hc)
            g = self.gru(hc[0], g)
            r = self.rnn(g, r)
            ys.append(torch.cat([hc[1], g, r], 1))
        return torch.stack(ys)


class Packed(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(3, 2, 2, bidirectional=True, batch_first=True)
        self.gru, self.rnn = nn.GRU(4, 2, batch_first=True), nn.RNN(2, 2, bidirectional=True, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        y, (h, c) = self.lstm(pack_padded_sequence(x, [2, 4, 1], batch_first=True, enforce_sorted=False))
        y, g = self.gru(y, h[:1])
        y, r = self.rnn(y)
        return torch.cat([t.flatten() for t in (pad_packed_sequence(y, batch_first=True)[0].cumsum(1), h, c, g, r)])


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
write("translator", Translator(), torch.tensor([[3, 1, 6, 2, 2], [5, 4, 1, 0, 0]]))
write("cells", Cells(), torch.randn(3, 2, 3))
write("packed", Packed(), torch.randn(3, 4, 3))
