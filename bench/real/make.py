"""Writes the real workloads' weights and batches, 560 MiB in all. Run it in bench/ as: python -m real.make DIR"""

import os
import sys
import zlib

import torch
from safetensors.torch import save_file

from .torch_models import MODELS

folder = sys.argv[1]
os.makedirs(folder, exist_ok=True)
with torch.no_grad():
    for name, kind in MODELS.items():
        torch.manual_seed(zlib.crc32(name.encode()))
        model = kind()
        model.initialise()
        save_file(model.state_dict(), f"{folder}/{name}.safetensors")
        save_file(model.batch(), f"{folder}/{name}.batch.safetensors")
