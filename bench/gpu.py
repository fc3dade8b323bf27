#!/usr/bin/env python3
"""Times gradc against PyTorch on one GPU, eager and compiled, and prints Markdown tables.

    bench/gpu.py --pack DIR    where Go is: puts this script, gradc's side and the data in DIR
    python3 DIR/gpu.py         where the GPU is, with a Python that has PyTorch, numpy and safetensors

Both sides compute in float32, without TF32. In every step they copy the batch from the host, and the
result to it. It exits 1 if a run fails or a loss is wrong.
"""

from __future__ import annotations

import sys

sys.dont_write_bytecode = True

import argparse
import os
import shlex
import shutil
import statistics
import subprocess
from pathlib import Path

import compare
from report import OURS, Row, ratio, report
from suites import DATA, HERE, REAL, SMALL, references

PROGRAM = "gradc-bench"
PEERS = ["torch", "torch-compile"]


def pack(folder: Path) -> None:
    if not (DATA / "decode.batch.safetensors").exists():
        sys.exit(f"gpu.py: {DATA} lacks the real workloads' files: run {HERE / 'setup.sh'}")
    shutil.copytree(HERE, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__", "_mlp", "gopeers", "lora"))
    shutil.copytree(DATA, folder / "data", dirs_exist_ok=True)
    subprocess.run(["go", "build", "-tags", "gpu", "-o", str(folder.resolve() / PROGRAM), "./internal/cmd/bench"],
                   cwd=HERE.parent, env=os.environ | {"CGO_ENABLED": "0"}, check=True)


def speedup(rows: list[Row], workloads: list[str], peer: str) -> float | None:
    """The geometric mean, or None unless both sides ran every one of the rows."""
    rows = [row for row in rows if row.workload in workloads]
    if not rows or any(peer not in row.sides or row.sides[peer].error or row.sides[OURS].error for row in rows):
        return None
    return statistics.geometric_mean(row.ns(peer) / row.ns(OURS) for row in rows)


def matmul_rate(command: list[str]) -> float:
    return float(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout)


def main() -> int:
    ap = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    ap.add_argument("--pack", metavar="DIR", type=Path)
    ap.add_argument("--backend", default="vulkan", help="gradc's, such as vulkan:1 (default: vulkan)")
    ap.add_argument("--device", default="cuda", help="PyTorch's name for the same GPU (default: cuda)")
    ap.add_argument("--workloads", metavar="A,B", default=",".join(SMALL + REAL))
    ap.add_argument("--peers", metavar="A,B", default=",".join(PEERS), help="or none, to check only gradc's losses")
    ap.add_argument("--matmul", metavar="SIDE", type=int, default=4096, help="of the large matmul; 0 for none (default: 4096)")
    args, others = ap.parse_known_args()  # the others are compare.py's, such as --turns and --json
    if args.pack:
        pack(args.pack)
        return 0
    ours = str(HERE / PROGRAM)
    if not os.path.exists(ours):
        ap.error("run the copy that --pack makes")
    os.environ["GRADC_BACKEND"] = args.backend
    subprocess.run([ours, "-devices"], check=True)

    flags = compare.parse_arguments([
        f"--ours={shlex.quote(ours)}", f"--workloads={args.workloads}", f"--peers={args.peers}", f"--dir={HERE / 'data'}",
        f"--python={sys.executable}", f"--device={args.device}", f"--threads={len(os.sched_getaffinity(0))}", *others])
    want = references()
    rows = [row for workload in flags.workloads for row in compare.measure(flags, workload, want[workload])]
    compare.write_json(flags, rows)
    print()
    report(rows, OURS)
    for peer in flags.peers:
        print(f"Against {peer}: small {ratio(speedup(rows, SMALL, peer))}, real {ratio(speedup(rows, REAL, peer))}")
    if args.matmul:
        rate = matmul_rate([ours, f"-matmul={args.matmul}"])
        print(f"A float32 matmul of side {args.matmul}: gradc {rate:.1f} GFLOP/s")
        if flags.peers:
            theirs = matmul_rate([sys.executable, str(HERE / "on_device.py"), args.device, str(args.matmul)])
            print(f"That is {rate / theirs:.0%} of PyTorch's {theirs:.1f} GFLOP/s")
    return 0 if all(row.ok for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
