"""The `harvest` command."""

import json
import os
import signal
import sys
from argparse import Namespace
from pathlib import Path

from yolov8b_star.config import OPTIONS, load_config
from yolov8b_star.errors import INTERRUPTED
from yolov8b_star.harvest.log import SUMMARY
from yolov8b_star.harvest.report import write_report
from yolov8b_star.ros.supervisor import require_ros, run_graph
from yolov8b_star.signals import on_interrupt
from yolov8b_star.sim.embedded import EmbeddedHarvest
from yolov8b_star.sim.gazebo import require_two_sides
from yolov8b_star.sim.trial import prepare_run


def harvest(arguments: Namespace) -> None:
    """Harvest a simulated tree and report the referee's figures."""
    options = OPTIONS | {"stations": "harvest.stations"}
    config = load_config(arguments.config, {key: getattr(arguments, option) for option, key in options.items()})
    if arguments.sim == "gazebo":
        require_two_sides(config.harvest.stations)
        require_ros()
    config, folder = prepare_run(config, arguments.out)
    _say(f"Writing to {folder}")
    if arguments.sim == "gazebo":
        on_interrupt(signal.default_int_handler)
        run_graph(config, folder, _say)
    else:
        # An exception raised inside numba's compiler or OMPL's callbacks may be lost, so none is.
        on_interrupt(lambda *_: os._exit(INTERRUPTED))
        _say("Starting. The first run also compiles the kernels, which takes about two minutes.")
        run = EmbeddedHarvest(config, folder, _say)
        on_interrupt(lambda *_: setattr(run, "interrupted", True))
        run.run()
    _say(f"Wrote {write_report(folder)}")
    _report(folder, arguments.json)


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def _report(folder: Path, as_json: bool) -> None:
    summary = json.loads((folder / SUMMARY).read_text())
    text = (
        "Picked {picked} in {attempts} attempts, of {pickable} pickable, {in_range} in range and {fruit_total} ripe.\n"
        "{strikes} strikes, {brushes} brushes, {bruised} bruised, {unripe_picked} unripe picked. "
        "{sim_time_s:.0f} s simulated in {wall_time_s:.0f} s."
    )
    print(json.dumps(summary) if as_json else text.format(**summary))
