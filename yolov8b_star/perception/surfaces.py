"""Each pixel's kind, with the robot marked, and the points of the hard surfaces."""

import numpy as np
from numba import njit

from yolov8b_star.geometry import segment_distance_squared
from yolov8b_star.perception.colours import LEAF, RIPE, ROBOT, SKY
from yolov8b_star.values import Array

NOISE_AT_1_M = 0.003
"""The depth noise of a stereo camera such as a RealSense D435, which grows with the square of depth."""
ROBOT_MARGIN = 0.012
RIPE_SKIN = 0.035
"""Ripe colour cannot be wood, so it belongs to a fruit even this far from it."""


@njit(cache=True, inline="always")
def depth_noise(depth: float) -> float:
    return NOISE_AT_1_M * depth * depth


@njit(cache=True, inline="always")
def apply(a_from_b: Array, x: float, y: float, z: float) -> tuple[float, float, float]:
    """A point of frame b in frame a."""
    m = a_from_b
    return (
        m[0, 0] * x + m[0, 1] * y + m[0, 2] * z + m[0, 3],
        m[1, 0] * x + m[1, 1] * y + m[1, 2] * z + m[1, 3],
        m[2, 0] * x + m[2, 1] * y + m[2, 2] * z + m[2, 3],
    )


@njit(cache=True, nogil=True)
def classify(rgb: Array, depth: Array, palette: Array) -> Array:
    """Each pixel's kind by its colour. Sky has no depth."""
    kinds = np.empty(depth.shape, np.uint8)
    for row in range(depth.shape[0]):
        for column in range(depth.shape[1]):
            kind = palette[rgb[row, column, 0] >> 2, rgb[row, column, 1] >> 2, rgb[row, column, 2] >> 2]
            kinds[row, column] = kind & ~SKY if depth[row, column] > 0 else kind
    return kinds


@njit(cache=True, fastmath=True, nogil=True)
def find_hard(
    kinds: Array,
    depth: Array,
    pinhole: tuple[float, ...],
    base_from_camera: Array,
    capsules: Array,
    radii: Array,
    boxes: Array,
    radius: float,
) -> tuple[Array, Array]:
    """The points within `radius` that are neither leaf nor robot, and their pixels' indices. Marks ROBOT in `kinds`."""
    fx, fy, cx, cy = pinhole
    farthest, pixels, count = radius + np.sqrt((base_from_camera[:3, 3] ** 2).sum()), np.empty(depth.size, np.int32), 0
    flat_kinds, flat_depth = kinds.ravel(), depth.ravel()
    for n in range(depth.size):
        pixels[count] = n
        count += (flat_kinds[n] & LEAF == 0) & (flat_depth[n] > 0) & (flat_depth[n] <= farthest)
    bounds = _bounds(capsules, radii, boxes)
    points, kept, last, width = np.empty((count, 3), np.float32), 0, 0, np.uint32(depth.shape[1])
    for pixel in pixels[:count]:
        row, d = np.uint32(pixel) // width, flat_depth[pixel]
        if pixel & 1 and flat_kinds[pixel - 1] & ROBOT and abs(flat_depth[pixel - 1] - d) < ROBOT_MARGIN / 2:
            flat_kinds[pixel] |= ROBOT
            continue
        x, y, z = apply(base_from_camera, (pixel - row * width - cx) / fx * d, (row - cy) / fy * d, d)
        if x * x + y * y + z * z > radius * radius:
            continue
        margin, is_robot = ROBOT_MARGIN + 3 * depth_noise(d), False
        for _ in range(len(bounds) - 1 if _beyond(x, y, z, bounds, len(bounds) - 1) < margin else 0):
            if _beyond(x, y, z, bounds, last) < margin and (
                last >= len(radii) or _distance_squared(x, y, z, capsules, last) < (radii[last] + margin) ** 2
            ):
                is_robot = True
                break
            last = last + 1 if last + 2 < len(bounds) else 0  # The next pixel starts with the shape that was hit.
        if is_robot:
            flat_kinds[pixel] |= ROBOT
        else:
            points[kept, 0], points[kept, 1], points[kept, 2], pixels[kept] = x, y, z, pixel
            kept += 1
    return points[:kept], pixels[:kept]


@njit(cache=True)
def _bounds(capsules: Array, radii: Array, boxes: Array) -> Array:
    """The centre and half sizes of a box round each capsule, then the boxes themselves, then one round them all."""
    bounds = np.empty((len(radii) + len(boxes) + 1, 2, 3))
    bounds[: len(radii), 0] = (capsules[:, 0] + capsules[:, 1]) / 2
    bounds[: len(radii), 1] = np.abs(capsules[:, 0] - capsules[:, 1]) / 2 + radii[:, None]
    bounds[len(radii) : -1] = boxes
    for axis in range(3):
        middles, halves = bounds[:-1, 0, axis], bounds[:-1, 1, axis]
        low, high = (middles - halves).min(), (middles + halves).max()
        bounds[-1, 0, axis], bounds[-1, 1, axis] = (low + high) / 2, (high - low) / 2
    return bounds


@njit(cache=True, fastmath=True, inline="always")
def _beyond(x: float, y: float, z: float, boxes: Array, n: int) -> float:
    outside = max(abs(x - boxes[n, 0, 0]) - boxes[n, 1, 0], abs(y - boxes[n, 0, 1]) - boxes[n, 1, 1])
    return max(outside, abs(z - boxes[n, 0, 2]) - boxes[n, 1, 2])


@njit(cache=True, fastmath=True, inline="always")
def _distance_squared(x: float, y: float, z: float, capsules: Array, n: int) -> float:
    ax, ay, az = capsules[n, 0, 0], capsules[n, 0, 1], capsules[n, 0, 2]
    return segment_distance_squared(
        x - ax, y - ay, z - az, capsules[n, 1, 0] - ax, capsules[n, 1, 1] - ay, capsules[n, 1, 2] - az
    )


@njit(cache=True, fastmath=True, nogil=True)
def look_past(depth: Array, kinds: Array, pinhole: tuple[float, ...], camera_from_base: Array, points: Array) -> Array:
    """How far beyond each point the camera sees along its ray: negative if hidden or unknown, huge into the sky."""
    fx, fy, cx, cy = pinhole
    beyond = np.full(len(points), -1e9)
    for n in range(len(points)):
        x, y, z = apply(camera_from_base, points[n, 0], points[n, 1], points[n, 2])
        if z > 0.1:
            column, row = round(x / z * fx + cx), round(y / z * fy + cy)
            if 0 <= row < depth.shape[0] and 0 <= column < depth.shape[1]:
                if kinds[row, column] & SKY:
                    beyond[n] = 1e9
                elif depth[row, column] > 0:
                    beyond[n] = depth[row, column] - z
    return beyond


@njit(cache=True, fastmath=True, nogil=True)
def outside(points: Array, spheres: Array, margins: Array) -> Array:
    """Which points are farther than their margins from all the spheres."""
    result, (xs, ys, zs, radii) = np.empty(len(points), np.bool_), spheres.T.astype(np.float32).copy()
    for n in range(len(points)):
        x, y, z, margin = (
            np.float32(points[n, 0]),
            np.float32(points[n, 1]),
            np.float32(points[n, 2]),
            np.float32(margins[n]),
        )
        inside = False
        for m in range(len(radii)):
            dx, dy, dz, reach = xs[m] - x, ys[m] - y, zs[m] - z, radii[m] + margin
            inside |= dx * dx + dy * dy + dz * dz <= reach * reach
        result[n] = not inside
    return result


@njit(cache=True, nogil=True)
def wood_of(points: Array, pixels: Array, kinds: Array, fruit: Array) -> tuple[Array, Array]:
    """Every other hard point that belongs to no fruit, and a mask of the pixels that are surely wood."""
    is_ripe, is_wood = kinds.ravel()[pixels] & RIPE > 0, np.zeros(kinds.size, np.bool_)
    kept = outside(points, fruit, RIPE_SKIN * is_ripe)
    is_wood[pixels[kept & ~is_ripe]] = True
    return points[::2][kept[::2]].astype(np.float64), is_wood.reshape(kinds.shape)
