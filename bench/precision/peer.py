"""The peers' side of compare.py: llama.cpp decodes, and onnxruntime embeds. It has the flags and the turns of main.go."""

from __future__ import annotations

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

PROMPT = 16  # tokens

Turn = Callable[[], dict[str, object]]


def median(step: Callable[[], object], steps: int) -> float:
    times = []
    for _ in range(steps):
        begin = time.perf_counter()
        step()
        times.append(time.perf_counter() - begin)
    return statistics.median(times)


def settle() -> None:
    """Waits, for two seconds at most, until a peer's threads have stopped spinning. They would slow the next side."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.02)
        if time.process_time() - before < 0.002:
            return


def decoding(args: argparse.Namespace) -> Turn:
    import llama_cpp

    # Flash attention is the faster, and llama.cpp's own default.
    threads = args.threads
    model = llama_cpp.Llama(args.model, n_threads=threads, n_threads_batch=threads, n_ctx=512, flash_attn=True, verbose=False)

    def turn() -> dict[str, object]:
        model.reset()
        model.eval(list(range(100, 100 + PROMPT)))
        return {"seconds": median(lambda: model.eval([100 + model.n_tokens]), args.steps)}

    return turn


def embedding(args: argparse.Namespace) -> Turn:
    import numpy as np
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = args.threads
    session = onnxruntime.InferenceSession(args.model, options, providers=["CPUExecutionProvider"])
    ids = np.array(json.loads(Path(args.input).read_text()), dtype=np.int64)
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    embeddings = session.run(None, inputs)[0].mean(axis=1).ravel().tolist()
    return lambda: {"seconds": median(lambda: session.run(None, inputs), args.steps), "embeddings": embeddings}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ["task", "model", "input"]:
        parser.add_argument("-" + name)
    for name in ["threads", "steps"]:
        parser.add_argument("-" + name, type=int)
    args = parser.parse_args()
    turn = {"decode": decoding, "embed": embedding}[args.task](args)
    for _ in sys.stdin:
        figures = turn()
        settle()
        print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
