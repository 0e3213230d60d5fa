"""A small square of colour and depth round a guess at a fruit, and which of it is that fruit's skin.

The patch lies square to the ray through the guess, so a sphere's outline is a circle in it. It has the
same number of cells however large the fruit looks, and places in it count in cells from its middle.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from yolov8b_star.perception.colours import RIPE, ROBOT, SKY
from yolov8b_star.perception.surfaces import depth_noise
from yolov8b_star.values import Array

SIDE, RADIUS = 28, 8.0
"""The patch's side and the guess's radius, in cells."""
MIDDLE = (SIDE - 1) / 2
SAME_TINT, LEAST_TOLERANCE = 0.035, 0.015
"""A tint is a colour's shares of red and green, which shade does not change."""
SHADING_STEP = 0.12
"""Skin whose brightness jumps by more from one cell to the next belongs to two fruit."""
RIPE_WEIGHT = 2.5
FAR, NO_TINT = np.float32(1e3), np.float32(9)

ACROSS, DOWN = (np.indices((SIDE, SIDE), np.float32)[::-1].reshape(2, -1) - np.float32(MIDDLE)).copy()
_OFF = np.hypot(ACROSS, DOWN) / np.float32(RADIUS)
_BULGE = np.sqrt(np.maximum(1 - _OFF**2, np.float32(0.09)))
_INSIDE, _CORE, _BESIDE = (mask.astype(np.float32) for mask in (_OFF < 1, _OFF < 0.85, _OFF > 1.3))
_AREA, _SURROUNDINGS = int(_INSIDE.sum()), int(_BESIDE.sum())
_OUTWARD = np.argsort(_OFF, kind="stable")
_shrink = 1 - 1 / np.maximum(np.maximum(abs(ACROSS), abs(DOWN)), 1)
_INWARD = ((DOWN * _shrink + MIDDLE).round() * SIDE + (ACROSS * _shrink + MIDDLE).round()).astype(int)
"""Each cell's neighbour on the way to the middle."""
_FIRST, _LAST = SIDE * int(MIDDLE - RADIUS + 1), SIDE * int(MIDDLE + RADIUS + 1)


class Patch(NamedTuple):
    """Each array has a value for each cell, row by row."""

    reach: Array
    """Depth along the patch's own axis; 0 where unknown. Small holes are filled from a cell of like colour."""
    measured: Array
    red: Array
    green: Array
    darkness: Array
    kinds: Array
    cell: float
    """A cell's side, at a distance of 1."""
    slant: float
    """The cosine between the patch's axis and the camera's."""


class Skin(NamedTuple):
    """The distance of a fruit's centre, its tint, and how far its skin strays from that tint."""

    distance: float
    red: float
    green: float
    tolerance: float


@njit(cache=True, fastmath=True, error_model="numpy")
def cut_patch(rgb: Array, depth: Array, kinds: Array, pinhole: tuple[float, ...], axes: Array, cell: float) -> Patch:
    """`axes` has the patch's x, y and z as rows, in the optical frame."""
    fx, fy, cx, cy = pinhole
    reach, flags = np.empty(SIDE * SIDE, np.float32), np.zeros(SIDE * SIDE, np.uint8)
    red, green, darkness = np.empty_like(reach), np.empty_like(reach), np.empty_like(reach)
    pixels, (height, width), one = np.empty(SIDE * SIDE, np.int32), depth.shape, np.float32(1)
    lens = np.array([[fx, 0.0, cx + 0.5], [0.0, fy, cy + 0.5], [0.0, 0.0, 1.0]])
    (ua, ub, uc), (va, vb, vc), (za, zb, zc) = (lens @ axes.T * np.array([cell, cell, 1.0])).astype(np.float32)
    for n in range(SIDE * SIDE):  # Loops without branches or lookups run eight cells at a time.
        reach[n] = one / max(ACROSS[n] * za + DOWN[n] * zb + zc, np.float32(1e-3))
        u, v = (ACROSS[n] * ua + DOWN[n] * ub + uc) * reach[n], (ACROSS[n] * va + DOWN[n] * vb + vc) * reach[n]
        in_view = (u >= 0) & (v >= 0) & (u < np.float32(width)) & (v < np.float32(height))
        pixels[n] = np.int32(v) * np.int32(width) + np.int32(u) if in_view else -1
    colours, depths, all_kinds = rgb.reshape(-1, 3), depth.ravel(), kinds.ravel()
    for n in range(SIDE * SIDE):
        pixel = np.uint32(max(pixels[n], 0))
        flags[n] = all_kinds[pixel] if pixels[n] >= 0 else 0
        red[n], green[n], darkness[n] = colours[pixel, 0], colours[pixel, 1], colours[pixel, 2]
        reach[n] *= depths[pixel]
    for n in range(SIDE * SIDE):
        is_blank, darkness[n] = (
            (pixels[n] < 0) | (flags[n] & ROBOT > 0),
            one / (np.float32(3) + red[n] + green[n] + darkness[n]),
        )
        red[n] = NO_TINT if is_blank else (red[n] + one) * darkness[n]
        green[n] = (green[n] + one) * darkness[n]
        reach[n] = np.float32(0) if is_blank else (FAR if flags[n] & SKY else reach[n])
    measured = reach > 0
    for n in range(SIDE, SIDE * SIDE - SIDE):
        if not measured[n] and red[n] < NO_TINT:
            least = SAME_TINT**2
            for m in (n - SIDE, n + SIDE, n - 1, n + 1):
                unlike = (red[n] - red[m]) ** 2 + (green[n] - green[m]) ** 2
                unlike += (0.05 * (darkness[m] / darkness[n] - 1)) ** 2
                if measured[m] and unlike < least:
                    reach[n], least = reach[m], unlike
    return Patch(reach, measured, red, green, darkness, flags, cell, axes[2, 2])


@njit(cache=True, fastmath=True, error_model="numpy")
def weigh(patch: Patch, skin: Skin, evidence: Array) -> float:
    """Write 1 for skin, 0 for what may hide the fruit, and down to -1 for what the fruit would hide.

    Returns the share of the guess's surroundings that has the skin's tint, at any depth.
    """
    size, noise = skin.distance * patch.cell * RADIUS, 2.5 * depth_noise(skin.distance * patch.slant) / patch.slant
    distance, bulge, slack = np.float32(skin.distance), np.float32(size), np.float32(0.35 * size + noise)
    front, slope = np.float32(skin.distance - size / 2), np.float32(1 / (size / 2 + noise))
    red, green, limit = np.float32(skin.red), np.float32(skin.green), np.float32(skin.tolerance**2)
    reach, reds, greens, zero, one = patch.reach, patch.red, patch.green, np.float32(0), np.float32(1)
    common = zero
    for n in range(SIDE * SIDE):
        alike = (reds[n] - red) * (reds[n] - red) + (greens[n] - green) * (greens[n] - green) < limit
        on_sphere = abs(reach[n] - distance + bulge * _BULGE[n]) < slack
        evidence[n] = one if alike & on_sphere else -min(one, max(zero, (reach[n] - front) * slope))
        common += _BESIDE[n] if alike else zero
    return float(common) / _SURROUNDINGS


@njit(cache=True, fastmath=True, error_model="numpy")
def find_skin(patch: Patch, evidence: Array) -> Skin:
    """The surface that best fills the guess, with nothing behind it. A leaf's tint is also all round it."""
    best, found, taken = 0.0, Skin(0.0, 0.0, 0.0, 0.0), np.zeros(SIDE * SIDE, np.float32)
    is_ripe, zero = (patch.kinds & RIPE > 0).astype(np.float32), np.float32(0)
    reach, reds, greens, kinds, tangent = patch.reach, patch.red, patch.green, patch.kinds, patch.cell * RADIUS
    for seed in _OUTWARD[:_AREA:3]:
        if taken[seed] or not patch.measured[seed] or reach[seed] >= FAR:
            continue
        tried = Skin(
            reach[seed] / (1 - tangent * _BULGE[seed]), np.float64(reds[seed]), np.float64(greens[seed]), SAME_TINT
        )
        common = weigh(patch, tried, evidence)
        count = behind = ripe = total = bulges = red = green = squares = zero
        for n in range(_FIRST, _LAST):
            own = _INSIDE[n] if evidence[n] > 0 else zero
            taken[n] += own
            count, ripe, behind = count + own, ripe + own * is_ripe[n], behind - min(zero, evidence[n]) * _CORE[n]
            total, bulges = total + own * reach[n], bulges + own * _BULGE[n]
            redder, greener = own * (reds[n] - reds[seed]), own * (greens[n] - greens[seed])
            red, green, squares = red + redder, green + greener, squares + redder * redder + greener * greener
        against = 2 * behind + (0.0 if kinds[seed] & RIPE else common * _SURROUNDINGS / 2)
        score = (count + (RIPE_WEIGHT - 1) * ripe) * count / (count + against + 1)
        if score > best:
            mottling = np.sqrt(abs(squares / count - (red * red + green * green) / count**2))
            tint = np.float64(reds[seed] + red / count), np.float64(greens[seed] + green / count)
            best, found = (
                score,
                Skin(float(total / (count - tangent * bulges)), *tint, LEAST_TOLERANCE + 2.5 * mottling),
            )
        if best > RIPE_WEIGHT * (_AREA - count) and score == best:  # The rest could not do better.
            break
    return found


@njit(cache=True, fastmath=True, error_model="numpy")
def own_evidence(patch: Patch, evidence: Array) -> Array:
    """The evidence without the skin of a touching fruit, which lies beyond a gap or a step in brightness."""
    own, reached, darkness = evidence.copy(), np.ones(SIDE * SIDE, np.bool_), patch.darkness
    for n in _OUTWARD:
        if not _CORE[n]:
            m = _INWARD[n]
            steps = evidence[n] > 0 and evidence[m] > 0 and abs(darkness[n] - darkness[m]) > SHADING_STEP * darkness[n]
            reached[n] = reached[m] and not steps and evidence[n] > -0.5
            own[n] = own[n] if reached[n] else min(own[n], 0)
    return own
