"""Records cases for the oracle, in the form that README.md describes."""

import gzip
import json
import math
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

Tensors = dict[str, torch.Tensor]


def encode(x: torch.Tensor) -> dict[str, Any]:
    """Returns the JSON form of a tensor."""
    data = x.detach().flatten().tolist()
    if not x.is_floating_point():
        return {"dtype": "bool" if x.dtype == torch.bool else "int64", "shape": list(x.shape), "data": [int(v) for v in data]}
    names = {math.inf: "+Inf", -math.inf: "-Inf"}
    return {"dtype": "float32", "shape": list(x.shape), "data": ["NaN" if math.isnan(v) else names.get(v, v) for v in data]}


def direction(like: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    """Returns a random cotangent, whose elements are short in JSON and far from 0."""
    sizes = torch.randint(4, 17, like.shape, generator=generator)
    signs = torch.randint(0, 2, like.shape, generator=generator) * 2 - 1
    return (sizes * signs).double() / 8


def gradients(ys: Sequence[torch.Tensor], dys: Sequence[torch.Tensor | None], xs: Tensors) -> Tensors:
    """Returns the gradient of the sum of y * dy for each x, which can be differentiated again."""
    terms = [(y * dy).sum() for y, dy in zip(ys, dys) if dy is not None and y.requires_grad]
    if not terms or not xs:
        return {name: torch.zeros_like(x) for name, x in xs.items()}
    grads = torch.autograd.grad(torch.stack(terms).sum(), list(xs.values()), create_graph=True, materialize_grads=True)
    return dict(zip(xs, grads))


class Cases:
    """The cases of one file."""

    def __init__(self) -> None:
        self.lines: list[dict[str, Any]] = []

    def add(
        self,
        name: str,
        f: Callable[..., torch.Tensor | Sequence[torch.Tensor]],
        inputs: Tensors,
        attrs: dict[str, Any] | None = None,
        *,
        constants: Sequence[str] = (),
        order: int = 2,
        f32: tuple[float, float] | None = (1e-4, 1e-5),
        f64: tuple[float, float] = (1e-10, 1e-11),
    ) -> None:
        """Records f(*inputs.values(), **attrs) in float64, with its derivatives up to order, as the case "op/label".

        Float inputs are first rounded to float32, and get gradients unless they are among the constants.
        f32 and f64 are each type's (rtol, atol). A case whose f32 is None runs only in float64, and is not rounded.
        """
        attrs = attrs or {}
        generator = torch.Generator().manual_seed(zlib.crc32(name.encode()))
        precision = torch.float32 if f32 else torch.float64
        inputs = {key: x.detach().to(precision).double().clone() if x.is_floating_point() else x for key, x in inputs.items()}
        floats = [key for key, x in inputs.items() if x.is_floating_point()]
        leaves = {key: inputs[key].requires_grad_() for key in floats if order and key not in constants}

        result = f(*inputs.values(), **attrs)
        outputs = [result] if isinstance(result, torch.Tensor) else list(result)
        cotangents = [direction(y, generator) if y.requires_grad else None for y in outputs]
        grads = gradients(outputs, cotangents, leaves)
        line = {
            "name": name,
            "op": name.split("/")[0],
            "attrs": attrs,
            **(dict(zip(("rtol", "atol"), f32)) if f32 else {"only_f64": True}),
            "f64": dict(zip(("rtol", "atol"), f64)),
            "inputs": [{"name": key, **encode(x)} for key, x in inputs.items()],
            "outputs": [encode(y) for y in outputs],
            "cotangents": [None if dy is None else encode(dy) for dy in cotangents],
            "grads": {key: encode(dx) for key, dx in grads.items()},
        }
        if order > 1:
            vectors = {key: direction(x, generator) for key, x in leaves.items()}
            results = gradients(list(grads.values()), list(vectors.values()), leaves)
            line["hvp"] = {
                "vectors": {key: encode(v) for key, v in vectors.items()},
                "results": {key: encode(r) for key, r in results.items()},
            }
        self.lines.append(line)

    def save(self, name: str) -> None:
        """Writes name.jsonl.gz beside this file."""
        text = "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in self.lines)
        Path(__file__).with_name(name + ".jsonl.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
        print(f"{name}: {len(self.lines)} cases")
