"""Spreads what is known at the tracks over the canopy round them."""

import numpy as np
from numba import njit

from yolov8b_star.values import Array

NEAR, FAR = 0.07, 0.45
"""Tracks within NEAR count about alike. Beyond FAR from all of them, nothing is taken to move."""
SAME_PLACE = 0.025
MISMATCH = 0.45
"""The share of its sway by which wood moves unlike the tracks round it, as measured on generated trees."""
SIGHTING = np.dtype([("id", "i8"), ("sightings", "i8"), ("measured", "f8", 3), ("average", "f8", 3)])
"""A track in one frame: how often it has been seen, where it is, and where it has been on average."""


def as_sightings(tracks: Array) -> Array:
    """The fields of SIGHTING, from a table that has more."""
    return tracks[list(SIGHTING.names or ())].astype(SIGHTING)


@njit(cache=True, fastmath=True, nogil=True, error_model="numpy")
def spread_over(points: Array, places: Array, values: Array) -> Array:
    """The tracks' `values` (T, K) at each point, weighted by nearness. It is quickest if neighbours come in turn."""
    out, weights = np.empty((len(points), values.shape[1])), np.empty(len(places), np.float32)
    rows, columns = places.T.astype(np.float32).copy(), values.T.astype(np.float32).copy()
    x = y = z = np.float32(1e9)
    for n in range(len(points)):
        if (points[n, 0] - x) ** 2 + (points[n, 1] - y) ** 2 + (points[n, 2] - z) ** 2 < SAME_PLACE**2:
            for column in range(len(columns)):
                out[n, column] = out[n - 1, column]
            continue
        x, y, z, total = (
            np.float32(points[n, 0]),
            np.float32(points[n, 1]),
            np.float32(points[n, 2]),
            np.float32(FAR**-4),
        )
        for track in range(len(weights)):
            dx, dy, dz = rows[0, track] - x, rows[1, track] - y, rows[2, track] - z
            square = dx * dx + dy * dy + dz * dz + np.float32(NEAR**2)
            weights[track] = np.float32(1) / (square * square)
            total += weights[track]
        for column in range(len(columns)):
            value = np.float32(0)
            for track in range(len(weights)):
                value += weights[track] * columns[column, track]
            out[n, column] = value / total
    return out
