"""A map of the hard things in the canopy, and of the space seen to be empty. Leaves are soft, and left out."""

from collections.abc import Callable

import numpy as np
from numba import njit

from yolov8b_star.perception.spreading import spread_over
from yolov8b_star.perception.surfaces import outside
from yolov8b_star.values import FREE_CELL, Array, Canopy

VOXEL = 0.015
HIT, MISS, SURE, MOST = 2, 1, 5, 30
"""Evidence gained and lost in a frame, the amount that makes an obstacle, and its ceiling."""
SURFACE_DEPTH = 0.035
"""A voxel is hidden only if something lies this far in front. Nearer, it is depth noise behind a surface."""
SETTLED = 10
"""A track seen this often has an average worth using."""
FREE_PERIOD = 4
"""Each frame looks at one of this many parts of the unseen space."""


class CanopyMap:
    """Voxels gain evidence when hit, lose it when seen through, and keep it while hidden.

    The map is of the tree at rest: the sway of the tracks nearby is taken out of each hit.
    """

    def __init__(self, radius: float) -> None:
        self._radius = radius
        self._slots = np.zeros((int(2 * radius / VOXEL) + 1,) * 3, np.int32).ravel()
        self._points, self._evidence = np.empty((0, 3)), np.empty(0, int)
        steps = np.arange(-np.ceil(radius / FREE_CELL), np.ceil(radius / FREE_CELL)) + 0.5
        cells = np.stack(np.meshgrid(steps, steps, steps, indexing="ij"), axis=-1).reshape(-1, 3) * FREE_CELL
        self._unseen = np.array_split(cells[np.linalg.norm(cells, axis=1) < radius], FREE_PERIOD)
        self._free = np.empty((0, 3), np.float32)
        self._frames = 0

    def update(self, hits: Array, seen: Array, fruit: Array, look_past: Callable[[Array], Array]) -> Canopy:
        """Add a frame's hard points, given its tracks, and forget what is inside `fruit`: rows of centre and radius."""
        settled = seen[seen["sightings"] >= SETTLED]
        places, offsets = np.ascontiguousarray(settled["average"]), settled["measured"] - settled["average"]
        hits = hits - spread_over(hits, places, offsets)
        points, evidence, was_hit = _merge(self._points, self._evidence, hits, self._slots, self._radius)
        swayed = points + spread_over(points, places, offsets)
        evidence = np.minimum(evidence + np.where(was_hit, HIT, -MISS * (look_past(swayed) > -SURFACE_DEPTH)), MOST)
        kept = (evidence > 0) & outside(swayed, fruit, np.zeros(len(points)))
        self._points, self._evidence = points.compress(kept, axis=0), evidence[kept]
        turn, self._frames = self._frames % FREE_PERIOD, self._frames + 1
        empty = look_past(self._unseen[turn]) > FREE_CELL / 2
        if empty.any():
            self._free = np.vstack([self._free, self._unseen[turn].compress(empty, axis=0)], dtype=np.float32)
            self._unseen[turn] = self._unseen[turn].compress(~empty, axis=0)
        return Canopy(self._points.compress(self._evidence >= SURE, axis=0), self._free)


@njit(cache=True, nogil=True)
def _merge(known: Array, evidence: Array, hits: Array, slots: Array, radius: float) -> tuple[Array, Array, Array]:
    """Move each voxel's point toward its hits, adding voxels as needed. `slots` is scratch space, left all zero."""
    side, both = int(2 * radius / VOXEL) + 1, np.vstack((known, hits))
    points, cells, was_hit, count = np.empty_like(both), np.empty(len(both), np.int64), np.zeros(len(both), np.bool_), 0
    merged = np.zeros(len(both), np.int64)
    for n in range(len(both)):
        cell = 0
        for axis in range(3):
            cell = cell * side + min(side - 1, max(0, int((both[n, axis] + radius) / VOXEL)))
        if not slots[cell]:
            points[count], cells[count], merged[count] = both[n], cell, evidence[n] if n < len(known) else 0
            slots[cell] = count = count + 1
        slot = slots[cell] - 1
        was_hit[slot] |= n >= len(known)
        for axis in range(3):
            points[slot, axis] += 0.05 * (both[n, axis] - points[slot, axis])
    slots[cells[:count]] = 0
    return points[:count], merged[:count], was_hit[:count]
