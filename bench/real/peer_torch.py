"""Runs a real workload in PyTorch, eager or under torch.compile."""

import argparse

import torch
from safetensors.torch import load_file

import on_device

from .torch_models import MODELS
from .torch_workload import Steps


def build(args: argparse.Namespace) -> Steps:
    """Returns step(i), and the loss as a function of i and that step's result."""
    torch.set_flush_denormal(True)
    torch.set_num_threads(args.threads)
    torch.set_num_interop_threads(1)

    model = MODELS[args.workload]()
    model.load_state_dict(load_file(f"{args.dir}/{args.workload}.safetensors"))
    batch = {k: a.clone() for k, a in load_file(f"{args.dir}/{args.workload}.batch.safetensors").items()}
    if args.device:
        on_device.configure()
        model.to(args.device)
        batch = {k: a.to(args.device) for k, a in batch.items()}
    if model.channels_last:
        model.to(memory_format=torch.channels_last)
        batch = {k: a.contiguous(memory_format=torch.channels_last) if a.dim() == 4 else a for k, a in batch.items()}

    model.bf16 = args.precision == "bf16"
    if args.peer == "torch-compile":
        from torch._functorch import config as autograd_config
        from torch._inductor import compile_fx, config  # noqa: F401 (imports are no part of compile_ms)

        config.cpp.enable_floating_point_contract_flag = "fast"
        if model.bf16:
            autograd_config.backward_pass_autocast = "off"  # as in Workload.gradients
        model.accelerate()
    step, loss_of = model.steps(batch)
    return on_device.with_copies(step, list(batch.values())) if args.device else step, loss_of
