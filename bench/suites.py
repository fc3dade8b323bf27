"""The workloads, who runs each, and which losses are right."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
DATA = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "gradc-bench"

PEERS = ["torch", "torch-compile", "jax", "onnxruntime"]
GO_PEERS = ["gomlx", "gorgonia", "gonum"]
PRECISIONS = ["f32", "bf16"]
SMALL = ["tiny", "mlp", "cnn", "gpt", "lstm", "cosine", "patch", "partial", "infer1", "gemm"]
REAL = ["resnet", "mobile", "bert", "longctx", "lora", "gnn", "decode"]
MIXED = ["resnet", "mobile", "bert", "longctx", "lora"]  # those that also run in bf16
SUITES = {"small": SMALL, "real": REAL}

# Against float32, PyTorch's autocast moves a loss by at most 1.4e-3, and leaving out the updates
# moves one by at least 1.5e-2. This is a factor of three from each.
BF16_RTOL = 5e-3


def applies(peer: str, workload: str, precision: str = "f32") -> bool:
    if precision == "bf16":
        return workload in MIXED and peer in ("torch", "torch-compile")
    some = {"onnxruntime": ["infer1", "gemm"], "jax": [*SMALL, "gnn"],
            "gomlx": SMALL, "gorgonia": ["tiny", "mlp", "infer1", "gemm"], "gonum": ["gemm"]}
    return peer not in some or workload in some[peer]


@dataclass
class Reference:
    losses: dict[str, float]  # by the name that a result gives each
    rtol: float
    flops: int


def references() -> dict[str, Reference]:
    entries = json.loads((HERE / "reference.json").read_text()) | json.loads((HERE / "real" / "reference.json").read_text())
    return {name: Reference({k: v for k, v in e.items() if k.startswith("loss")}, e["rtol"], e.get("flops", 0))
            for name, e in entries.items()}
