"""Prints the scalars that TensorBoard's own reader finds in a folder, one on a line."""

import sys

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

run = EventAccumulator(sys.argv[1], size_guidance={"scalars": 0}).Reload()
for tag in run.Tags()["scalars"]:
    for event in run.Scalars(tag):
        print(event.step, tag, f"{event.value:.9f}")
