"""Writes the files of tensors that the tests read, with NumPy and PyTorch."""

import numpy as np
import torch
from safetensors.torch import save_file

counts = np.arange(6).reshape(2, 3)
codes = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]
arrays = {code: np.asfortranarray(counts.astype(">" + code)) for code in codes}
np.savez_compressed(
    "arrays.npz",
    allow_pickle=False,
    c8=np.asfortranarray((counts - 10j).astype(">c8")),
    c16=np.array(1 + 2j),
    b1=counts > 3,
    huge=np.array([2**63], "u8"),
    text=np.array(["a"]),
    **arrays,
)

types = ["bfloat16", "float16", "float32", "float64", "int8", "int16", "int32", "int64"]
types += ["uint8", "uint16", "uint32", "uint64"]
tensors = {name: torch.tensor(counts).to(getattr(torch, name)) for name in types}
tensors["bool"] = torch.tensor(counts > 3)
tensors["complex64"] = torch.tensor([1 + 2j])
tensors["empty"] = torch.zeros(0, 3)
for name in ["float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu"]:
    tensors[name] = torch.arange(256).to(torch.uint8).view(getattr(torch, name))
    tensors[name + ".want"] = tensors[name].float()
save_file(tensors, "tensors.safetensors")
