"""The recent past of every track, on one even grid of times, whatever the frame rate."""

from typing import NamedTuple

import numpy as np
from numba import njit

from yolov8b_star.values import Array, Tracks

STEPS, STEP = 64, 1 / 15
MAX_BRIDGED = 0.11
"""Sightings no farther apart are joined by a straight line."""
MEMORY = 2.05
"""A track is dropped when it has been hidden for this long."""
_SLOTS = 3 * STEPS
"""Frames that come faster than this allows replace the one before."""


class Histories(NamedTuple):
    """Positions (N, 3, STEPS), oldest first, and 1 in `seen` (N, STEPS) where they were measured."""

    points: Array
    seen: Array

    def latest(self) -> Array:
        """Where each track was last seen."""
        return self.points[np.arange(len(self.seen)), :, STEPS - 1 - self.seen[:, ::-1].argmax(axis=1)]

    def average(self) -> Array:
        return np.einsum("nas,ns->na", self.points, self.seen) / self.seen.sum(axis=1, keepdims=True)


class Recorder:
    """Call `add` with each frame's tracks in turn. A clock that goes back starts it afresh."""

    def __init__(self) -> None:
        self._ids, self._seen_at = np.empty(0, int), np.empty(0)
        self._stamps, self._newest = np.full(_SLOTS, -np.inf), 0
        self._points = np.empty((0, _SLOTS, 3), np.float32)

    def add(self, tracks: Tracks) -> tuple[Array, Histories]:
        """The ids of the tracks seen lately, and their histories up to this frame."""
        if tracks.stamp < self._stamps[self._newest]:
            self._stamps[:] = self._seen_at[:] = -np.inf
        if self._stamps[self._newest] >= self._stamps[self._newest - 1] + STEP / 2.5:
            self._newest = (self._newest + 1) % _SLOTS
        sound = np.isfinite(tracks.points).all(axis=1)
        self._keep(np.union1d(self._ids[tracks.stamp - self._seen_at < MEMORY], tracks.ids[sound]))
        rows = np.searchsorted(self._ids, tracks.ids[sound])
        self._stamps[self._newest], self._points[:, self._newest] = tracks.stamp, np.nan
        self._points[rows, self._newest], self._seen_at[rows] = tracks.points[sound], tracks.stamp
        order = np.roll(np.arange(_SLOTS), -1 - self._newest)
        points, seen = resample(self._stamps - tracks.stamp, self._points, order)
        kept = seen.any(axis=1)
        return (
            (self._ids, Histories(points, seen))
            if kept.all()
            else (self._ids[kept], Histories(points[kept], seen[kept]))
        )

    def _keep(self, ids: Array) -> None:
        if not np.array_equal(ids, self._ids):
            _, new, old = np.intersect1d(ids, self._ids, assume_unique=True, return_indices=True)
            points, seen_at = np.full((len(ids), _SLOTS, 3), np.nan, np.float32), np.zeros(len(ids))
            points[new], seen_at[new] = self._points[old], self._seen_at[old]
            self._ids, self._points, self._seen_at = ids, points, seen_at


@njit(cache=True)
def resample(times: Array, measured: Array, order: Array) -> tuple[Array, Array]:
    """The parts of `Histories`, from sightings (N, F, 3), NaN where there is none, at `times[order]` from now."""
    points, seen = np.zeros((len(measured), 3, STEPS), np.float32), np.zeros((len(measured), STEPS), np.float32)
    grid = (np.arange(STEPS) - (STEPS - 1)) * STEP
    afters = np.minimum(np.searchsorted(times[order], grid), len(order) - 1)
    for step in range(STEPS):
        before, after = order[max(afters[step] - 1, 0)], order[afters[step]]
        early, late = abs(grid[step] - times[before]), abs(times[after] - grid[step])
        blend = np.float32(early / (early + late + 1e-9)) if early + late <= MAX_BRIDGED else np.float32(-1)
        for n in range(len(measured)):
            has_before, has_after = (
                measured[n, before, 0] == measured[n, before, 0],
                measured[n, after, 0] == measured[n, after, 0],
            )
            if has_before and has_after and blend >= 0:
                for axis in range(3):
                    points[n, axis, step] = measured[n, before, axis] + blend * (
                        measured[n, after, axis] - measured[n, before, axis]
                    )
            elif (has_after and late <= STEP / 2) or (has_before and early <= STEP / 2):
                for axis in range(3):
                    points[n, axis, step] = measured[n, after if has_after and late <= STEP / 2 else before, axis]
            else:
                continue
            seen[n, step] = 1
    return points, seen
