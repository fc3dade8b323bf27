"""What the models of torch_models.py have in common."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Batch = dict[str, Tensor]
Steps = tuple[Callable[[int], Any], Callable[[int, Any], float]]


def compiled(f: Callable[..., Any], **options: object) -> Callable[..., Any]:
    faster: Callable[..., Any] = torch.compile(f, fullgraph=True, **options)
    return faster


class Workload(nn.Module):
    """A subclass adds optimizer(), batch(), and a forward that takes the batch by name and returns the loss."""

    forward: Callable[..., Tensor]
    channels_last = False
    bf16 = False

    def initialise(self) -> None:
        """Runs in make.py only. Norms leave 1 and 0, so that a mistake in their use shows."""
        for m in self.modules():
            if isinstance(m, (nn.BatchNorm2d, nn.GroupNorm, nn.LayerNorm, nn.RMSNorm)):
                m.weight.uniform_(0.8, 1.2)
                if getattr(m, "bias", None) is not None:
                    m.bias.normal_(0, 0.1)
            elif isinstance(m, nn.Embedding):
                m.weight.normal_(0, self.embedding_std)
            elif isinstance(m, nn.Conv2d) and m.bias is None:
                nn.init.kaiming_normal_(m.weight)

    def accelerate(self) -> None:
        self.forward = compiled(self.forward, dynamic=False)

    def gradients(self, batch: Batch) -> Tensor:
        # As PyTorch advises, autocast covers the forward pass and the loss, but not the backward pass.
        with torch.autocast(batch["y"].device.type, torch.bfloat16, enabled=self.bf16):
            loss = self(**batch)
        loss.backward()
        return loss

    def steps(self, batch: Batch) -> Steps:
        """Returns step(i), and the loss as a function of i and that step's result."""
        optimizer = self.optimizer()

        def step(_: int) -> float:
            loss = self.gradients(batch)
            optimizer.step()
            optimizer.zero_grad()
            return float(loss.item())

        return step, lambda _, loss: loss


class EncoderLayer(nn.TransformerEncoderLayer):
    """PyTorch's parameters, without the copies that its forward makes around the attention."""

    def __init__(self, width: int, heads: int, norm_first: bool) -> None:
        super().__init__(width, heads, 4 * width, dropout=0.0, batch_first=True, norm_first=norm_first)

    def attend(self, x: Tensor, **how: object) -> Tensor:
        a = self.self_attn
        qkv = F.linear(x, a.in_proj_weight, a.in_proj_bias).unflatten(-1, (3, a.num_heads, -1))
        q, k, v = (part.transpose(1, 2) for part in qkv.unbind(2))
        return a.out_proj(F.scaled_dot_product_attention(q, k, v, **how).transpose(1, 2).flatten(2))

    def forward(self, h: Tensor, **how: object) -> Tensor:
        if self.norm_first:
            h = h + self.attend(self.norm1(h), **how)
            return h + self.linear2(F.gelu(self.linear1(self.norm2(h))))
        h = self.norm1(h + self.attend(h, **how))
        return self.norm2(h + self.linear2(F.gelu(self.linear1(h))))
