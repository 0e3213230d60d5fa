"""A tree divided into rigid boughs, each hinged in two directions on the one that carries it."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from yolov8b_star.geometry import frame_along, nearest_on_segments
from yolov8b_star.sim.tree import Tree
from yolov8b_star.values import Array

BOUGH_COUNT = 16
"""Wood is cut off as a bough once it is this share of the tree's length."""
MAX_SCAFFOLDS = 12


@dataclass(frozen=True)
class Boughs:
    """Bough 0 is the still trunk, and every other comes after its parent. Bough n turns by angles 2n-2 and 2n-1."""

    parents: Array
    pivots: Array
    axes: Array
    reaches: Array
    of_wood: Array
    twig_tips: Array
    """The indices of the twigs that carry no other wood."""

    def __len__(self) -> int:
        return len(self.parents)

    def poses(self, angles: Array) -> Array:
        """For each bough, the transform (N, 4, 4) from where its points rest to where they are."""
        return _poses(self.parents, self.pivots, self.axes, angles)

    def carries(self) -> Array:
        """Whether each angle (columns) moves each bough (rows)."""
        lineage = np.eye(len(self), dtype=bool)
        for bough in range(1, len(self)):
            lineage[bough] |= lineage[self.parents[bough]]
        return np.repeat(lineage[:, 1:], 2, axis=1)

    def jacobian(self, points: Array, boughs: Array) -> Array:
        """How far points on the given boughs move per radian of each angle: (N, angles, 3)."""
        levers = points[:, None] - np.repeat(self.pivots[1:], 2, axis=0)
        return np.cross(self.axes[1:].reshape(-1, 3), levers) * self.carries()[boughs][..., None]


@njit(cache=True)
def _poses(parents: Array, pivots: Array, axes: Array, angles: Array) -> Array:
    poses = np.zeros((len(parents), 4, 4))
    poses[0] = np.eye(4)
    for bough in range(1, len(parents)):
        poses[bough] = poses[parents[bough]]
        for hinge in range(2):
            (x, y, z), angle = axes[bough, hinge], angles[2 * bough - 2 + hinge]
            cross = np.array([[0.0, -z, y], [z, 0.0, -x], [-y, x, 0.0]])
            rotation = np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * (cross @ cross)
            turn = np.eye(4)
            turn[:3, :3], turn[:3, 3] = rotation, pivots[bough] - rotation @ pivots[bough]
            poses[bough] = poses[bough] @ turn
    return poses


def divide(tree: Tree) -> Boughs:
    """Infer which cylinder grows from which, then cut the tree into boughs of about equal wood."""
    order, carriers = _grow_order(tree)
    load, least_load = tree.lengths, tree.lengths.sum() / BOUGH_COUNT
    is_cut = np.zeros(len(order), bool)
    for index in order[:0:-1]:
        is_cut[index] = load[index] >= least_load
        load[carriers[index]] += 0 if is_cut[index] else load[index]
    scaffolds = np.flatnonzero(carriers == order[0])
    is_cut[scaffolds[np.argsort(-load[scaffolds])[:MAX_SCAFFOLDS]]] = True
    of_wood, firsts, parents = np.zeros(len(order), int), [order[0]], [0]
    for index in order[1:]:
        of_wood[index] = len(firsts) if is_cut[index] else of_wood[carriers[index]]
        if is_cut[index]:
            firsts.append(index)
            parents.append(of_wood[carriers[index]])
    pivots, ends = tree.starts[firsts], tree.starts + tree.vectors
    spans = [ends[of_wood == bough] - pivots[bough] for bough in range(len(firsts))]
    headings = np.array([span.mean(axis=0) for span in spans]) + 1e-9
    reaches = np.array([max(0.3, np.linalg.norm(span, axis=1).max()) for span in spans])
    for bough in range(len(firsts) - 1, 0, -1):
        beyond = reaches[bough] + np.linalg.norm(pivots[bough] - pivots[parents[bough]])
        reaches[parents[bough]] = max(reaches[parents[bough]], beyond)
    is_tip = ~np.isin(np.arange(len(order)), carriers)
    tips = np.flatnonzero(is_tip & tree.is_twig if (is_tip & tree.is_twig).any() else is_tip)
    axes = np.ascontiguousarray(frame_along(headings).transpose(0, 2, 1)[:, :2])
    return Boughs(np.array(parents), pivots, axes, reaches, of_wood, tips)


def _grow_order(tree: Tree) -> tuple[Array, Array]:
    """Prim's algorithm from the trunk's foot: each cylinder hangs on the wood nearest its start."""
    gaps, carriers = np.full(len(tree.radii), np.inf), np.full(len(tree.radii), -1)
    waiting = np.ones(len(gaps), bool)
    gaps[np.argmin(np.linalg.norm(tree.starts, axis=1) - tree.radii)] = 0
    order = []
    for _ in gaps:
        index = np.argmin(np.where(waiting, gaps, np.inf))
        order.append(index)
        waiting[index] = False
        nearest = nearest_on_segments(tree.starts, tree.starts[[index]], tree.vectors[[index]])[:, 0]
        # Thick wood wins a tie, so that a limb does not hang on a twig that starts where it does.
        distances = np.linalg.norm(tree.starts - nearest, axis=1) - tree.radii[index]
        closer = waiting & (distances < gaps)
        gaps[closer], carriers[closer] = distances[closer], index
    return np.array(order), carriers
