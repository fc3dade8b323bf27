"""The rows of a comparison, and their Markdown tables."""

from __future__ import annotations

import statistics
from dataclasses import dataclass

from side import Side

OURS = "gradc"


@dataclass
class Row:
    """A workload on some number of threads."""

    workload: str
    threads: int
    sides: dict[str, Side]
    fewer: Row | None  # the same workload on fewer threads

    @property
    def ok(self) -> bool:
        return not any(side.error for side in self.sides.values())

    def ns(self, name: str) -> float:
        """A peer that is slower on more threads gets its time on fewer."""
        ns = self.sides[name].ns
        if name.startswith(OURS) or not self.fewer or self.fewer.sides[name].error:
            return ns
        return min(ns, self.fewer.ns(name))

    @property
    def fastest_peer(self) -> str | None:
        peers = [name for name, side in self.sides.items() if not name.startswith(OURS) and not side.error]
        return min(peers, key=self.ns, default=None)

    def speedup(self, ours: str) -> float | None:
        peer = self.fastest_peer
        return self.ns(peer) / self.ns(ours) if self.ok and peer and ours in self.sides else None


def geomean(rows: list[Row], ours: str) -> float | None:
    """None unless every row passed, so that a failure cannot improve the mean."""
    speedups = [s for row in rows if (s := row.speedup(ours))]
    return statistics.geometric_mean(speedups) if speedups and all(row.ok for row in rows) else None


def digits(x: float) -> str:
    return f"{x:.0f}" if x >= 99.95 else f"{x:.1f}" if x >= 9.995 else f"{x:.2f}"


def duration(ns: float) -> str:
    for unit, size in ("s", 1e9), ("ms", 1e6), ("µs", 1e3):
        if ns >= size:
            return f"{digits(ns / size)} {unit}"
    return f"{ns:.0f} ns"


def print_table(header: list[str], lines: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(header, *lines)]
    rule = ["-" * widths[0]] + ["-" * (w - 1) + ":" for w in widths[1:]]
    for first, *rest in [header, rule, *lines]:
        print("| " + " | ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]) + " |")
    print()


def ratio(x: float | None) -> str:
    return f"{x:.2f}×" if x else "-"


def time_cell(row: Row, name: str) -> str:
    if name not in row.sides:
        return "-"
    if error := row.sides[name].error:
        return error.split(":")[0].upper()
    return ("**{}**" if name == row.fastest_peer else "{}").format(duration(row.ns(name)))


def gflops_cell(row: Row, name: str) -> str:
    side = row.sides.get(name)
    return digits(side.want.flops / side.ns) if side and not side.error and side.want.flops else "-"


def compile_cell(row: Row, name: str) -> str:
    side = row.sides.get(name)
    return duration(side.compile_ms * 1e6) if side and side.compile_ms else "-"


def report(rows: list[Row], ours: str) -> None:
    """ours names the side whose speed-up is wanted."""
    names = list(dict.fromkeys(name for row in rows for name in row.sides))
    print("Time per step, the fastest peer in bold. A speed-up above 1 means that gradc is faster.\n")
    print_table(["workload", "threads", *names, "speed-up", "gradc GFLOP/s"],
                [[row.workload, str(row.threads), *(time_cell(row, name) for name in names),
                  ratio(row.speedup(ours)), gflops_cell(row, ours)] for row in rows])
    print("Compile time, including the first step.\n")
    print_table(["workload", "threads", *names],
                [[row.workload, str(row.threads), *(compile_cell(row, name) for name in names)] for row in rows])
    for row in rows:
        for name, side in row.sides.items():
            if side.error:
                print(f"- {row.workload}, threads {row.threads}, {name}: {side.error}")
    counts = sorted({row.threads for row in rows})
    each = ", ".join(f"threads {n}: {ratio(geomean([r for r in rows if r.threads == n], ours))}" for n in counts)
    print(f"Geometric mean speed-up: {ratio(geomean(rows, ours))}" + (f" ({each})" if len(counts) > 1 else ""))
