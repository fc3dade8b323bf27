#!/usr/bin/env bash
# Measures the mlp workload as a generated package: its size, the time from the start of
# a process to the first result, and its step beside the in-process one and plain Go.
# Arguments go to go test, as in: bench/generated.sh -cpu 1,2
set -euo pipefail
cd "$(dirname "$0")/_mlp"
first=$(mktemp)
trap 'rm -f "$first"' EXIT

go tool gradc gen -o mlp
go build -o "$first" ./first
echo "Bytes of the package (gradc.bin holds the first weights), and of a program that takes one step:"
wc -c mlp/*
wc -c <"$first"

TIMEFORMAT="100 runs of that program, from start to exit: %R s"
time for _ in {1..100}; do "$first" >/dev/null; done

for _ in 1 2 3; do go test -bench . "$@"; done
