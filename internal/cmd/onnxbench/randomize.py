"""Gives random weights to ONNX models that have one constant for each whole tensor.

The timing models of ONNX's own tests are small files, in which a ConstantOfShape makes each
weight. A compiler may keep just that one number, so they say nothing about real weights.
"""

import argparse
import math
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper


def random_weight(rng: np.random.Generator, shape: list[int], constant: float) -> np.ndarray:
    if len(shape) < 2:  # a bias or a norm's statistic, which keeps its sign and about its size
        return (constant * rng.uniform(0.5, 1.5, shape)).astype(np.float32)
    return (rng.standard_normal(shape) / math.sqrt(math.prod(shape[1:]))).astype(np.float32)


def randomize(graph: onnx.GraphProto) -> None:
    rng = np.random.default_rng(0)
    stored = {tensor.name: tensor for tensor in graph.initializer}
    for node in list(graph.node):
        if node.op_type != "ConstantOfShape" or node.input[0] not in stored:
            continue
        shape = numpy_helper.to_array(stored[node.input[0]]).tolist()
        constant = numpy_helper.to_array(node.attribute[0].t).item()
        graph.initializer.append(numpy_helper.from_array(random_weight(rng, shape, constant), node.output[0]))
        graph.node.remove(node)
    # These files list their initializers as inputs too, which would let a caller replace them.
    for port in [port for port in graph.input if port.name in stored]:
        graph.input.remove(port)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="the folder for the new files")
    parser.add_argument("models", type=Path, nargs="+")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    for path in args.models:
        model = onnx.load(path)
        randomize(model.graph)
        model.ir_version = max(model.ir_version, 4)  # the first in which an initializer need not be an input
        onnx.save(model, args.out / path.name)
