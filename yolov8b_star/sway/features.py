"""What the network reads of each track.

Depth is several times noisier than the other two directions, so each track is turned until its noise lies along
one axis. Tracks on one branch move alike, so each gets a companion, a blend of the neighbours that match it best.
The companion has less noise, a longer past, and goes on while the track itself is hidden.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from yolov8b_star.sway.history import STEPS, Histories
from yolov8b_star.values import Array

NEIGHBOURS, FARTHEST = 6, 0.4
PRIOR_STEPS = 4.0
"""How many steps of evidence the guess that near tracks move alike is worth."""
MIN_SCALE = 0.002
FACTS = 10
WIDTH = 8 * STEPS + FACTS
"""A row holds three axes of the track and of its companion, whether each was seen, and FACTS numbers."""
_F = np.float32


class Features(NamedTuple):
    """The network's rows (N, WIDTH). A point p in its units is at `level + p @ axes` in the base frame."""

    rows: Array
    level: Array
    axes: Array


def features(histories: Histories) -> Features:
    return Features(*_features(*histories))


@njit(cache=True, fastmath=True)
def in_base_frame(output: Array, level: Array, axes: Array) -> tuple[Array, Array]:
    """The means (N, H, 3) and spreads (N, H) in the network's output (N, 4, H)."""
    mean, spread = np.empty((len(output), output.shape[2], 3)), np.empty((len(output), output.shape[2]))
    for n in range(len(output)):
        scale = np.sqrt(axes[n, 0, 0] ** 2 + axes[n, 0, 1] ** 2 + axes[n, 0, 2] ** 2)
        for step in range(output.shape[2]):
            a, b, c = output[n, 0, step], output[n, 1, step], output[n, 2, step]
            spread[n, step] = np.exp(output[n, 3, step]) * scale
            for axis in range(3):
                mean[n, step, axis] = (
                    level[n, axis] + a * axes[n, 0, axis] + b * axes[n, 1, axis] + c * axes[n, 2, axis]
                )
    return mean, spread


@njit(cache=True, fastmath=True)
def _features(points: Array, seen: Array) -> tuple[Array, Array, Array]:
    count = len(points)
    level, offsets, roughness = _centre(points, seen)
    rows, axes = np.zeros((count, WIDTH), _F), np.empty((count, 3, 3), _F)
    usual, companion, cover = (
        _noisiest(roughness.sum(axis=0), np.ones(3, _F)),
        np.empty((3, STEPS), _F),
        np.empty(STEPS, _F),
    )
    nearest, distances, places = np.empty(NEIGHBOURS, np.int64), np.empty(NEIGHBOURS, _F), np.empty((4, count), _F)
    places[:3] = level.T
    for n in range(count):
        found = _find_nearest(places, n, nearest, distances)
        mismatch = _blend(offsets, seen, n, nearest[:found], distances, companion, cover)
        _noise_axes(roughness[n], usual, axes[n])
        sightings, total = seen[n].sum(), _F(0)
        for axis in range(3):
            # A short track's own mean is not where it rests, and the companion knows by how much.
            shift = _F(0)
            for step in range(STEPS):
                shift += seen[n, step] * companion[axis, step]
            shift /= sightings
            level[n, axis] -= shift
            for turned in range(3):
                part, own, other = (
                    axes[n, turned, axis],
                    rows[n, 2 * turned * STEPS :],
                    rows[n, (2 * turned + 1) * STEPS :],
                )
                for step in range(STEPS):
                    filled = (
                        seen[n, step] * (offsets[n, axis, step] + shift)
                        + (_F(1) - seen[n, step]) * companion[axis, step]
                    )
                    own[step] += part * filled
                    other[step] += part * companion[axis, step]
                    total += filled * filled
        row, known = rows[n], _F(0)
        for step in range(STEPS):
            row[6 * STEPS + step], row[7 * STEPS + step] = seen[n, step], cover[step]
            known += max(seen[n, step], cover[step])
        scale = np.sqrt(total / (_F(9) * known)) + _F(MIN_SCALE)
        for index in range(6 * STEPS):
            row[index] /= scale
        row[-FACTS], row[1 - FACTS] = np.log(scale / 0.01), np.log(mismatch / scale + 0.05)
        row[2 - FACTS], row[3 - FACTS] = np.log(sightings) / 2 - 1, np.log(known) / 2 - 1
        for turned in range(3):
            noise = apart = _F(0)
            for a in range(3):
                for b in range(3):
                    noise += axes[n, turned, a] * roughness[n, a, b] * axes[n, turned, b]
            for step in range(STEPS):
                apart += (row[2 * turned * STEPS + step] - row[(2 * turned + 1) * STEPS + step]) ** 2
            row[turned - 6] = np.log(abs(noise) / sightings / scale**2 + 0.003) / 2 + 1
            row[turned - 3] = np.log(apart / sightings + 0.003) / 2 + 1
        for a in range(3):
            for b in range(3):
                axes[n, a, b] *= scale
    return rows, level, axes


@njit(cache=True, fastmath=True)
def _centre(points: Array, seen: Array) -> tuple[Array, Array, Array]:
    """Each track's mean, its offsets from that, and the scatter of their third differences, which is mostly noise."""
    level, offsets = np.empty((len(points), 3), _F), np.empty_like(points)
    roughness, jerks = np.empty((len(points), 3, 3), _F), np.zeros((3, STEPS), _F)
    for n in range(len(points)):
        was, sightings = seen[n], seen[n].sum()
        for axis in range(3):
            total, x, jerk = _F(0), offsets[n, axis], jerks[axis]
            for step in range(STEPS):
                total += points[n, axis, step] * was[step]
            level[n, axis] = mean = total / sightings
            for step in range(STEPS):
                x[step] = (points[n, axis, step] - mean) * was[step]
            for s in range(STEPS - 3):
                jerk[s] = (
                    (x[s] - x[s + 3] + _F(3) * (x[s + 2] - x[s + 1])) * was[s] * was[s + 1] * was[s + 2] * was[s + 3]
                )
        for a in range(3):
            for b in range(a + 1):
                total = _F(0)
                for step in range(STEPS):
                    total += jerks[a, step] * jerks[b, step]
                roughness[n, a, b] = roughness[n, b, a] = total / 20
    return level, offsets, roughness


@njit(cache=True, fastmath=True)
def _noisiest(scatter: Array, start: Array) -> Array:
    """The scatter's main direction, by a few power iterations; `start` if there is no scatter."""
    x, y, z, m = start[0], start[1], start[2], scatter
    for _ in range(4):
        x, y, z = (
            m[0, 0] * x + m[0, 1] * y + m[0, 2] * z + _F(1e-5) * x,
            m[1, 0] * x + m[1, 1] * y + m[1, 2] * z + _F(1e-5) * y,
            m[2, 0] * x + m[2, 1] * y + m[2, 2] * z + _F(1e-5) * z,
        )
        length = np.sqrt(x * x + y * y + z * z)
        x, y, z = x / length, y / length, z / length
    return np.array((x, y, z), _F)


@njit(cache=True, fastmath=True)
def _noise_axes(scatter: Array, usual: Array, out: Array) -> None:
    """Rows: the noisy direction, a level one and the third."""
    x, y, z = _noisiest(scatter, usual)
    across = np.sqrt(x * x + y * y)
    u, v = (-y / across, x / across) if across > 1e-3 else (_F(0), _F(1))
    out[0, 0], out[0, 1], out[0, 2] = x, y, z
    out[1, 0], out[1, 1], out[1, 2] = u, v, 0
    out[2, 0], out[2, 1], out[2, 2] = -z * v, z * u, x * v - y * u


@njit(cache=True, fastmath=True)
def _find_nearest(places: Array, n: int, nearest: Array, squares: Array) -> int:
    """Write the nearest other tracks and their squared distances, and return how many there are.

    `places` has a row for each coordinate, and one of scratch space.
    """
    found, limit, (xs, ys, zs, away) = 0, _F(FARTHEST**2), (places[0], places[1], places[2], places[3])
    x, y, z = xs[n], ys[n], zs[n]
    for other in range(len(xs)):
        away[other] = (xs[other] - x) ** 2 + (ys[other] - y) ** 2 + (zs[other] - z) ** 2
    for other in range(len(xs)):
        square = away[other]
        if square < limit and other != n:
            found = min(found + 1, NEIGHBOURS)
            slot = found - 1
            while slot and squares[slot - 1] > square:
                nearest[slot], squares[slot], slot = nearest[slot - 1], squares[slot - 1], slot - 1
            nearest[slot], squares[slot] = other, square
            limit = squares[-1] if found == NEIGHBOURS else limit
    return found


@njit(cache=True, fastmath=True)
def _blend(offsets: Array, seen: Array, n: int, others: Array, squares: Array, out: Array, cover: Array) -> float:
    """Write track n's companion, and how well each step is covered. Returns the best neighbour's RMS mismatch."""
    out[:], cover[:], total, best = 0, 0, _F(1e-20), _F(1e-3)
    for slot, other in enumerate(others):
        common = xx = xy = yy = _F(0)
        for step in range(STEPS):
            common += seen[n, step] * seen[other, step]
        for axis in range(3):
            x_sum = y_sum = _F(0)
            for step in range(STEPS):
                x, y = offsets[n, axis, step] * seen[other, step], offsets[other, axis, step] * seen[n, step]
                x_sum, y_sum, xx, xy, yy = x_sum + x, y_sum + y, xx + x * x, xy + x * y, yy + y * y
            share = _F(1) / max(common, _F(1))
            xx, xy, yy = xx - x_sum * x_sum * share, xy - x_sum * y_sum * share, yy - y_sum * y_sum * share
        prior = _F(PRIOR_STEPS) * (_F(0.008**2) + squares[slot] * _F(0.08**2))
        gain = min(max((xy + prior) / (yy + prior), _F(0)), _F(2))
        mismatch = abs(xx - _F(2) * gain * xy + gain * gain * yy + prior) / (common + _F(PRIOR_STEPS - 1))
        weight = (_F(1e-4) / mismatch) ** 3 * (gain * gain * yy + prior) / (xx + prior)
        total, best = total + weight, min(best, mismatch)
        for step in range(STEPS):
            cover[step] += weight * seen[other, step]
        for axis in range(3):
            for step in range(STEPS):
                out[axis, step] += weight * gain * offsets[other, axis, step]
    for axis in range(3):
        for step in range(STEPS):
            out[axis, step] /= cover[step] + _F(0.03) * total
    for step in range(STEPS):
        cover[step] /= total
    return np.sqrt(best)
