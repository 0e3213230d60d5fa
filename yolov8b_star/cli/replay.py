"""The `replay` command."""

import json
from argparse import Namespace
from typing import Any

from tqdm import tqdm

from yolov8b_star.harvest.replay import Replay


def replay(arguments: Namespace) -> None:
    """Run perception again on a recorded run, and list the fruit."""
    run, frames, last = Replay(arguments.folder, arguments.config, arguments.weights), 0, dict[object, Any]()
    for percept in tqdm(run, total=run.length, unit="frame", disable=None):
        frames, fruits = frames + 1, []
        for fruit in percept.fruits:
            sizes = {"position_m": fruit.centre.round(4).tolist(), "diameter_m": round(fruit.diameter, 4)}
            shares = {"visible": round(fruit.visible, 2), "ripeness": round(fruit.ripeness, 2)}
            fruits.append({"fruit": fruit.track, **sizes, **shares})
        last |= {fruit["fruit"]: fruit for fruit in fruits}
        if arguments.json:
            print(json.dumps({"time_s": percept.tracks.stamp, "fruits": fruits}))
    if not arguments.json:
        for fruit in last.values():
            print("fruit {fruit} at {position_m} m: {diameter_m} m across, ripeness {ripeness}".format(**fruit))
        print(f"{len(last)} tracks of fruit in {frames} frames")
