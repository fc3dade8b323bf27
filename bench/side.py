"""One side of a comparison: a process that times its workload once for each turn that it is given."""

from __future__ import annotations

import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from suites import BF16_RTOL, Reference


def first_cores(n: int) -> list[int]:
    """The first n CPUs this process may use, taking a core's second thread only when it must."""
    def sibling_rank(cpu: int) -> tuple[bool, int]:
        try:
            siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text()
        except OSError:
            return False, cpu
        return int(siblings.replace("-", ",").split(",")[0]) != cpu, cpu

    allowed = sorted(os.sched_getaffinity(0), key=sibling_rank)
    if not 1 <= n <= len(allowed):
        raise ValueError(f"threads must be between 1 and {len(allowed)}, the CPUs available")
    return allowed[:n]


@dataclass
class Side:
    """The process stays alive between turns, so that it compiles once. It is idle while others are timed."""

    name: str
    workload: str
    threads: int
    precision: str
    command: list[str]
    want: Reference

    times: list[float] = field(default_factory=list)  # nanoseconds for a step, in each turn
    compile_ms: float | None = None
    error: str | None = None
    process: subprocess.Popen[str] | None = None

    @property
    def ns(self) -> float:
        return statistics.median(self.times)

    def take_turn(self) -> None:
        if self.error:
            return
        try:
            self.record(json.loads(self.next_line()))
        except (OSError, ValueError, LookupError, TypeError) as e:
            self.error = f"failed: {e}"

    def next_line(self) -> str:
        if self.process is None:
            cores = first_cores(self.threads)
            self.log = tempfile.TemporaryFile("w+", errors="replace")
            self.process = subprocess.Popen(self.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self.log,
                                            text=True, errors="replace", preexec_fn=lambda: os.sched_setaffinity(0, cores))
        else:
            print(file=self.process.stdin, flush=True)
        for line in self.process.stdout or ():
            if line.startswith("{"):
                return str(line)
        self.log.seek(0)
        sys.stderr.write(self.log.read()[-4000:])
        raise OSError(f"exit status {self.process.wait()}")

    def record(self, result: dict[str, float]) -> None:
        if (str(result["workload"]), result["threads"]) != (self.workload, self.threads):
            raise ValueError("the line is for another workload or thread count")
        if not 0 < result["ns_per_step"] < math.inf:
            raise ValueError("ns_per_step is not a positive number")
        rtol = BF16_RTOL if self.precision == "bf16" else self.want.rtol
        for key, want in self.want.losses.items():
            if not abs(result[key] - want) <= rtol * abs(want):
                self.error = f"wrong loss: {key} is {result[key]}, want {want} within {rtol:g} relative"
        self.times.append(result["ns_per_step"])
        self.compile_ms = result.get("compile_ms")

    def close(self) -> None:
        if self.process:
            self.process.communicate()
