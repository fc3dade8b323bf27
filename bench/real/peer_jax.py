"""Trains gnn in JAX: one jitted step of Adam, with its state donated and the batch as an argument."""

import argparse
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from safetensors.numpy import load_file

Arrays = dict[str, Array]
State = tuple[Arrays, Arrays, Arrays, Array]  # the parameters, Adam's two moments, and the count of steps
RATE = 0.01


def linear(p: Arrays, name: str, x: Array) -> Array:
    y = x @ p[name + ".weight"]
    return y + p[name + ".bias"] if name + ".bias" in p else y


def gnn(p: Arrays, x: Array, src: Array, dst: Array, weight: Array, y: Array) -> Array:
    h = jax.nn.relu(linear(p, "encode", x))
    for i in range(2):
        messages = h.at[src].get(mode="promise_in_bounds", wrap_negative_indices=False) * weight
        total = jax.ops.segment_sum(messages, dst, len(h), mode="promise_in_bounds")
        h = jax.nn.relu(linear(p, f"own.{i}", h) + linear(p, f"neighbours.{i}", total))
    return -jnp.where(y[:, None] == jnp.arange(16), jax.nn.log_softmax(linear(p, "head", h)), 0).sum() / len(y)


def build(args: argparse.Namespace) -> tuple[Callable[[int], float], Callable[[int, float], float]]:
    """Returns step(i), and the loss as a function of i and that step's result."""
    stem = f"{args.dir}/{args.workload}"
    params = {k: jnp.array(np.ascontiguousarray(a.T)) for k, a in load_file(f"{stem}.safetensors").items()}
    batch = {k: jnp.array(a) for k, a in load_file(f"{stem}.batch.safetensors").items()}
    state = params, jax.tree.map(jnp.zeros_like, params), jax.tree.map(jnp.zeros_like, params), jnp.zeros(())

    def adam(state: State, batch: Arrays) -> tuple[State, Array]:
        p, m, v, k = state
        loss, g = jax.value_and_grad(gnn)(p, **batch)
        k += 1
        m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, g)
        v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, g)
        first, second = -jnp.expm1(k * float(np.log(0.9))), -jnp.expm1(k * float(np.log(0.999)))
        p = jax.tree.map(lambda p, m, v: p - RATE / first * m / (jnp.sqrt(v / second) + 1e-8), p, m, v)
        return (p, m, v, k), loss

    jitted = jax.jit(adam, donate_argnums=0)

    def step(_: int) -> float:
        nonlocal state
        state, loss = jitted(state, batch)
        return float(loss)  # the outputs become ready together

    return step, lambda _, loss: loss
