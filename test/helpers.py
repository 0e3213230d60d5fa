import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from scipy.spatial import ConvexHull

from yolov8b_star.config import SimConfig
from yolov8b_star.sim.orchard import plant
from yolov8b_star.sim.world import LinearPhysics, World
from yolov8b_star.values import FREE_CELL

ALL_SEEN = (np.indices((50, 50, 50)).reshape(3, -1).T - 24.5) * FREE_CELL
"""Every cell round the base."""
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


def small_tree(folder):
    """Five limbs with a fruit at each end."""
    arms = [(0, 0, 1.0, 0.6 * np.cos(turn), 0.6 * np.sin(turn), 0.5, 0.007) for turn in np.arange(5) * 2 * np.pi / 5]
    fruit = [(row[3], row[4], 1.49, 0, 0, -0.06, 0.03) for row in arms]
    return write_tree(folder, [(0, 0, 0, 0, 0, 1.0, 0.04), *arms], fruit)


def calm_world(folder, arm, wood, fruit, world_from_base):
    orchard = plant(SimConfig(tree=str(write_tree(folder, wood, fruit)), wind="calm"))
    return World(orchard, arm, world_from_base, LinearPhysics(orchard.springs))


def odd_urdf(seed, folder):
    """Six joints about skew axes, one of them endless, then a finger. Every kind of shape, and none of our names."""
    random = np.random.default_rng(seed)

    def text(values):
        return " ".join(f"{value:.9f}" for value in values)

    corners = random.normal(0, (0.01, 0.01, 0.03), (12, 3))
    faces = "".join(f"f {a} {b} {c}\n" for a, b, c in ConvexHull(corners).simplices + 1)
    (folder / "part.obj").write_text("".join(f"v {text(corner)}\n" for corner in corners) + faces)
    solids = ['box size="0.03 0.04 0.1"', 'sphere radius="0.03"', 'cylinder radius="0.02" length="0.1"']
    solids.append(f'mesh filename="{folder / "part.obj"}"')
    parts = ['<link name="link0"/>']
    for n in range(1, 8):
        kind, axis = {4: "continuous", 7: "prismatic"}.get(n, "revolute"), random.normal(size=3)
        shape = f'<origin rpy="{text(random.normal(size=3))}"/><geometry><{solids[n % 4]}/></geometry>'
        parts.append(
            f'<link name="link{n}"><collision>{shape}</collision></link><joint name="j{n}" type="{kind}">'
            f'<parent link="link{n - 1}"/><child link="link{n}"/><axis xyz="{text(axis / np.linalg.norm(axis))}"/>'
            f'<origin xyz="0 0 {0.16 if n < 7 else 0.03}" rpy="{text(random.normal(0, 0.3, 3))}"/>'
            '<limit lower="-2.5" upper="2.5" velocity="2" effort="9"/></joint>'
        )
    return f'<robot name="odd">{"".join(parts)}</robot>'
