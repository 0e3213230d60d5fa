"""The canopy, the fruit and their forecast, as spheres to keep clear of."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numba import njit

from yolov8b_star.perception.spreading import MISMATCH, spread_over
from yolov8b_star.planning.clusters import Clusters, cluster, nearby_order
from yolov8b_star.planning.kernel import UNSEEN_RISKS
from yolov8b_star.values import FREE_CELL, Array, Canopy, Forecast, Fruit

HORIZON = 1.0
"""Moves last about this long, so obstacles take their mean and spread from this far ahead."""
WOOD_RADIUS = 0.003
DEEPEST, MAX_FREE_CELLS = len(UNSEEN_RISKS) - 1, 48
"""Depth in unseen space is counted up to this many cells, and within this many of the base."""


@dataclass(frozen=True)
class Scene:
    """Spheres with the spread of their future positions, and the centres of the cells seen empty."""

    centres: Array
    radii: Array
    spreads: Array
    tracks: Array
    """The fruit that each sphere is; 0 for wood."""
    free: Array
    _clustered: dict[tuple[float, float], tuple[Clusters, Array]] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, canopy: Canopy, fruits: Sequence[Fruit], forecast: Forecast, ahead: float = HORIZON) -> "Scene":
        """Everything where it is forecast to be `ahead` of the forecast's stamp. Wood moves as the tracks round it."""
        wood = canopy.points.take(nearby_order(canopy.points), axis=0)  # For `spread_over`, which is then quicker.
        centres = np.vstack([wood, np.reshape([fruit.centre for fruit in fruits], (-1, 3))], dtype=float)
        radii = np.append(np.full(len(wood), WOOD_RADIUS), [fruit.diameter / 2 for fruit in fruits])
        tracks = np.append(np.zeros(len(wood), int), np.array([fruit.track for fruit in fruits], int))
        (mean, spread), rest = forecast.at(ahead), forecast.resting
        loose = np.hypot(spread, MISMATCH * forecast.spread[:, -1])
        near = spread_over(centres, rest, np.column_stack([mean - rest, loose, np.ones(len(rest))]))
        centres += near[:, :3]
        spreads = near[:, 3] / (near[:, 4] + 1e-12)
        _, own, rows = np.intersect1d(tracks[len(wood) :], forecast.ids, return_indices=True)
        centres[len(wood) + own], spreads[len(wood) + own] = mean[rows], spread[rows]
        return cls(centres, radii, spreads, tracks, canopy.free)

    def without(self, track: int) -> "Scene":
        """The scene once a fruit has been taken."""
        kept = self.tracks != track
        return Scene(self.centres[kept], self.radii[kept], self.spreads[kept], self.tracks[kept], self.free)

    def clustered(self, margin: float, spreads: float) -> tuple[Clusters, Array]:
        """The spheres, each grown by a margin and by some of its spread, and which is in each slot."""
        if (margin, spreads) not in self._clustered:
            order = nearby_order(self.centres)
            clusters, members = cluster(
                self.centres.take(order, axis=0), (self.radii + margin + spreads * self.spreads)[order]
            )
            self._clustered[margin, spreads] = clusters, np.append(order, -1)[members]
        return self._clustered[margin, spreads]

    @cached_property
    def unseen_depths(self) -> Array:
        """A grid round the base: how many cells each is from one seen empty."""
        return _depths(self.free)


@njit(cache=True, fastmath=True)
def _depths(free: Array) -> Array:
    scale, reach = 1 / FREE_CELL, 0.0
    for coordinate in free.flat:
        reach = max(reach, abs(coordinate))
    half = min(int(reach * scale) + 1, MAX_FREE_CELLS) + DEEPEST
    grid = np.full((2 * half, 2 * half, 2 * half), DEEPEST, np.uint8)
    for n in range(len(free)):
        x, y, z = free[n, 0] * scale, free[n, 1] * scale, free[n, 2] * scale
        if max(abs(x), abs(y), abs(z)) < half - DEEPEST:
            grid[int(x + half), int(y + half), int(z + half)] = 0
    depths = grid.ravel()
    near, nearer = depths.copy(), depths.copy()
    for _ in range(DEEPEST - 1):
        for step in (1, 2 * half, 4 * half * half):
            _least_of(near[: -2 * step], near[step:-step], near[2 * step :], nearer[step:-step])
            near, nearer = nearer, near
        for n in range(len(depths)):
            near[n] = depths[n] = min(depths[n], np.uint8(near[n] + 1))
    return grid


@njit(cache=True)
def _least_of(first: Array, second: Array, third: Array, out: Array) -> None:
    """Ten times as fast as `np.minimum` into a slice."""
    for n in range(len(out)):
        out[n] = min(first[n], second[n], third[n])
