"""Times ONNX models in onnxruntime, as main.go does in gradc."""

import argparse
import json
import math
import resource
import statistics
import time
from pathlib import Path

import numpy as np
import onnxruntime


def read_input(model: Path, port: onnxruntime.NodeArg) -> np.ndarray:
    file = model.parent / "inputs" / f"{port.name}.npy"
    if file.exists():
        return np.asarray(np.load(file))
    shape = [size if isinstance(size, int) else 1 for size in port.shape]
    return (np.arange(math.prod(shape), dtype=np.float32) / math.prod(shape)).reshape(shape)


def measure(model: Path, threads: int, seconds: float) -> None:
    start = time.perf_counter()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(model, options)
    inputs = {port.name: read_input(model, port) for port in session.get_inputs()}
    session.run(None, inputs)
    ready = time.perf_counter()
    times: list[float] = []
    while not times or time.perf_counter() - ready < seconds:
        before = time.perf_counter()
        session.run(None, inputs)
        times.append(time.perf_counter() - before)
    print(json.dumps({
        "model": str(model), "threads": threads, "median_ms": round(statistics.median(times) * 1e3, 4),
        "ready_s": round(ready - start, 3), "peak_kib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
    }))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("models", type=Path, nargs="+")
    args = parser.parse_args()
    for path in args.models:
        measure(path, args.threads, args.seconds)
