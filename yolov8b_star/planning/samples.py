"""Free states where a path through a canopy is likely to go.

Most of joint space is empty or irrelevant. What is hard is getting the tool in and out, and it does that along its
own axis. So samples are drawn back along the tool from each end, and between such places.
"""

import numpy as np
from numba import njit

from yolov8b_star.arm import JOINT_COUNT, Chain, place_bodies
from yolov8b_star.planning.ik import descend
from yolov8b_star.planning.kernel import NO_LIMIT, Body, Field, path_cost
from yolov8b_star.values import Array

RETREATS = (0.05, 0.45)
TRIES = 12
"""For each sample wanted."""


@njit(cache=True)
def draw_samples(
    chain: Chain, body: Body, field: Field, ends: Array, bounds: Array, count: int, round: int, seed: int
) -> Array:
    """Up to `count` states within `bounds`. `ends` is the start, then the goals. Later rounds stray farther."""
    np.random.seed(seed + 7919 * round)
    samples, found, stray = np.empty((count, JOINT_COUNT)), 0, min(0.25 + 0.15 * round, 1.0)
    anchors, frames, pair = ends.copy(), np.zeros((JOINT_COUNT + 1, 4, 4)), np.empty((2, JOINT_COUNT))
    frames[0] = np.eye(4)
    for attempt in range(TRIES * count):
        kind, goal = (found + attempt // (3 * count)) % 4, 1 + np.random.randint(len(ends) - 1)
        if kind < 2:
            end = 0 if kind and np.random.random() < 0.6 else goal
            pair[0] = anchors[end] if np.random.random() < 0.5 else ends[end]
            pair[1] = _retreated(chain, pair[0], frames, stray)
        else:
            for j in range(JOINT_COUNT):
                pair[1, j] = anchors[0, j] + np.random.random() * (anchors[goal, j] - anchors[0, j])
                pair[1, j] += stray * np.random.normal() * (1.6 if kind == 3 else 0.8)
        pair[1] = np.minimum(np.maximum(pair[1], bounds[0]), bounds[1])
        if path_cost(body, field, pair[0 if kind < 2 else 1 :], NO_LIMIT) >= 0:
            if kind < 2:
                anchors[end] = pair[1]
            samples[found], found = pair[1], found + 1
            if found == count:
                break
    return samples[:found]


@njit(cache=True)
def _retreated(chain: Chain, joints: Array, frames: Array, stray: float) -> Array:
    """The joints with the tip drawn back, a little aside, and tilted. As near to that as the arm can get will do."""
    place_bodies(chain.parent_from_joint, joints, frames)
    tip, aim, moved = frames[-1] @ chain.last_from_tip, np.zeros((3, 3)), joints.copy()
    back = np.random.uniform(*RETREATS) * np.random.uniform(1.3 - stray, 1.0)
    for axis in range(3):
        aim[0, axis] = tip[axis, 3] - back * (tip[axis, 2] + 0.6 * stray * np.random.normal())
        aim[1, axis] = tip[axis, 2] + 3 * back * stray * np.random.normal()
    aim[1] /= np.sqrt((aim[1] ** 2).sum())
    descend(chain, aim, moved)
    return moved
