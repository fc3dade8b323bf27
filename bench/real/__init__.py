"""The seven real workloads, in PyTorch and in JAX. README.md describes them."""
