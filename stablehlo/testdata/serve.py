"""Runs exported functions for the Go tests: a line of JSON in, a line out."""

import base64
import functools
import json
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[2] / "examples" / "xla"))
from train import DTYPES, Step, Values  # noqa: E402

compiled = functools.lru_cache(1)(Step)


def run(text: str, values: dict[str, str | None], steps: int) -> list[str]:
    """Returns all results of one step or, for more, the first result of each."""
    step = compiled(text)
    args: Values = {
        (p["role"], p["name"]): np.frombuffer(base64.b64decode(values[p["name"]] or ""), DTYPES[p["dtype"]]).reshape(p["shape"])
        for p in step.params
    }
    firsts = []
    for _ in range(steps):
        args |= (results := step(args))
        firsts.append(next(iter(results.values())))
    return [base64.b64encode(np.asarray(r).tobytes()).decode() for r in (firsts if steps > 1 else results.values())]


for line in sys.stdin:
    try:
        print(json.dumps({"Results": run(**json.loads(line))}), flush=True)
    except Exception as error:
        print(json.dumps({"Error": f"{type(error).__name__}: {error}"}), flush=True)
