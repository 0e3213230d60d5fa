"""Shortens a path and rounds its corners, under the cost that the search used."""

import numpy as np
from numba import njit

from yolov8b_star.planning.kernel import NO_LIMIT, Body, Field, path_cost
from yolov8b_star.values import Array

TRIES = 36
MAX_WAYPOINTS = 7
"""Past this, no corner is cut in two."""
CORNER_COST = 0.02
"""A share of the cost that one more corner must save, since it slows the arm."""
ROUNDING_COST = 1.06
_SHARES = np.linspace(0, 1, 7)[:, None]


@njit(cache=True)
def shorten(body: Body, field: Field, waypoints: Array, bounds: Array, seed: int) -> Array:
    """In turn: drop a waypoint, cut a corner, move a waypoint, bend an edge. A change stays if it costs less."""
    np.random.seed(seed)
    costs = np.array([path_cost(body, field, waypoints[n : n + 2], NO_LIMIT) for n in range(len(waypoints) - 1)])
    to_drop = len(waypoints) - 2
    for attempt in range(TRIES + to_drop):
        count, move = len(waypoints), 0 if attempt < to_drop else (1, 2, 3, 2, 0, 2)[attempt % 6]
        if count == 2 and costs[0] < 1.1 * np.linalg.norm(waypoints[1] - waypoints[0]):
            break
        if move == 3 or count == 2:
            first = int(np.searchsorted(costs.cumsum(), np.random.random() * costs.sum()))
            last, (before, after) = first + 1, waypoints[first : first + 2]
            middle = (before + np.random.uniform(0.15, 0.85) * (after - before)).reshape(1, -1)
        else:
            first = to_drop - 1 - attempt if attempt < to_drop else np.random.randint(count - 2)
            last, (before, corner, after) = first + 2, waypoints[first : first + 3]
            cut = np.stack(
                (corner + np.random.random() * (before - corner), corner + np.random.random() * (after - corner))
            )
            middle = (
                cut[:0]
                if move == 0
                else cut
                if move == 1
                else (corner + 0.3 * (cut.sum(axis=0) - 2 * corner)).reshape(1, -1)
            )
        if len(middle) == 1:
            size = 0.12 * np.random.random() * np.minimum(np.linalg.norm(after - before), 2.0)
            middle += size * np.random.standard_normal(middle.shape) * np.minimum(bounds[1] - bounds[0], 1.0)
            middle = np.minimum(np.maximum(middle, bounds[0]), bounds[1])
        added = len(middle) + first + 1 - last
        if added > 0 and count >= MAX_WAYPOINTS:
            continue
        piece, left = (
            np.vstack((waypoints[first : first + 1], middle, waypoints[last : last + 1])),
            costs[first:last].sum(),
        )
        left, new = left - added * CORNER_COST * costs.sum(), np.empty(len(piece) - 1)
        spare = left - np.sqrt(((piece[1:] - piece[:-1]) ** 2).sum(axis=1)).sum()
        for n in range(len(new)):
            length = np.linalg.norm(piece[n + 1] - piece[n])
            new[n] = path_cost(body, field, piece[n : n + 2], length + spare) if spare > 0 else -1.0
            spare = spare + length - new[n] if new[n] >= 0 else -1.0
        if spare >= 0:
            waypoints = np.vstack((waypoints[:first], piece, waypoints[last + 1 :]))
            costs = np.concatenate((costs[:first], new, costs[last:]))
    return waypoints


@njit(cache=True)
def widest_roundings(waypoints: Array) -> Array:
    """How far from each waypoint its rounding may begin, so that no two overlap; 0 for the ends."""
    lengths, sizes = np.sqrt(((waypoints[1:] - waypoints[:-1]) ** 2).sum(axis=1)), np.zeros(len(waypoints))
    for n in range(1, len(lengths)):
        sizes[n] = min(
            lengths[n - 1] * (0.95 if n == 1 else 0.49), lengths[n] * (0.95 if n == len(lengths) - 1 else 0.49)
        )
    return sizes


@njit(cache=True)
def safe_roundings(body: Body, field: Field, waypoints: Array, sizes: Array) -> Array:
    """`sizes`, each cut down until its curve is free and costs little more than the corner."""
    sizes = sizes.copy()
    for n in range(1, len(waypoints) - 1):
        corner, back, on = waypoints[n : n + 1], waypoints[n - 1] - waypoints[n], waypoints[n + 1] - waypoints[n]
        for _ in range(7):
            before, after = corner + back * sizes[n] / np.linalg.norm(back), corner + on * sizes[n] / np.linalg.norm(on)
            curve = (1 - _SHARES) ** 2 * before + 2 * _SHARES * (1 - _SHARES) * corner + _SHARES**2 * after
            sharp = path_cost(body, field, np.vstack((before, corner, after)), NO_LIMIT)
            if path_cost(body, field, curve, ROUNDING_COST * sharp + 0.03 if sharp >= 0 else NO_LIMIT) >= 0:
                break
            sizes[n] *= 0.6
    return sizes
