"""Writes recorded/*.onnx: small models, each with inputs and the outputs that onnxruntime gives for them.

Those are stored as initializers that no node uses, called "in:NAME" and "out:NAME".
It needs onnx, onnxruntime, scikit-learn and skl2onnx.
"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from numpy.typing import ArrayLike, NDArray
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization as quant
from skl2onnx import to_onnx
from sklearn import compose, impute, linear_model, neural_network, pipeline, preprocessing, svm

Array = NDArray[Any]
FOLDER = Path(__file__).parent / "recorded"
rng = np.random.default_rng(1)


def normal(*shape: int) -> Array:
    return np.asarray(rng.normal(size=shape), np.float32)


def scales(*shape: int) -> Array:
    return np.asarray(rng.uniform(0.01, 0.03, shape), np.float32)


def codes(dtype: str, *shape: int) -> Array:
    limits = np.iinfo(np.dtype(dtype))
    return np.asarray(rng.integers(limits.min, limits.max + 1, shape), dtype)


def ints(values: ArrayLike) -> Array:
    return np.array(values, np.int32)


def nibbles(elem: int, *shape: int) -> TensorProto:
    return helper.make_tensor("", elem, shape, codes("uint8", (int(np.prod(shape)) + 1) // 2).tobytes(), raw=True)


def record(name: str, model: onnx.ModelProto, inputs: dict[str, Array], classes: tuple[str, ...] = ()) -> None:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1  # with more, its LSTM quantizes each thread's rows apart
    options.add_session_config_entry("session.x64quantprecision", "1")
    outputs = ort.InferenceSession(model.SerializeToString(), options).run(None, inputs)
    for port, value in zip(model.graph.output, outputs):
        if isinstance(value, list):  # of ZipMap
            value = np.array([list(row.values()) for row in value], np.float32)
        if value.dtype == object:
            value = np.array([classes.index(label) for label in value], np.int64)
        model.graph.initializer.append(numpy_helper.from_array(value, "out:" + port.name))
    model.graph.initializer.extend(numpy_helper.from_array(value, "in:" + key) for key, value in inputs.items())
    del model.graph.value_info[:]
    onnx.save(model, FOLDER / f"{name}.onnx")


class Graph:
    """A model that is being written. Its outputs are those results that no node reads."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.data: list[TensorProto] = []
        self.inputs: dict[str, Array] = {}

    def input(self, value: Array) -> str:
        name = f"x{len(self.inputs)}"
        self.inputs[name] = value
        return name

    def name(self, arg: str | Array | TensorProto) -> str:
        if isinstance(arg, str):
            return arg
        self.data.append(arg if isinstance(arg, TensorProto) else numpy_helper.from_array(arg))
        self.data[-1].name = f"w{len(self.data)}"
        return str(self.data[-1].name)

    def many(self, op: str, wanted: str, *args: str | Array | TensorProto, **attrs: object) -> list[str]:
        """Adds a node, with an output for each y in wanted. "ms." and "ml." name a domain."""
        prefix, _, op = op.rpartition(".")
        domain = {"": "", "ms": "com.microsoft", "ml": "ai.onnx.ml"}[prefix]
        outputs = [f"{op}{len(self.nodes)}_{i}" if mark == "y" else "" for i, mark in enumerate(wanted)]
        self.nodes.append(helper.make_node(op, [self.name(arg) for arg in args], outputs, domain=domain, **attrs))
        return outputs

    def __call__(self, op: str, *args: str | Array | TensorProto, **attrs: object) -> str:
        return self.many(op, "y", *args, **attrs)[0]

    def model(self, opset: int = 21) -> onnx.ModelProto:
        read = {name for node in self.nodes for name in node.input} | {""}
        outputs = [onnx.ValueInfoProto(name=name) for node in self.nodes for name in node.output if name not in read]
        inputs = [
            helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape) for k, v in self.inputs.items()
        ]
        opsets = [helper.make_opsetid(*pair) for pair in [("", opset), ("com.microsoft", 1), ("ai.onnx.ml", 4)]]
        return helper.make_model(
            helper.make_graph(self.nodes, "g", inputs, outputs, self.data), opset_imports=opsets, ir_version=10
        )

    def record(self, name: str) -> None:
        record(name, self.model(), self.inputs)


def quantize_linear() -> None:
    g = Graph()
    x = g.input(normal(3, 7, 5))
    g("QuantizeLinear", x, scales())
    g("QuantizeLinear", x, scales(7), codes("int8", 7))
    g("QuantizeLinear", x, scales(3, 3, 5), codes("uint8", 3, 3, 5), block_size=3)
    g("QuantizeLinear", g.input(np.arange(-4, 4, dtype=np.float32) + 0.5), np.array(1, np.float32), np.array(1, np.int8))
    scale, zero = g.name(scales(5) * 10), g.name(nibbles(TensorProto.INT4, 5))
    g("DequantizeLinear", g("QuantizeLinear", x, scale, zero, axis=-1), scale, zero, axis=-1)
    g("DequantizeLinear", g.input(codes("uint8", 4, 3)), scales(4), codes("uint8", 4), axis=0)
    g("DequantizeLinear", ints([-70000, 3, 1 << 20]), scales(3), axis=0)
    g("DequantizeLinear", nibbles(TensorProto.UINT4, 5, 17), scales(5, 3), nibbles(TensorProto.UINT4, 5, 3), block_size=8)
    g(
        "MatMul",
        g.input(normal(3, 32)),
        g("DequantizeLinear", nibbles(TensorProto.INT4, 32, 18), scales(2, 18), axis=0, block_size=16),
    )
    short = g.input(normal(2, 21))
    g(
        "MatMul",
        short,
        g(
            "DequantizeLinear",
            nibbles(TensorProto.UINT4, 21, 5),
            scales(3, 5),
            nibbles(TensorProto.UINT4, 3, 5),
            axis=0,
            block_size=8,
        ),
    )
    g("Gemm", short, g("DequantizeLinear", codes("int8", 21, 5), scales(2, 5), codes("int8", 2, 5), axis=0, block_size=16))
    g("MatMul", short, g("DequantizeLinear", nibbles(TensorProto.INT4, 21, 5), scales(5)))
    for value in [normal(2, 9), abs(normal(5)), -abs(normal(5)), np.zeros(3, np.float32)]:
        g.many("DynamicQuantizeLinear", "yyy", g.input(value))
    g.record("quantize_linear")


def integer_products() -> None:
    # Full-range U8 times I8 is left out, since onnxruntime's AVX2 kernel saturates there.
    g = Graph()
    a, zero = g.input(codes("uint8", 2, 5, 19)), g.input(codes("uint8"))
    g("MatMulInteger", a, codes("uint8", 19, 6), zero, codes("uint8", 6))
    g("MatMulInteger", a, codes("int8", 2, 19, 3) // 2, zero)
    g("MatMulInteger", g.input(codes("int8", 19)), codes("int8", 19, 4), codes("int8"), codes("int8"))
    g(
        "QLinearMatMul",
        a,
        scales(),
        zero,
        codes("int8", 19, 6) // 2,
        scales(6),
        np.zeros(6, np.int8),
        scales() * 9,
        codes("uint8"),
    )
    g("ms.MatMulIntegerToFloat", a, codes("uint8", 19, 6), scales(), scales(6), zero, codes("uint8", 6), normal(6))
    g("ms.DynamicQuantizeMatMul", g.input(normal(4, 19)), codes("int8", 19, 6) // 2, scales(6), "", normal(6))
    row = g.input(codes("uint8", 19, 3))
    gemm = [
        row,
        g.name(scales()),
        zero,
        g.name(codes("uint8", 4, 19)),
        g.name(scales(4)),
        g.name(codes("uint8", 4)),
        g.name(ints([900, -5, 0, 77])),
    ]
    g("ms.QGemm", *gemm, transA=1, transB=1, alpha=0.5)
    g("ms.QGemm", *gemm, scales() * 9, codes("uint8"), transA=1, transB=1)
    image = g.input(codes("uint8", 2, 4, 6, 5))
    g("ConvInteger", image, codes("uint8", 6, 2, 3, 2), zero, codes("uint8"), group=2, pads=[1, 0, 2, 1], strides=[2, 1])
    weight = [g.name(codes("int8", 3, 4, 3, 3) // 2), g.name(scales(3)), g.name(np.zeros(3, np.int8))]
    result = [g.name(scales() * 9), g.name(codes("uint8")), g.name(ints([5000, -300, 0]))]
    g("QLinearConv", image, scales(), codes("uint8"), *weight, *result, auto_pad="SAME_UPPER")
    last = g.input(codes("uint8", 1, 5, 6, 4))
    g("ms.NhwcMaxPool", g("ms.QLinearConv", last, scales(), zero, *weight, *result, channels_last=1), kernel_shape=[2, 2])
    g.record("integer_products")


def qlinear() -> None:
    g = Graph()

    def triple(*shape: int) -> list[str]:
        return [g.input(codes("uint8", *shape)), g.name(scales()), g.name(np.array(rng.integers(100, 150), np.uint8))]

    a, b, result = triple(2, 3, 4, 4), triple(2, 3, 4, 4), triple()[1:]
    g("ms.QLinearAdd", *a, *triple(4), *result)
    g("ms.QLinearMul", *a, *b, *result)
    g("ms.QLinearSigmoid", *a, *result)
    g("ms.QLinearLeakyRelu", *a, *result, alpha=0.2)
    g("ms.QLinearSoftmax", *a, np.array(1 / 256, np.float32), np.array(0, np.uint8), axis=1, opset=13)
    g("ms.QLinearAveragePool", *a, *result, kernel_shape=[2, 2], pads=[1, 1, 0, 0])
    g("ms.QLinearGlobalAveragePool", *a, *result, channels_last=1)
    g("ms.QLinearConcat", *result, *a, *b, axis=2)
    g("ms.QLinearWhere", g.input(normal(4) > 0), *a, *b, *result)
    g.record("qlinear")


def blocks() -> None:
    g = Graph()
    x = g.input(normal(2, 3, 40))
    cases: list[tuple[int, str | Array]] = [
        (4, ""),
        (4, codes("uint8", 5, 2)),
        (4, normal(5, 3)),
        (8, codes("uint8", 5, 3)),
        (2, ""),
    ]
    for bits, zeros in cases:
        g(
            "ms.MatMulNBits",
            x,
            codes("uint8", 5, 3, 2 * bits),
            scales(5, 3),
            zeros,
            "",
            normal(5),
            K=40,
            N=5,
            bits=bits,
            block_size=16,
        )
    g("ms.MatMulNBits", g.input(normal(1, 64)), codes("uint8", 9, 2, 16), scales(18), K=64, N=9, bits=4, block_size=32)
    row = g.input(normal(1, 1, 20))
    for bits in (2, 4, 8):
        zeros = codes("uint8", 3, (2 * bits + 7) // 8)
        g("ms.MatMulNBits", row, codes("uint8", 3, 2, 2 * bits), scales(6), zeros, K=20, N=3, bits=bits, block_size=16)
    index = g.input(np.array([[3, -1], [0, 17]], np.int64))
    g(
        "ms.GatherBlockQuantized",
        nibbles(TensorProto.INT4, 18, 20),
        index,
        scales(18, 2),
        nibbles(TensorProto.INT4, 18, 2),
        block_size=16,
    )
    g("ms.GatherBlockQuantized", nibbles(TensorProto.UINT4, 18, 3), index, scales(2, 3), block_size=16, quantize_axis=0)
    g("ms.GatherBlockQuantized", codes("uint8", 18, 16), index, scales(18, 2), block_size=16)
    g("ms.GatherBlockQuantized", codes("uint8", 18, 16), index, scales(18, 2), codes("uint8", 18, 1), block_size=16)
    g("ms.GatherBlockQuantized", codes("uint8", 18, 16), index, scales(18, 1), block_size=16, bits=8)
    g.record("blocks")


def fused() -> None:
    g = Graph()
    x, skip = g.input(normal(2, 3, 6)), g.input(normal(2, 3, 6))
    g("ms.Gelu", x)
    g("ms.BiasGelu", x, normal(6))
    g("ms.FastGelu", x, normal(6))
    g("ms.QuickGelu", x)
    g("SimplifiedLayerNormalization", x, normal(6), epsilon=0.1)
    g.many("ms.SkipLayerNormalization", "y--y", x, skip, normal(6), normal(6), normal(6))
    g.many("ms.SkipSimplifiedLayerNormalization", "y--y", x, skip, normal(6), normal(6), epsilon=0.1)
    g("ms.FusedMatMul", x, skip, transB=1, alpha=0.3)
    g("ms.FusedMatMul", x, skip, transA=1, transBatchA=1, transBatchB=1)
    g("ms.FusedGemm", g.input(normal(3, 4)), normal(5, 4), normal(5), transB=1, activation="LeakyRelu", activation_alpha=0.3)
    g("ms.FusedConv", x, normal(3, 3, 1), normal(3), skip, activation="Clip", activation_params=[-0.5, 1.0])
    ids, mask = g.input(ints([[4, 0, 2], [1, 1, 3]])), g.input(ints([[1, 1, 1], [1, 0, 0]]))
    g.many("ms.EmbedLayerNormalization", "yyy", ids, mask, normal(5, 6), normal(4, 6), normal(2, 6), normal(6), normal(6), mask)
    g.many(
        "ms.EmbedLayerNormalization", "yy", ids, "", normal(5, 6), normal(4, 6), "", normal(6), normal(6), "", ints([[3, 1, 0]])
    )
    tables = [codes("uint8", *shape) for shape in [(5, 6), (4, 6), (2, 6), (6,), (6,)]]
    g.many(
        "ms.QEmbedLayerNormalization",
        "yy",
        ids,
        mask,
        *tables,
        mask,
        *[scales() for _ in tables],
        *[codes("uint8") for _ in tables],
    )
    g.record("fused")


def attention() -> None:
    g = Graph()
    x, weight, bias = g.input(normal(2, 3, 8)), g.name(normal(8, 24) / 3), g.name(normal(24))
    padding, past = g.input(ints([[1, 1, 1], [1, 1, 0]])), g.input(normal(2, 2, 2, 2, 4))
    for mask in [
        padding,
        g.input(ints([3, 1])),
        g.input(ints([3, 3, 0, 1])),
        g.input(ints(rng.integers(0, 2, (2, 3, 3)) | np.eye(3, dtype=int))),
    ]:
        g("ms.Attention", x, weight, bias, mask, num_heads=2)
    g.many("ms.Attention", "yy", x, weight, bias, "", past, num_heads=2, unidirectional=1)
    g("ms.Attention", x, weight, bias, "", "", normal(1, 2, 3, 3), num_heads=2, qkv_hidden_sizes=[6, 6, 12], scale=0.2)
    g(
        "ms.QAttention",
        g.input(codes("uint8", 2, 3, 8)),
        codes("int8", 8, 24) // 2,
        bias,
        scales(),
        scales(24),
        padding,
        codes("uint8"),
        num_heads=2,
    )
    k, v, cache = g.input(normal(2, 3, 8)), g.input(normal(2, 3, 8)), g.input(normal(2, 2, 5, 4))
    g("ms.MultiHeadAttention", x, k, v, bias, padding, normal(2, 2, 3, 3), num_heads=2)
    g.many("ms.MultiHeadAttention", "yyy", x, k, v, bias, "", "", cache, cache, num_heads=2, unidirectional=1)
    g("ms.MultiHeadAttention", x, cache, cache, bias, num_heads=2)
    g("ms.RotaryEmbedding", x, g.input(np.array([2], np.int64)), normal(6, 2), normal(6, 2))
    positions = g.input(np.array([[0, 1, 2], [5, 3, 3]], np.int64))
    g("ms.RotaryEmbedding", x, positions, normal(6, 2), normal(6, 2), interleaved=1, num_heads=1, rotary_embedding_dim=4)
    g.record("attention")


def grouped_attention() -> None:
    g = Graph()
    heads = {"num_heads": 4, "kv_num_heads": 2}
    cos, sin = g.name(normal(8, 8)), g.name(normal(8, 8))

    def step(batch: int, new: int, past: int, last: list[int]) -> list[str]:
        qkv = [g.input(normal(batch, new, 16 * n) / 2) for n in (4, 2, 2)]
        caches = [g.input(normal(batch, 2, past, 16)) for _ in range(2)]
        return [*qkv, *caches, g.input(ints(last)), g.name(ints(max(last) + 1))]

    g.many("ms.GroupQueryAttention", "yyy", *step(2, 1, 3, [3, 1]), cos, sin, do_rotary=1, **heads)
    chunk = step(1, 2, 3, [4])
    g.many(
        "ms.GroupQueryAttention",
        "yyy",
        *chunk,
        cos,
        sin,
        do_rotary=1,
        rotary_interleaved=1,
        local_window_size=2,
        softcap=0.5,
        **heads,
    )
    g.many(
        "ms.GroupQueryAttention",
        "yyy",
        *chunk,
        cos,
        sin,
        np.array([[6, 2]], np.int64),
        normal(1, 1, 2, 5),
        normal(4),
        do_rotary=1,
        **heads,
    )
    packed = g.input(normal(1, 3, 128) / 2)
    g.many(
        "ms.GroupQueryAttention",
        "yyy",
        packed,
        "",
        "",
        "",
        "",
        ints([2]),
        ints(3),
        cos,
        sin,
        np.array([[4, 1, 1]], np.int64),
        do_rotary=1,
        smooth_softmax=1,
        **heads,
    )
    g.record("grouped_attention")


class Calibration(quant.CalibrationDataReader):
    def __init__(self, inputs: dict[str, Array]) -> None:
        self.rest = iter([inputs])

    def get_next(self) -> dict[str, Array] | None:
        return next(self.rest, None)


def quantizer() -> None:
    """Records what onnxruntime's quantizer makes of a small network, in each of its formats."""
    g = Graph()
    x = g("Relu", g("Conv", g.input(normal(2, 3, 6, 6)), normal(4, 3, 3, 3) / 5, normal(4), pads=[1, 1, 1, 1]))
    x = g("Add", x, g("Conv", x, normal(4, 1, 3, 3) / 3, group=4, pads=[1, 1, 1, 1]))
    x = g("Flatten", g("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]))
    g("MatMul", g("Gemm", x, normal(7, 36) / 6, normal(7), transB=1), normal(7, 3))
    recurrent = Graph()
    recurrent.many(
        "LSTM",
        "yyy",
        recurrent.input(normal(4, 2, 5)),
        normal(2, 12, 5),
        normal(2, 12, 3),
        normal(2, 24),
        hidden_size=3,
        direction="bidirectional",
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"

        def typed(graph: Graph) -> onnx.ModelProto:
            return onnx.shape_inference.infer_shapes(graph.model())

        for name, form, activations in [
            ("qdq", quant.QuantFormat.QDQ, quant.QuantType.QInt8),
            ("qoperator", quant.QuantFormat.QOperator, quant.QuantType.QUInt8),
        ]:
            quant.quantize_static(
                typed(g),
                path,
                Calibration(g.inputs),
                quant_format=form,
                activation_type=activations,
                per_channel=True,
                reduce_range=True,
            )
            record(name, onnx.load(path), g.inputs)
        quant.quantize_dynamic(typed(g), path, weight_type=quant.QuantType.QUInt8)
        record("dynamic", onnx.load(path), g.inputs)
        quant.quantize_dynamic(typed(recurrent), path, per_channel=True, reduce_range=True)
        record("dynamic_lstm", onnx.load(path), recurrent.inputs)


def scikit_learn() -> None:
    x = normal(30, 4)
    x[:, 3] = rng.integers(0, 3, 30)
    gaps = np.where(rng.uniform(size=x.shape) < 0.2, np.float32("nan"), x)
    labels, names = x[:, :3].argmax(1), ("cat", "dog", "émeu")
    chain = pipeline.make_pipeline
    columns = compose.make_column_transformer(
        (preprocessing.RobustScaler(), [0, 1]),
        (preprocessing.Binarizer(threshold=0.3), [2]),
        (preprocessing.OneHotEncoder(), [3]),
        (preprocessing.OrdinalEncoder(), [3]),
    )
    cases = {
        "imputed_ridge": (chain(impute.SimpleImputer(), preprocessing.StandardScaler(), linear_model.Ridge()), gaps, x[:, :2]),
        "binary_logistic": (chain(preprocessing.Normalizer(), linear_model.LogisticRegression()), x, (labels > 0) * 7),
        "named_logistic": (chain(preprocessing.Normalizer("l1"), linear_model.LogisticRegression()), x, np.array(names)[labels]),
        "named_perceptron": (
            chain(preprocessing.MinMaxScaler(), neural_network.MLPClassifier((5,), random_state=0)),
            x,
            np.array(names)[labels],
        ),
        "columns": (chain(columns, linear_model.RidgeClassifier()), x, labels),
        "sgd": (
            chain(preprocessing.Normalizer("max"), linear_model.SGDClassifier(loss="modified_huber", random_state=0)),
            x,
            labels,
        ),
        "svr": (svm.SVR(), x, x[:, 0]),
        "one_class": (svm.OneClassSVM(kernel="sigmoid"), x, labels),
        "svc": (svm.SVC(kernel="poly", coef0=1, decision_function_shape="ovo"), x, np.array(names)[labels]),
        "binary_svc": (svm.SVC(kernel="linear"), x, (labels > 0) * 7),
        "poisson": (
            chain(preprocessing.PolynomialFeatures(), preprocessing.MaxAbsScaler(), linear_model.PoissonRegressor()),
            x,
            labels,
        ),
    }
    for name, (model, data, target) in cases.items():
        record("sklearn_" + name, to_onnx(model.fit(data, target), data[:1]), {"X": data[:6]}, names)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for write in [
        quantize_linear,
        integer_products,
        qlinear,
        blocks,
        fused,
        attention,
        grouped_attention,
        quantizer,
        scikit_learn,
    ]:
        rng = np.random.default_rng(1)
        write()
