"""Fruit as spheres, fitted to their patches: the outline gives the direction and size, the skin the distance."""

import numpy as np
from numba import njit
from scipy.special import ndtri

from yolov8b_star.perception.colours import RIPE, ROBOT
from yolov8b_star.perception.patches import (
    ACROSS,
    DOWN,
    LEAST_TOLERANCE,
    MIDDLE,
    RADIUS,
    SIDE,
    Patch,
    Skin,
    cut_patch,
    find_skin,
    own_evidence,
    weigh,
)
from yolov8b_star.perception.surfaces import depth_noise
from yolov8b_star.values import Array

GUESS = np.dtype([("axes", "f8", (3, 3)), ("tangent", "f8"), ("spreads", "f8", 3), ("skin", "f8", 4)])
"""A cone from the camera, the spreads of its x, y and radius in radii, and its `Skin`, or zeros if unknown."""

_SHARES = [(name, "f8") for name in ("ripeness", "visible", "behind_robot", "misfit", "common")]
_SIZES = [(name, "f8") for name in ("diameter", "noise_variance", "pixels", "score")]
SIGHTING = np.dtype([("centre", "f8", 3), ("covariance", "f8", (3, 3)), ("tint", "f8", 3), *_SIZES, *_SHARES])
"""`covariance` is the outline's part of the error, which lasts. `noise_variance` lies along the ray, and does not."""

CELL_WEIGHT = 1.5
"""The log-likelihood lost for a cell on the wrong side of the outline."""
PIXELS_PER_NOISE_GRAIN = 42.0
MOTTLED_DOUBT, COMMON_DOUBT = 180.0, 0.4
"""An outline's error in radii: these times the squares of its skin's stray, and of the share of like surroundings."""

_COUNT, _FINER = 64, 4
_DRAWS = ndtri((0.5 + np.outer(1.2207440846 ** -np.arange(1.0, 4), np.arange(1, _COUNT // 2 + 1))) % 1)
_DRAWS = np.hstack([_DRAWS, -_DRAWS])
"""Evenly spread draws from a normal distribution in three dimensions."""
_RARITY = np.exp((_DRAWS**2).sum(axis=0) / 2)


@njit(cache=True, fastmath=True, nogil=True)
def fit_spheres(
    rgb: Array, depth: Array, kinds: Array, pinhole: tuple[float, ...], guesses: Array, farthest: float
) -> Array:
    """A SIGHTING in the optical frame for each GUESS; zeros where there is no skin with depth, or none so near."""
    sightings, evidence = np.zeros(len(guesses), SIGHTING), np.empty(SIDE * SIDE, np.float32)
    for n in range(len(guesses)):
        guess = guesses[n]
        patch = cut_patch(rgb, depth, kinds, pinhole, guess.axes, guess.tangent / RADIUS)
        skin = Skin(guess.skin[0], guess.skin[1], guess.skin[2], guess.skin[3])
        from_box = skin.distance == 0
        if from_box:
            skin = find_skin(patch, evidence)
        if 0 < skin.distance < farthest:
            common = sightings[n].common = weigh(patch, skin, evidence)
            cell_pixels, spreads = (patch.cell * pinhole[0]) ** 2, RADIUS * guess.spreads
            circle, covariance = _outline(own_evidence(patch, evidence), spreads, CELL_WEIGHT * min(1.0, cell_pixels))
            doubt = RADIUS * (MOTTLED_DOUBT * (skin.tolerance - LEAST_TOLERANCE) ** 2 + COMMON_DOUBT * common**2)
            trust = 1 / (1 + (doubt / spreads[2]) ** 2)
            if from_box:
                circle = trust * circle + (1 - trust) * np.array([0.0, 0.0, RADIUS])
            covariance = trust * covariance + (1 - trust) * np.diag(spreads**2)
            _measure(patch, skin, evidence, circle, covariance, guess.axes, cell_pixels, sightings[n:])
    return sightings


@njit(cache=True, fastmath=True)
def _outline(evidence: Array, spreads: Array, weight: float) -> tuple[Array, Array]:
    """The mean and covariance of x, y and radius, by importance sampling that closes in on the best circles.

    Skin must lie inside the circle and what is behind must lie outside. The guess is a prior with heavy tails.
    """
    sums = np.empty((SIDE, _FINER * SIDE + 1), np.float32)
    for row in range(SIDE):
        running = np.float32(0)
        for column in range(SIDE):
            for part in range(_FINER):
                sums[row, _FINER * column + part] = running + evidence[row * SIDE + column] * np.float32(part / _FINER)
            running += evidence[row * SIDE + column]
        sums[row, -1] = running
    mean, root, covariance = np.array([0.0, 0.0, RADIUS]), np.diag(1.3 * spreads), np.zeros((3, 3))
    circles, weights = np.empty((3, _COUNT), np.float32), np.empty(_COUNT)
    for sharpness in (0.1, 0.4, 1.0):
        for axis in range(3):
            for n in range(_COUNT):
                moved = root[axis, 0] * _DRAWS[0, n] + root[axis, 1] * _DRAWS[1, n] + root[axis, 2] * _DRAWS[2, n]
                circles[axis, n] = max(mean[axis] + moved, 2.0 if axis == 2 else -SIDE)
        scores = _inside(sums, circles)
        best = scores.max()
        for n in range(_COUNT):
            off = (circles[0, n] / spreads[0]) ** 2 + (circles[1, n] / spreads[1]) ** 2
            prior = 1 / (1 + (off + ((circles[2, n] - RADIUS) / spreads[2]) ** 2) / 4)
            weights[n] = np.exp(sharpness * weight * (scores[n] - best)) * prior**3 * np.sqrt(prior) * _RARITY[n]
        weights /= weights.sum()
        for a in range(3):
            mean[a] = (weights * circles[a]).sum()
            for b in range(a + 1):
                total = 0.0
                for n in range(_COUNT):
                    total += weights[n] * (circles[a, n] - mean[a]) * (circles[b, n] - mean[b])
                covariance[a, b] = covariance[b, a] = total
        root[:] = np.linalg.cholesky(1.5 * covariance + 0.03 / sharpness * np.eye(3))
    return mean, covariance


@njit(cache=True, fastmath=True, error_model="numpy")
def _inside(sums: Array, circles: Array) -> Array:
    """The evidence within each circle, from each row's running sums."""
    xs, ys, radii, zero, side = circles[0], circles[1], circles[2], np.float32(0), np.float32(SIDE)
    totals, edges = np.zeros(_COUNT, np.float32), np.empty((2, _COUNT), np.float32)
    for row in range(max(0, int(MIDDLE + (ys - radii).min() + 1)), min(SIDE, int(MIDDLE + (ys + radii).max() + 1))):
        down, running = np.float32(row - MIDDLE), sums[row]
        for n in range(_COUNT):
            half = np.sqrt(max(zero, radii[n] * radii[n] - (down - ys[n]) * (down - ys[n])))
            middle = np.float32(SIDE / 2) + xs[n]
            edges[0, n] = min(side, max(zero, middle - half)) * np.float32(_FINER) + np.float32(0.5)
            edges[1, n] = min(side, max(zero, middle + half)) * np.float32(_FINER) + np.float32(0.5)
        for n in range(_COUNT):
            left, right = np.uint32(edges[0, n]), np.uint32(edges[1, n])
            totals[n] += running[right] - running[left]
    return totals


@njit(cache=True, fastmath=True)
def _measure(
    patch: Patch, skin: Skin, evidence: Array, circle: Array, spread: Array, axes: Array, cell_pixels: float, out: Array
) -> None:
    """Fill the first sighting of `out`, given the outline and its covariance."""
    (x, y, radius), cell, reach, kinds, found = circle, patch.cell, patch.reach, patch.kinds, out[0]
    shares, secant = np.zeros(SIDE * SIDE), np.sqrt(1 + (radius * cell) ** 2)
    reds, greens, size = patch.red, patch.green, skin.distance * cell * radius
    loose = 3 * skin.tolerance - 2 * LEAST_TOLERANCE
    count = total = seen = wrong = robot = red = green = slope_x = slope_y = slope_radius = 0.0
    for n in range(SIDE * SIDE):
        off = (ACROSS[n] - x) ** 2 + (DOWN[n] - y) ** 2
        if off >= radius**2:
            continue
        robot += kinds[n] & ROBOT > 0
        # Towards a real fruit's rim its tint fades, and its depth is smeared or missing.
        alike = (reds[n] - skin.red) ** 2 + (greens[n] - skin.green) ** 2 < loose**2
        if evidence[n] > 0 or (alike and (not reach[n] or abs(reach[n] - skin.distance) < 1.5 * size)):
            seen += 1
        elif off < (0.85 * radius) ** 2:
            wrong -= evidence[n]
        if off < (0.92 * radius) ** 2:
            height = np.sqrt(radius**2 - off)
            shares[n] = (1 - cell * height / secant) / (1 + off * cell**2)  # The surface's reach over the centre's.
            if evidence[n] > 0 and patch.measured[n]:
                count, total = count + 1, total + reach[n] / shares[n]
                red, green = red + reds[n], green + greens[n]
                slope_x, slope_y = slope_x + (ACROSS[n] - x) / height, slope_y + (DOWN[n] - y) / height
                slope_radius += radius / height
    if not count:
        return
    distance, area, on_surface, ripe = total / count, np.pi * radius**2, 0, 0
    metres, noise = distance * cell, depth_noise(distance * patch.slant) / patch.slant
    for n in range(SIDE * SIDE):
        if shares[n] and abs(reach[n] - distance * shares[n]) < 0.002 + 1.5 * noise:
            on_surface, ripe = on_surface + 1, ripe + (kinds[n] & RIPE > 0)
    # How the centre moves with the circle: sideways, and along the ray to keep the skin on the sphere.
    moves = np.empty((3, 3))
    for axis in range(3):
        ahead = axes[2, axis] / count
        moves[axis] = axes[0, axis] + ahead * slope_x, axes[1, axis] + ahead * slope_y, ahead * slope_radius
        ray = axes[2, axis] + cell * (x * axes[0, axis] + y * axes[1, axis])
        found.centre[axis] = distance * ray / np.sqrt(1 + (x * x + y * y) * cell**2)
    found.covariance[:] = metres**2 * moves @ spread @ moves.T
    found.tint[:] = red / count, green / count, skin.tolerance
    found.diameter = 2 * metres * radius / secant
    found.noise_variance = noise**2 / (1 + count * min(1.0, cell_pixels / PIXELS_PER_NOISE_GRAIN))
    found.pixels, found.ripeness = count * cell_pixels, ripe / max(on_surface, 1)
    found.visible, found.behind_robot, found.misfit = min(1.0, seen / max(area - robot, 1)), robot / area, wrong / area
