"""Checks each NAME.onnx of a folder, and runs it in onnxruntime.

Its inputs are NAME.in0.npy and so on, and the outputs to expect NAME.out0.npy and so on.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime


def with_float_ports(model: onnx.ModelProto) -> onnx.ModelProto:
    """Puts casts around a model's bfloat16 inputs and outputs, which NumPy and its files have as float32."""
    graph, weights = model.graph, {t.name for t in model.graph.initializer}
    for ports, inward in ((graph.input, True), (graph.output, False)):
        for port in ports:
            if port.type.tensor_type.elem_type != onnx.TensorProto.BFLOAT16 or port.name in weights:
                continue
            inner, port.name = port.name, port.name + ".float"
            port.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
            if inward:
                graph.node.insert(0, onnx.helper.make_node("Cast", [port.name], [inner], to=onnx.TensorProto.BFLOAT16))
            else:
                graph.node.append(onnx.helper.make_node("Cast", [inner], [port.name], to=onnx.TensorProto.FLOAT))
    return model


def check(path: Path) -> None:
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    if path.name.startswith("random"):  # onnxruntime 1.24's rewrites change the results of some of these
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(with_float_ports(onnx.load(path)).SerializeToString(), options)
    if not path.name.startswith("random"):
        assert session.get_modelmeta().custom_metadata_map == {"classes": "a,b,c"}, "the metadata is lost"
    inputs = {port.name: np.load(path.with_suffix(f".in{i}.npy")) for i, port in enumerate(session.get_inputs())}
    for i, got in enumerate(session.run(None, inputs)):
        want = np.load(path.with_suffix(f".out{i}.npy"))
        tolerance = 1e-4 * np.abs(want).max(initial=1) if want.dtype.kind == "f" else 0
        if want.dtype.kind == "i":  # which assert_allclose would round to floats
            np.testing.assert_array_equal(got, want, err_msg=f"output {i}")
        np.testing.assert_allclose(got, want, rtol=0, atol=tolerance, strict=True, err_msg=f"output {i}")


def main() -> int:
    paths = sorted(Path(sys.argv[1]).glob("*.onnx"))
    failures = 0
    for path in paths:
        try:
            check(path)
        except Exception as error:  # onnxruntime's errors share no other class
            failures += 1
            print(f"{path.name}: {' '.join(str(error).split())[:300]}")
    print(f"{len(paths) - failures} of {len(paths)} files agree")
    return int(failures > 0 or not paths)


if __name__ == "__main__":
    sys.exit(main())
