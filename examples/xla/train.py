"""Trains a step that gradc exported, on whatever device JAX has.

It starts from a gradc checkpoint, and writes one that gradc loads and can go on
training. Each input of the step is a .npy or IDX file, gzipped or not, with its
examples along the first axis. docs/stablehlo.md shows a whole run.
"""

import argparse
import gzip
import json
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.extend.backend import get_compile_options
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

jax.config.update("jax_enable_x64", True)  # or 64-bit arguments are narrowed

DTYPES = {"f32": np.float32, "f64": np.float64, "i32": np.int32, "i64": np.int64, "u8": np.uint8, "bool": np.bool_}
DTYPES |= {"bf16": jax.numpy.bfloat16, "f16": np.float16, "i8": np.int8}
HEADER = "// gradc: "

Port = dict[str, Any]  # a role, a name, a dtype and a shape
Values = dict[tuple[str, str], Any]  # arrays, by role and name


class Step:
    """An exported function, compiled by XLA for the first device."""

    def __init__(self, text: str) -> None:
        header = text.partition("\n")[0]
        if not header.startswith(HEADER):
            raise ValueError("the step is not a file that gradc export wrote")
        about = json.loads(header.removeprefix(HEADER))
        self.name: str = about["func"]
        self.params: list[Port] = about["params"]
        self.results: list[Port] = about["results"]
        self.checks: list[str] = about.get("checks", [])
        self.device = jax.devices()[0]
        options = get_compile_options(1, 1)  # without JAX's own, a maximum on the CPU drops NaNs
        self.executable = self.device.client.compile_and_load(text, [self.device], options)

    def __call__(self, values: Values) -> Values:
        """Returns the results, still on the device, or raises the check that failed."""
        args = [jax.device_put(values[p["role"], p["name"]], self.device) for p in self.params]
        results = {(p["role"], p["name"]): r for p, r in zip(self.results, self.executable.execute(args))}
        if status := int(results.get(("status", "status"), 0)):
            raise ValueError(f"{self.name}: {self.checks[status - 1]}")
        return results


def read_array(path: str) -> np.ndarray:
    if path.lower().endswith(".npy"):
        return np.asarray(np.load(path))
    data = Path(path).read_bytes()
    if data.startswith(b"\x1f\x8b"):
        data = gzip.decompress(data)
    if len(data) < 4 or not data.startswith(b"\0\0\x08"):
        raise ValueError(f"{path} is neither .npy nor an IDX file of bytes")
    return np.frombuffer(data, np.uint8, offset=4 + 4 * data[3]).reshape(np.frombuffer(data, ">u4", data[3], 4))


def read_inputs(ports: list[Port], given: list[str]) -> list[np.ndarray]:
    """Returns the examples for each input, in its type and with its shape."""
    paths = dict(item.partition("=")[::2] for item in given)
    if sorted(paths) != sorted(p["name"] for p in ports) or not ports:
        raise ValueError("give --input NAME=FILE for each of: " + ", ".join(p["name"] for p in ports))
    arrays: list[np.ndarray] = []
    for p in ports:
        path, shape, dtype = paths[p["name"]], p["shape"], DTYPES[p["dtype"]]
        a = read_array(path)
        if not shape or a.ndim == 0 or len(a) < shape[0] or math.prod(a.shape[1:]) != math.prod(shape[1:]):
            raise ValueError(f"{path}, of shape {list(a.shape)}, does not divide into batches of shape {shape}")
        if not np.can_cast(a.dtype, dtype, "same_kind"):
            raise ValueError(f"{path} holds {a.dtype}, but {p['name']} is {p['dtype']}")
        arrays.append(a.astype(dtype).reshape(-1, *shape[1:]))
    if len({(len(a), p["shape"][0]) for a, p in zip(arrays, ports)}) > 1:
        raise ValueError("the inputs differ in their numbers of examples, or in their batch sizes")
    return arrays


def batches(ports: list[Port], arrays: list[np.ndarray], rng: np.random.Generator) -> Iterator[Values]:
    """Yields shuffled batches. The step has one size, so a short last batch is dropped."""
    size, order = ports[0]["shape"][0], rng.permutation(len(arrays[0]))
    for end in range(size, len(order) + 1, size):
        yield {("input", p["name"]): a[order[end - size : end]] for p, a in zip(ports, arrays)}


def train(args: argparse.Namespace) -> None:
    if not Path(args.save).parent.is_dir():
        raise ValueError(f"the folder of {args.save} does not exist")
    step = Step(Path(args.step).read_text(encoding="utf-8"))
    ports = [p for p in step.params if p["role"] == "input"]
    arrays = read_inputs(ports, args.input)
    with safe_open(args.load, "numpy") as file:
        metadata: dict[str, str] = file.metadata() or {}
        variables: Values = {("variable", name): file.get_tensor(name) for name in file.keys()}
    for p in step.params + step.results:
        a = variables.get(("variable", p["name"]))
        if p["role"] == "variable" and (a is None or list(a.shape) != p["shape"] or a.dtype != DTYPES[p["dtype"]]):
            raise ValueError(f"{args.load} has no {p['name']} of type {p['dtype']}{p['shape']}")

    # Random draws depend on the seed and on the count of calls, as they do in gradc.
    seed, calls = json.loads(metadata.get("gradc.seed", "0")), json.loads(metadata.get("gradc.calls", "{}"))
    count = calls.get(step.name, 0)
    print("device:", step.device.device_kind)
    rng = np.random.default_rng(count)
    for epoch in range(args.epochs):
        scalars: dict[str, list[float]] = {}
        for batch in batches(ports, arrays, rng):
            results = step(variables | batch | {("key", "key"): np.array([seed, count], np.int64)})
            count += 1
            for (role, name), value in results.items():
                if role == "variable":
                    variables[role, name] = value
                elif role == "output" and value.ndim == 0:
                    scalars.setdefault(name, []).append(float(value))
        print(f"epoch {epoch + 1}/{args.epochs}", *(f"{name} {np.mean(all):.6g}" for name, all in scalars.items()))

    if "gradc.calls" in metadata:
        metadata["gradc.calls"] = json.dumps(calls | {step.name: count})
    partial = Path(args.save + ".partial")
    save_file({name: np.array(value) for (_, name), value in variables.items()}, partial, metadata)
    partial.replace(args.save)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", help="the .mlir file")
    parser.add_argument("--load", required=True, help="the checkpoint to start from")
    parser.add_argument("--save", required=True, help="the checkpoint to write")
    parser.add_argument("--input", action="append", default=[], metavar="NAME=FILE", help="the examples for an input")
    parser.add_argument("--epochs", type=int, default=1)
    try:
        train(parser.parse_args())
    except (OSError, EOFError, ValueError, SafetensorError) as error:
        sys.exit(f"train.py: {error}")


if __name__ == "__main__":
    main()
