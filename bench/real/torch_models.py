"""The workloads in PyTorch. The Go package internal/testing/workload/realistic has the same models and names."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import Optimizer

from .torch_workload import Batch, EncoderLayer, Steps, Workload, compiled

# Vision

def conv_bn(a: int, b: int, kernel: int, stride: int = 1, groups: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(a, b, kernel, stride, kernel // 2, groups=groups, bias=False), nn.BatchNorm2d(b))


class Classifier(Workload):
    channels_last = True

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return F.cross_entropy(self.fc(F.adaptive_avg_pool2d(self.features(x), 1).flatten(1)), y)

    def optimizer(self) -> Optimizer:
        return torch.optim.SGD(self.parameters(), lr=1e-3, momentum=0.9, weight_decay=1e-4, fused=True)

    def batch(self) -> Batch:
        return {"x": torch.randn(self.shape), "y": torch.randint(1000, self.shape[:1])}


class BasicBlock(nn.Module):
    def __init__(self, a: int, b: int) -> None:
        super().__init__()
        self.a, self.b = conv_bn(a, b, 3, b // a), conv_bn(b, b, 3)
        self.skip = conv_bn(a, b, 1, 2) if a != b else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.b(self.a(x).relu_()).add_(self.skip(x)).relu_()


class ResNet(Classifier):
    shape = 8, 3, 112, 112

    def __init__(self) -> None:
        super().__init__()
        widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
        self.stem = conv_bn(3, 64, 7, 2)
        self.blocks = nn.Sequential(*map(BasicBlock, widths, widths[1:]))
        self.fc = nn.Linear(512, 1000)

    def features(self, x: Tensor) -> Tensor:
        return self.blocks(F.max_pool2d(self.stem(x).relu_(), 3, 2, 1))


class InvertedResidual(nn.Module):
    def __init__(self, a: int, b: int, expand: int, stride: int) -> None:
        super().__init__()
        hidden = a * expand
        self.expand = conv_bn(a, hidden, 1) if expand > 1 else None
        self.depthwise, self.project = conv_bn(hidden, hidden, 3, stride, hidden), conv_bn(hidden, b, 1)
        self.residual = stride == 1 and a == b

    def forward(self, x: Tensor) -> Tensor:
        # Not in place: autograd would copy the input of an in-place ReLU6.
        h = x if self.expand is None else F.relu6(self.expand(x))
        h = self.project(F.relu6(self.depthwise(h)))
        return h.add_(x) if self.residual else h


class Mobile(Classifier):
    shape = 16, 3, 96, 96

    def __init__(self) -> None:
        super().__init__()
        self.stem, self.blocks, a = conv_bn(3, 32, 3, 2), nn.Sequential(), 32
        for expand, b, count, stride in [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2),
                                         (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)]:
            for _ in range(count):
                self.blocks.append(InvertedResidual(a, b, expand, stride))
                a, stride = b, 1
        self.last, self.fc = conv_bn(a, 1280, 1), nn.Linear(1280, 1000)

    def initialise(self) -> None:
        """Tames the network, which at its default values is so chaotic that rounding moves loss3 by 4e-4."""
        super().initialise()
        for m in self.modules():
            if isinstance(m, nn.BatchNorm2d):
                m.bias.add_(1)
            elif isinstance(m, InvertedResidual) and m.residual:
                m.project[1].weight.mul_(0.5)

    def features(self, x: Tensor) -> Tensor:
        return F.relu6(self.last(self.blocks(F.relu6(self.stem(x)))))


# Text

class Bert(Workload):
    embedding_std = 0.02

    def __init__(self) -> None:
        super().__init__()
        self.tokens, self.positions, self.segments = nn.Embedding(30522, 384), nn.Embedding(512, 384), nn.Embedding(2, 384)
        self.norm = nn.LayerNorm(384)
        self.layers = nn.ModuleList(EncoderLayer(384, 12, False) for _ in range(4))
        self.pool, self.head = nn.Linear(384, 384), nn.Linear(384, 3)

    def forward(self, x: Tensor, segment: Tensor, padding: Tensor, y: Tensor) -> Tensor:
        h = self.norm(self.tokens(x) + self.segments(segment) + self.positions.weight[:128])
        mask = torch.where(padding, -math.inf, 0.0).to(h.dtype)[:, None, None]
        for layer in self.layers:
            h = layer(h, attn_mask=mask)
        return F.cross_entropy(self.head(self.pool(h[:, 0]).tanh()), y)

    def optimizer(self) -> Optimizer:
        return torch.optim.AdamW(self.parameters(), lr=2e-5, fused=True)

    def batch(self) -> Batch:
        lengths, at = torch.tensor([128, 57, 101, 74, 120, 43, 96, 88])[:, None], torch.arange(128)
        padding = at >= lengths
        return {"x": torch.randint(1, 30522, (8, 128)).masked_fill(padding, 0), "padding": padding,
                "segment": ((at >= lengths // 2) & ~padding).long(), "y": torch.randint(3, (8,))}


class LongContext(Workload):
    embedding_std = 0.02

    def __init__(self) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(256, 256), nn.Embedding(2048, 256)
        self.layers = nn.ModuleList(EncoderLayer(256, 4, True) for _ in range(2))
        self.norm, self.head = nn.LayerNorm(256), nn.Linear(256, 256)

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        h = self.tokens(x) + self.positions.weight
        for layer in self.layers:
            h = layer(h, is_causal=True)
        return F.cross_entropy(self.head(self.norm(h))[0], y[0])

    def optimizer(self) -> Optimizer:
        return torch.optim.AdamW(self.parameters(), lr=1e-3, weight_decay=0.1, fused=True)

    def batch(self) -> Batch:
        text = torch.randint(256, (1, 2049))
        return {"x": text[:, :-1].clone(), "y": text[:, 1:].clone()}


class LlamaLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.RMSNorm(576, 1e-5), nn.RMSNorm(576, 1e-5)
        for name, a, b in [("q", 576, 576), ("k", 576, 192), ("v", 576, 192), ("o", 576, 576),
                           ("gate", 576, 1536), ("up", 576, 1536), ("down", 1536, 576)]:
            self.add_module(name, nn.Linear(a, b, bias=False))


class Llama(nn.Module):
    """The frozen weights, in SmolLM-135M's sizes. The head is tied to the embedding."""

    def __init__(self, layers: int, positions: int) -> None:
        super().__init__()
        self.embed, self.norm = nn.Embedding(49152, 576), nn.RMSNorm(576, 1e-5)
        self.layers = nn.ModuleList(LlamaLayer() for _ in range(layers))
        self.requires_grad_(False)
        angles = torch.arange(positions)[:, None] * 10000 ** (-torch.arange(32, dtype=torch.float64) / 32)
        self.register_buffer("cos", torch.cat([angles.cos(), angles.cos()], 1).float(), persistent=False)
        self.register_buffer("sin", torch.cat([-angles.sin(), angles.sin()], 1).float(), persistent=False)


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    return torch.addcmul(x * cos, x.roll(32, -1), sin)


class Lora(Workload):
    embedding_std = 0.05

    def __init__(self) -> None:
        super().__init__()
        self.base = Llama(4, 256)
        self.lora_q, self.lora_v = (nn.ModuleList(
            nn.Sequential(nn.Linear(576, 8, bias=False), nn.Linear(8, out, bias=False)) for _ in range(4)) for out in (576, 192))

    def initialise(self) -> None:
        super().initialise()
        for pair in *self.lora_q, *self.lora_v:
            pair[1].weight.normal_(0, 0.02)  # as if some way into training, so that both halves have gradients

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        m = self.base
        h, cos, sin = m.embed(x[0]), m.cos[:, None], m.sin[:, None]
        for layer, lora_q, lora_v in zip(m.layers, self.lora_q, self.lora_v):
            a = layer.norm1(h)
            projections = layer.q(a).add_(lora_q(a), alpha=2), layer.k(a), layer.v(a).add_(lora_v(a), alpha=2)
            q, k, v = (p.view(1, 256, -1, 64) for p in projections)
            q, k, v = (p.transpose(1, 2) for p in (rotate(q, cos, sin), rotate(k, cos, sin), v))
            a = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
            h = h + layer.o(a.transpose(1, 2).reshape(256, 576))
            a = layer.norm2(h)
            h = h + layer.down(F.silu(layer.gate(a)) * layer.up(a))
        return F.cross_entropy(F.linear(m.norm(h), m.embed.weight), y[0])

    def optimizer(self) -> Optimizer:
        return torch.optim.AdamW([p for p in self.parameters() if p.requires_grad], lr=1e-3, fused=True)

    def batch(self) -> Batch:
        text = torch.randint(49152, (1, 257))
        return {"x": text[:, :-1].clone(), "y": text[:, 1:].clone()}


class Decode(Workload):
    embedding_std = 0.05

    def __init__(self) -> None:
        super().__init__()
        self.base, self.cache = Llama(8, 2048), nn.ModuleList(nn.Module() for _ in range(8))
        for c in self.cache:
            c.register_buffer("k", torch.zeros(1, 3, 2048, 64))
            c.register_buffer("v", torch.zeros(1, 3, 2048, 64))

    def initialise(self) -> None:
        super().initialise()
        for entries in self.cache.buffers():
            entries[:, :, :200].normal_(0, 0.6)  # the scale of the layers' own keys and values

    def accelerate(self) -> None:
        # The position becomes dynamic in step 2.
        self.forward = compiled(self.forward)  # type: ignore[method-assign]

    def forward(self, token: Tensor, position: int) -> Tensor:
        """Returns the logits. It attends only to the filled part of the cache."""
        m, mv = self.base, torch.mv
        h, cos, sin = m.embed(token), m.cos[position], m.sin[position]
        for layer, c in zip(m.layers, self.cache):
            a = layer.norm1(h)
            q = rotate(mv(layer.q.weight, a).view(1, 3, 3, 64), cos, sin)  # a group's heads as three queries
            c.k[0, :, position] = rotate(mv(layer.k.weight, a).view(3, 64), cos, sin)
            c.v[0, :, position] = mv(layer.v.weight, a).view(3, 64)
            a = F.scaled_dot_product_attention(q, c.k[:, :, :position + 1], c.v[:, :, :position + 1])
            h = torch.addmv(h, layer.o.weight, a.reshape(576))
            a = layer.norm2(h)
            h = torch.addmv(h, layer.down.weight, F.silu(mv(layer.gate.weight, a)) * mv(layer.up.weight, a))
        return mv(m.embed.weight, m.norm(h))

    def batch(self) -> Batch:
        return {"tokens": torch.randint(49152, (4,)), "positions": torch.arange(200, 203)}

    def steps(self, batch: Batch) -> Steps:
        """The loss is the cross-entropy of the next token, computed off the clock."""
        tokens, positions = [t.clone() for t in batch["tokens"]], batch["positions"].tolist()

        def step(i: int) -> Tensor:
            with torch.inference_mode():
                return self(tokens[i % 3], positions[i % 3])

        return step, lambda i, logits: F.cross_entropy(logits.double(), tokens[i % 3 + 1].cpu()).item()


# Graphs

class GNN(Workload):
    def __init__(self) -> None:
        super().__init__()
        self.encode, self.head = nn.Linear(64, 64), nn.Linear(64, 16)
        self.own, self.neighbours = (nn.ModuleList(nn.Linear(64, 64, bias=b) for _ in range(2)) for b in (True, False))

    def forward(self, x: Tensor, src: Tensor, dst: Tensor, weight: Tensor, y: Tensor) -> Tensor:
        h = self.encode(x).relu_()
        for own, neighbours in zip(self.own, self.neighbours):
            total = torch.zeros_like(h).index_add_(0, dst, h.index_select(0, src).mul_(weight))
            h = own(h).add_(neighbours(total)).relu_()
        return F.cross_entropy(self.head(h), y)

    def optimizer(self) -> Optimizer:
        return torch.optim.Adam(self.parameters(), lr=0.01, fused=True)

    def batch(self) -> Batch:
        x, src, dst = torch.randn(20_000, 64), torch.randint(20_000, (200_000,)), torch.randint(20_000, (200_000,))
        weight = (1 / dst.bincount()[dst])[:, None]
        y = (x[:, :16] + 3 * torch.zeros(20_000, 16).index_add_(0, dst, x[src, 16:32] * weight)).argmax(1)
        return {"x": x, "src": src, "dst": dst, "weight": weight, "y": y}


MODELS = {"resnet": ResNet, "mobile": Mobile, "bert": Bert, "longctx": LongContext, "lora": Lora, "gnn": GNN, "decode": Decode}
