#!/usr/bin/env python3
"""Times gradc's narrow weights against their peers, and prints a Markdown table.

    bench/precision/compare.py decode [--gguf FOLDER]
    bench/precision/compare.py embed
    bench/precision/compare.py perplexity --text FILE

The sides of a row take turns, and each time is the median of a side's turns. The memory's speed is that of
its best turn, since it is the limit. decode needs only Python, unless --gguf names a folder with the model as
f32.gguf, bf16.gguf, int8.gguf (Q8_0) and int4.gguf (Q4_0), which llama-cpp-python then runs. embed needs
onnxruntime, tokenizers and huggingface_hub.
"""

from __future__ import annotations

import argparse
import json
import math
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
PEER = [sys.executable, str(HERE / "peer.py")]
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
ENCODER_ONNX = "Xenova/all-MiniLM-L6-v2"
TOKENS_PER_TURN = 1024

Figures = dict[str, Any]


def race(sides: dict[str, list[str]], turns: int) -> dict[str, Figures]:
    """Returns each side's last figures, with the median and the least of its times. A first turn warms it up."""
    pipe = subprocess.PIPE
    processes = {name: subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) for name, command in sides.items()}
    results: dict[str, list[Figures]] = {name: [] for name in sides}
    for _ in range(1 + turns):
        for name, process in processes.items():
            assert process.stdin and process.stdout
            print(file=process.stdin, flush=True)
            results[name].append(json.loads(process.stdout.readline() or sys.exit(f"{name} has failed")))
    for process in processes.values():
        process.communicate()
    times = {name: [r.get("seconds", 0) for r in rs[1:] or rs] for name, rs in results.items()}
    return {name: results[name][-1] | {"seconds": statistics.median(times[name]), "least": min(times[name])} for name in sides}


def table(*columns: str) -> None:
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def decode(args: argparse.Namespace) -> None:
    table("Precision", "Threads", "Weights, MB", "Tokens/s", "GB/s", "Memory, GB/s", "Share", "llama.cpp, tokens/s")
    for precision in args.precisions or ["f32", "bf16", "int8", "int4"]:
        ours = [*args.ours, "-task=decode", f"-precision={precision}"]
        size = race({"size": [*args.ours, "-task=size", f"-precision={precision}"]}, 0)["size"]["bytes"]
        for threads in args.threads:
            common = [f"-threads={threads}", f"-steps={args.steps}"]
            read = [*args.ours, "-task=read", f"-bytes={size}", f"-threads={threads}", "-steps=7"]
            sides = {"gradc": ours + common, "memory": read}
            if args.gguf:
                sides["llama.cpp"] = [*PEER, "-task=decode", f"-model={args.gguf / precision}.gguf", *common]
            results = race(sides, args.turns)
            seconds = {name: r["seconds"] for name, r in results.items()}
            rate, limit = size / seconds["gradc"] / 1e9, size / results["memory"]["least"] / 1e9
            peer = f"{1 / seconds['llama.cpp']:.0f}" if args.gguf else ""
            speed = f"{1 / seconds['gradc']:.0f}"
            row(precision, threads, f"{size / 1e6:.0f}", speed, f"{rate:.1f}", f"{limit:.1f}", f"{rate / limit:.0%}", peer)


def least_cosine(got: list[float], want: list[float], texts: int) -> float:
    width = len(want) // texts
    pairs = ((got[i : i + width], want[i : i + width]) for i in range(0, len(want), width))
    return min(sum(x * y for x, y in zip(a, b)) / math.hypot(*a) / math.hypot(*b) for a, b in pairs)


def embed(args: argparse.Namespace) -> None:
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(ENCODER, "tokenizer.json"))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    first, *tokens, last = tokenizer.encode(args.text.read_text(encoding="utf-8-sig")).ids
    quantized = hf_hub_download(ENCODER_ONNX, "onnx/model_quantized.onnx")

    table("Texts × tokens", "Threads", "f32, ms", "int8-dynamic, ms", "onnxruntime, ms", "Speed-up", "Cosine", "onnxruntime's")
    for shape in args.batches:
        texts, length = map(int, shape.split("x"))
        if len(tokens) < texts * length:
            sys.exit(f"{args.text} has only {len(tokens)} tokens")
        with tempfile.TemporaryDirectory() as folder:
            batch = Path(folder, "batch.json")
            batch.write_text(json.dumps([[first, *tokens[i * length :][: length - 2], last] for i in range(texts)]))
            for threads in args.threads:
                steps = max(TOKENS_PER_TURN // (texts * length), 1)
                common = ["-task=embed", f"-input={batch}", f"-threads={threads}", f"-steps={steps}"]
                sides = {p: [*args.ours, f"-model={ENCODER}", f"-precision={p}", *common] for p in ["f32", "int8-dynamic"]}
                full, ours, peer = race(sides | {"onnxruntime": [*PEER, f"-model={quantized}", *common]}, args.turns).values()
                times = [f"{r['seconds'] * 1e3:.2f}" for r in (full, ours, peer)]
                cosines = [f"{least_cosine(r['embeddings'], full['embeddings'], texts):.4f}" for r in (ours, peer)]
                row(f"{texts} × {length}", threads, *times, f"{peer['seconds'] / ours['seconds']:.2f}", *cosines)


def perplexity(args: argparse.Namespace) -> None:
    table("Precision", "Tokens", "Perplexity", "Rise")
    full = 0.0
    for precision in args.precisions or ["f32", "bf16", "f16", "int8", "int8-dynamic", "int4"]:
        command = [*args.ours, "-task=perplexity", f"-input={args.text}", f"-precision={precision}"]
        command += [f"-threads={max(args.threads)}", f"-steps={args.windows}"]
        result = race({precision: command}, 0)[precision]
        full = full or result["perplexity"]
        row(precision, result["tokens"], f"{result['perplexity']:.3f}", f"{result['perplexity'] / full - 1:+.2%}")


def main() -> None:
    tasks = {"decode": decode, "embed": embed, "perplexity": perplexity}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("--ours", nargs=1, help="gradc's side, if it has been built already")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--steps", type=int, default=32, help="tokens that a turn decodes, after a prompt of 16")
    parser.add_argument("--gguf", type=Path)
    parser.add_argument("--text", type=Path, default=HERE.parents[1] / "docs/design.md", help="to embed or to score")
    parser.add_argument("--windows", type=int, default=8, help="of 512 tokens, that perplexity scores")
    parser.add_argument("--precisions", nargs="+", help="for decode, or for perplexity, which compares them with the first")
    parser.add_argument("--batches", nargs="+", default=["1x16", "1x128", "8x64", "16x128"], help="for embed: texts x tokens")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if not args.ours:
            args.ours = [str(Path(folder, "precision"))]
            subprocess.run(["go", "build", "-o", *args.ours, "."], cwd=HERE, check=True)
        tasks[args.task](args)


if __name__ == "__main__":
    main()
