"""Free states where a path through a canopy is likely to go.

Most of joint space is empty or irrelevant. What is hard is getting the tool in and out, and it does that along its
own axis. So samples are drawn back along the tool from each end, and between such places. Where that gives no
path, the next samples come from a narrow passage, found by growing a tree from each end.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from yolov8b_star.arm import JOINT_COUNT, Chain, new_frames, place_bodies
from yolov8b_star.planning.ik import descend
from yolov8b_star.planning.kernel import NO_LIMIT, Body, Field, path_cost
from yolov8b_star.values import Array

RETREATS = (0.05, 0.45)
TRIES = 12
"""For each sample wanted."""
TREE_SIZE = 4000


class Trees(NamedTuple):
    """States that can be reached from the start (side 0), and from the goals (side 1). A root's parent is -1."""

    states: Array
    parents: Array
    sizes: Array

    @classmethod
    def rooted_at(cls, ends: Array) -> "Trees":
        states = np.empty((2, TREE_SIZE, JOINT_COUNT))
        states[0, 0], states[1, : len(ends) - 1] = ends[0], ends[1:]
        return cls(states, np.full((2, TREE_SIZE), -1), np.array([1, len(ends) - 1]))


@njit(cache=True)
def draw_samples(
    chain: Chain, body: Body, field: Field, ends: Array, bounds: Array, count: int, round: int, seed: int
) -> Array:
    """Up to `count` states within `bounds`. `ends` is the start, then the goals. Later rounds stray farther."""
    np.random.seed(seed + 7919 * round)
    samples, found, stray = np.empty((count, JOINT_COUNT)), 0, min(0.25 + 0.15 * round, 1.0)
    anchors, frames, pair = ends.copy(), new_frames(), np.empty((2, JOINT_COUNT))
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


@njit(cache=True)
def find_passage(chain: Chain, body: Body, field: Field, bounds: Array, trees: Trees, steps: int, seed: int) -> Array:
    """Grow the trees from both ends. Once they meet, return the states along the way; until then, none."""
    np.random.seed(seed)
    states, parents, sizes = trees
    frames, pair = new_frames(), np.empty((2, JOINT_COUNT))
    for _ in range(steps):
        side = int(np.random.random() * (sizes[0] + sizes[1]) < sizes[0])  # The tree that is stuck gets more tries.
        parent, choice = np.random.randint(sizes[side]), np.random.random()
        if choice < 0.4:
            pair[1] = _retreated(chain, states[side, parent], frames, np.random.uniform(0.2, 1.0))
        elif choice < 0.6:
            pair[1] = states[side, parent] + np.random.uniform(0.05, 0.5) * np.random.standard_normal(JOINT_COUNT)
        else:
            pair[1] = bounds[0] + np.random.random(JOINT_COUNT) * (bounds[1] - bounds[0])
            parent = _nearest(states[side, : sizes[side]], pair[1])
            pair[1] += (states[side, parent] - pair[1]) * np.random.uniform(0.3, 0.9)
        pair[0], pair[1] = states[side, parent], np.minimum(np.maximum(pair[1], bounds[0]), bounds[1])
        if sizes.max() == states.shape[1] or path_cost(body, field, pair, NO_LIMIT) < 0:
            continue
        new, other = sizes[side], _nearest(states[1 - side, : sizes[1 - side]], pair[1])
        states[side, new], parents[side, new], sizes[side], pair[0] = pair[1], parent, new + 1, states[1 - side, other]
        if path_cost(body, field, pair, NO_LIMIT) >= 0:
            way = np.vstack((_lineage(trees, side, new)[::-1], _lineage(trees, 1 - side, other)))
            return _corners(body, field, way)
    return np.empty((0, JOINT_COUNT))


@njit(cache=True, fastmath=True)
def _nearest(states: Array, joints: Array) -> int:
    best, least = 0, NO_LIMIT
    for n in range(len(states)):
        square = 0.0
        for j in range(JOINT_COUNT):
            square += (states[n, j] - joints[j]) ** 2
        best, least = (n, square) if square < least else (best, least)
    return best


@njit(cache=True)
def _lineage(trees: Trees, side: int, node: int) -> Array:
    """From a node to its root."""
    nodes = [node]
    while trees.parents[side, nodes[-1]] >= 0:
        nodes.append(trees.parents[side, nodes[-1]])
    return trees.states[side][np.array(nodes)]


@njit(cache=True)
def _corners(body: Body, field: Field, way: Array) -> Array:
    """The inner states of a free path that it cannot do without."""
    kept, last = np.zeros(len(way), np.bool_), 0
    for n in range(1, len(way) - 1):
        if path_cost(body, field, np.stack((way[last], way[n + 1])), NO_LIMIT) < 0:
            kept[n], last = True, n
    return way[kept]
