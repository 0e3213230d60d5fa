"""The canopy, the fruit and their forecast, as spheres to keep clear of."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from yolov8b_star.planning.kernel import Field
from yolov8b_star.values import FREE_CELL, Array, Canopy, Forecast, Fruit

HORIZON = 1.0
"""Moves last about this long, so obstacles take their mean and spread from this far ahead."""
WOOD_RADIUS = 0.003
CLUSTER = 0.18
STALK_ZONE = 0.006
"""The tool may touch wood this near the surface of the fruit that it is picking, since the fruit hangs from it."""
NEIGHBOURS = 5


@dataclass(frozen=True)
class Scene:
    """Spheres with the spread of their future positions, and the centres of the cells seen empty."""

    centres: Array
    radii: Array
    spreads: Array
    tracks: Array
    """The fruit that each sphere is; 0 for wood."""
    free: Array

    @classmethod
    def of(cls, canopy: Canopy, fruits: Sequence[Fruit], forecast: Forecast) -> "Scene":
        """Fruit stand where they are forecast to be. Everything sways as much as the tracks round it."""
        step = np.searchsorted(forecast.ahead, HORIZON).clip(max=len(forecast.ahead) - 1)
        expected = dict(zip(forecast.ids.tolist(), forecast.mean[:, step], strict=True))
        centres = np.vstack(
            [canopy.points, *(expected.get(fruit.track, fruit.centre) for fruit in fruits)], dtype=float
        )
        radii = np.append(np.full(len(canopy.points), WOOD_RADIUS), [fruit.diameter / 2 for fruit in fruits])
        tracks = np.append(np.zeros(len(canopy.points)), [fruit.track for fruit in fruits]).astype(int)
        spreads = np.zeros(len(centres))
        if len(forecast.ids):
            tree, count = KDTree(forecast.mean[:, step]), min(NEIGHBOURS, len(forecast.ids))
            local = np.median(forecast.spread[tree.query(tree.data, range(1, count + 1))[1], step], axis=1)
            spreads = local[tree.query(centres)[1]]
        return cls(centres, radii, spreads, tracks, canopy.free)

    def field(self, margin: float, risk_weight: float, target: Fruit | None = None) -> Field:
        """The kernel's form. The tool, and only the tool, may touch `target` and its stalk."""
        ignored = np.zeros(len(self.radii), bool)
        if target:
            distances = np.linalg.norm(self.centres - target.centre, axis=1)
            stalk = (self.tracks == 0) & (distances < target.diameter / 2 + STALK_ZONE)
            ignored = stalk | (self.tracks == target.track) | (distances < target.diameter / 2)
        keys = np.floor(self.centres / CLUSTER) @ (1e6, 1e3, 1)
        order = np.argsort(keys, kind="stable")
        centres, radii = self.centres[order], self.radii[order] + margin
        _, starts, sizes = np.unique(keys[order], return_index=True, return_counts=True)
        middles = (np.minimum.reduceat(centres, starts) + np.maximum.reduceat(centres, starts)) / 2
        reaches = np.maximum.reduceat(
            np.linalg.norm(centres - np.repeat(middles, sizes, axis=0), axis=1) + radii, starts
        )
        cells = np.floor(self.free / FREE_CELL).astype(int)
        half = int(np.abs(cells).max(initial=0)) + 1
        free = np.zeros((2 * half,) * 3, bool)
        free[tuple((cells + half).T)] = True
        bounds = np.column_stack([middles, reaches])
        return Field(
            centres,
            radii,
            self.spreads[order],
            ignored[order],
            np.append(starts, len(radii)),
            bounds,
            free,
            float(risk_weight),
        )
