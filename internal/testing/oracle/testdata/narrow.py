"""Records narrow.jsonl.gz: the cases of bfloat16, float16 and int8."""

import gzip
import json
import math
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from cases import Cases, Tensors, encode, gradients

# Each type's unit roundoff: the most that one rounding changes a number, as a part of it.
ROUNDOFF = {torch.bfloat16: 2.0**-8, torch.float16: 2.0**-11}

# The first cases of these ops are run again in 16 bits.
OPS = """
    exp log sqrt rsqrt tanh sigmoid erf sin relu gelu silu softplus leaky_relu pow lerp maximum where clamp
    sum mean amax var std logsumexp cumprod cumsum softmax log_softmax argmax sort topk lt
    pad flip permute embedding matmul linear conv1d conv2d conv_transpose2d max_pool2d avg_pool2d
    layer_norm rms_norm group_norm normalize cosine_similarity scaled_dot_product_attention
    mse_loss l1_loss cross_entropy nll_loss binary_cross_entropy_with_logits kl_div
""".split()
CASES_OF_EACH = 2

Function = Callable[..., Any]


def name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def decode(x: dict[str, Any], dtype: torch.dtype) -> torch.Tensor:
    kinds = {"float32": dtype, "int64": torch.int64, "bool": torch.bool}
    return torch.tensor([float(v) for v in x["data"]], dtype=torch.float64).reshape(x["shape"]).to(kinds[x["dtype"]])


def wide_cases() -> Iterator[dict[str, Any]]:
    taken: Counter[str] = Counter()
    for file in ("ops", "losses"):
        for line in gzip.open(Path(__file__).with_name(file + ".jsonl.gz")):
            case = json.loads(line)
            if case["op"] in OPS and not case.get("tags") and taken[case["op"]] < CASES_OF_EACH:
                taken[case["op"]] += 1
                yield case


def by_names(op: str, names: list[str]) -> Function:
    """Returns PyTorch's op, taking its tensors in the order of names."""
    f = getattr(F, op, None) or getattr(torch, op)
    return lambda *xs, **attrs: f(**dict(zip(names, xs)), **attrs)


def add_rounded(cases: Cases, case: dict[str, Any], half: torch.dtype) -> None:
    """Records a case in float64, from inputs rounded to half.

    Its tolerance is two roundings of each element and two of the largest. PyTorch must meet that in half.
    """
    inputs = {x["name"]: decode(x, half) for x in case["inputs"]}
    f = by_names(case["op"], list(inputs))
    constants = [name for name in inputs if name not in case["grads"]]
    cases.add(f"{case['name']} {name_of(half)}", f, inputs, case["attrs"], constants=constants, order=1)
    line = cases.lines[-1]

    leaves = {name: inputs[name].requires_grad_() for name in line["grads"]}
    result = f(*inputs.values(), **case["attrs"])
    ys = [result] if isinstance(result, torch.Tensor) else list(result)
    grads = gradients(ys, [dy and decode(dy, half) for dy in line["cotangents"]], leaves)
    wants = [decode(x, torch.float64) for x in [*line["outputs"], *line["grads"].values()]]
    rtol = 2 * ROUNDOFF[half]
    atol = rtol * max((x.abs().max().item() for x in wants if x.is_floating_point()), default=0)
    for got, want in zip([*ys, *grads.values()], wants):
        torch.testing.assert_close(got.double(), want.double(), rtol=rtol, atol=atol, msg=lambda text: f"{line['name']}: {text}")
    line |= {"float": name_of(half), "rtol": rtol, "atol": atol}


def add_exact(cases: Cases, name: str, f: Function, inputs: Tensors, attrs: dict[str, Any] | None = None) -> None:
    """Records a case that PyTorch computes in the inputs' own types, and that must agree to the bit."""

    def typed(x: torch.Tensor) -> dict[str, Any]:
        return encode(x) | {"dtype": name_of(x.dtype)}

    result = f(*inputs.values())
    ys = [result] if isinstance(result, torch.Tensor) else list(result)
    cases.lines.append({
        "name": name,
        "op": name.split("/")[0],
        "float": "float32",
        "attrs": attrs or {},
        "inputs": [{"name": key, **typed(x)} for key, x in inputs.items()],
        "outputs": [typed(y) for y in ys],
        "cotangents": [None] * len(ys),
    })


def add_conversion(cases: Cases, x: torch.Tensor, to: torch.dtype) -> None:
    add_exact(cases, f"to/{name_of(x.dtype)} to {name_of(to)}", lambda x: x.to(to), {"input": x}, {"dtype": name_of(to)})


def add_exact_floats(cases: Cases, half: torch.dtype) -> None:
    info, u = torch.finfo(half), ROUNDOFF[half]
    least = info.smallest_normal * 2 * u
    overflows = 2.0 ** math.floor(math.log2(info.max)) * (2 - u)
    ties = [1 + u, 1 + 3 * u, least / 2, least * 1.5, info.smallest_normal * (1 - u), overflows]
    edges = torch.tensor([*ties, 0, 0.1, least, info.max, math.inf, math.nan])
    edges = torch.cat([edges, edges.nextafter(torch.tensor(0.0)), edges.nextafter(torch.tensor(math.inf))])
    edges = torch.cat([edges, -edges])
    add_conversion(cases, edges, half)
    for to in (torch.float32, torch.bool, *(other for other in ROUNDOFF if other != half)):
        add_conversion(cases, edges.to(half), to)
    add_conversion(cases, torch.tensor([257, 259, 2049, -2051, 65519, 65520, 1 << 30]), half)
    add_conversion(cases, torch.tensor([-128.5, -0.5, 2.75, 127]).to(half), torch.int8)

    pair = {"input": torch.randn(37).to(half), "other": (torch.randn(37) * 9).to(half)}
    for op, attrs in {"add": {"alpha": 1}, "sub": {"alpha": 1}, "mul": {}, "div": {}}.items():
        add_exact(cases, f"{op}/{name_of(half)}", getattr(torch, op), pair, attrs)


def add_bytes(cases: Cases) -> None:
    def draw(*shape: int) -> torch.Tensor:
        return torch.randint(-128, 128, shape, dtype=torch.int8)

    x = torch.cat([torch.tensor([-128, 127, -128, 0], dtype=torch.int8), draw(33)])
    y = torch.cat([torch.tensor([127, 127, -128, -1], dtype=torch.int8), draw(33) | 1])
    for op, attrs in {"add": {"alpha": 1}, "mul": {}, "maximum": {}, "lt": {}, "remainder": {}, "fmod": {}}.items():
        add_exact(cases, f"{op}/int8", getattr(torch, op), {"input": x, "other": y}, attrs)
    add_exact(cases, "div/int8", torch.floor_divide, {"input": x, "other": y}, {"rounding_mode": "floor"})
    for op in ("neg", "abs", "sign", "relu", "sum", "amax", "amin", "argmax"):
        add_exact(cases, f"{op}/int8", getattr(torch, op), {"input": x})
    add_exact(cases, "cumsum/int8", lambda x: x.cumsum(0), {"input": x}, {"dim": 0})
    add_exact(cases, "sort/int8", lambda x: x.sort(stable=True), {"input": x}, {"dim": 0})
    add_conversion(cases, torch.tensor([200, -129, 256, 5]), torch.int8)
    for to in (torch.float32, torch.bfloat16, torch.int64, torch.bool):
        add_conversion(cases, x, to)
    add_exact(cases, "matmul/int32", torch.matmul, {"input": draw(9, 37).int() * 70_001, "other": draw(37, 19).int()})


def main() -> None:
    torch.manual_seed(0)
    cases = Cases()
    for half in ROUNDOFF:
        for case in wide_cases():
            add_rounded(cases, case, half)
        add_exact_floats(cases, half)
    add_bytes(cases)
    cases.save("narrow")


if __name__ == "__main__":
    main()
