import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from yolov8b_star.config import SimConfig
from yolov8b_star.sim.orchard import plant
from yolov8b_star.sim.world import LinearPhysics, World

ROOT = Path(__file__).resolve().parents[1]
COMMAND = [sys.executable, "-m", "yolov8b_star"]
HEADER = "px,py,pz,vx,vy,vz,r\n"


def run(*arguments, cwd=None, timeout=900):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, cwd=cwd, timeout=timeout)


def wait_for(condition, seconds=600):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)


def read_run(folder):
    summary = json.loads((folder / "summary.json").read_text())
    attempts = [json.loads(line) for line in (folder / "attempts.jsonl").read_text().splitlines()]
    return summary, attempts, np.loadtxt(folder / "joints.csv", delimiter=",", skiprows=1, ndmin=2)


def is_moving(folder):
    lines = (folder / "joints.csv").read_text().splitlines() if (folder / "joints.csv").exists() else []
    return len(lines) > 3 and abs(float(lines[1].split(",")[2]) - float(lines[-2].split(",")[2])) > 0.05


def assert_within_limits(arm, table):
    """The scenario's limits, from the logged joints alone."""
    steps = np.diff(table[:, 0])
    assert steps.min() > 0
    assert np.median(steps) <= 0.02
    velocities = np.diff(table[:, 2:], axis=0) / steps[:, None]
    assert np.abs(velocities).max() <= np.pi * 1.01
    assert np.abs(np.diff(velocities, axis=0) / steps[1:, None]).max() <= 8.1
    tips = arm.base_from_tip(table[:, 2:])[:, :3, 3]
    assert (np.linalg.norm(np.diff(tips, axis=0), axis=1) / steps).max() <= 1.01


def write_tree(folder, wood, fruit):
    for name, rows in (("branches", wood), ("fruit", fruit)):
        (folder / f"t_{name}.csv").write_text(HEADER + "".join(",".join(map(str, row)) + "\n" for row in rows))
    return folder / "t_branches.csv"


def calm_world(folder, arm, wood, fruit, world_from_base):
    orchard = plant(SimConfig(tree=str(write_tree(folder, wood, fruit)), wind="calm"))
    return World(orchard, arm, world_from_base, LinearPhysics(orchard.springs))
