"""What each pixel shows: sky, leaf, ripe skin or something hard, and whether it is the robot."""

import cv2
import numpy as np
from numba import njit

from yolov8b_star.geometry import segment_distance_squared
from yolov8b_star.values import Array, Frame

HARD, LEAF, RIPE, SKY = 0, 1, 2, 3
COLOUR_BITS = 3
ROBOT = 4
"""Added to the colour's kind."""

NOISE_AT_1_M = 0.003
"""The depth noise of a stereo camera such as a RealSense D435, which grows with the square of depth."""
ROBOT_MARGIN = 0.012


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


def classify(
    frame: Frame, base_from_camera: Array, capsules: Array, radii: Array, boxes: Array, radius: float
) -> tuple[Array, Array]:
    """Each pixel's kind, and a row (x, y, z, pixel index) for each within `radius` that is neither leaf nor robot."""
    hsv = cv2.cvtColor(frame.rgb, cv2.COLOR_RGB2HSV)
    return _classify(hsv, frame.depth, frame.intrinsics.pinhole, base_from_camera, capsules, radii, boxes, radius)


@njit(cache=True, inline="always")
def _colour_kind(hue: int, saturation: int, value: int, has_depth: bool) -> int:
    """Hue runs from 0 to 180, the others to 255."""
    if 32 <= hue <= 85 and saturation > 50:
        return LEAF
    if (hue < 28 or hue > 165) and saturation > 125 and value > 35:
        return RIPE
    return SKY if not has_depth and value > 180 and (saturation < 25 or 90 < hue < 130) else HARD


@njit(cache=True, fastmath=True)
def _classify(
    hsv: Array,
    depth: Array,
    pinhole: tuple[float, ...],
    base_from_camera: Array,
    capsules: Array,
    radii: Array,
    boxes: Array,
    radius: float,
) -> tuple[Array, Array]:
    fx, fy, cx, cy = pinhole
    kinds, hard, count, last = np.empty(depth.shape, np.uint8), np.empty((depth.size, 4)), 0, 0
    for row in range(depth.shape[0]):
        for column in range(depth.shape[1]):
            d = depth[row, column]
            kind = kinds[row, column] = _colour_kind(
                hsv[row, column, 0], hsv[row, column, 1], hsv[row, column, 2], d > 0
            )
            if kind == LEAF or d <= 0:
                continue
            x, y, z = apply(base_from_camera, (column - cx) / fx * d, (row - cy) / fy * d, d)
            if x * x + y * y + z * z > radius * radius:
                continue
            margin, is_robot = ROBOT_MARGIN + 3 * depth_noise(d), False
            for n in range(len(boxes)):
                outside = max(abs(x - boxes[n, 0, 0]) - boxes[n, 1, 0], abs(y - boxes[n, 0, 1]) - boxes[n, 1, 1])
                if max(outside, abs(z - boxes[n, 0, 2]) - boxes[n, 1, 2]) < margin:
                    is_robot = True
                    break
            for _ in range(0 if is_robot else len(radii)):
                if _distance_squared(x, y, z, capsules, last) < (radii[last] + margin) ** 2:
                    is_robot = True
                    break
                last = (
                    last + 1 if last + 1 < len(radii) else 0
                )  # The next pixel starts with the capsule that this one hit.
            if is_robot:
                kinds[row, column] += ROBOT
            else:
                hard[count, 0], hard[count, 1], hard[count, 2], hard[count, 3] = x, y, z, row * depth.shape[1] + column
                count += 1
    return kinds, hard[:count]


@njit(cache=True, fastmath=True, inline="always")
def _distance_squared(x: float, y: float, z: float, capsules: Array, n: int) -> float:
    ax, ay, az = capsules[n, 0, 0], capsules[n, 0, 1], capsules[n, 0, 2]
    return segment_distance_squared(
        x - ax, y - ay, z - az, capsules[n, 1, 0] - ax, capsules[n, 1, 1] - ay, capsules[n, 1, 2] - az
    )


@njit(cache=True, fastmath=True)
def look_past(points: Array, depth: Array, kinds: Array, pinhole: tuple[float, ...], camera_from_base: Array) -> Array:
    """How far beyond each point the camera sees along its ray: negative if hidden or unknown, huge into the sky."""
    fx, fy, cx, cy = pinhole
    beyond = np.full(len(points), -1e9)
    for n in range(len(points)):
        x, y, z = apply(camera_from_base, points[n, 0], points[n, 1], points[n, 2])
        if z > 0.1:
            column, row = round(x / z * fx + cx), round(y / z * fy + cy)
            if 0 <= row < depth.shape[0] and 0 <= column < depth.shape[1]:
                if kinds[row, column] == SKY:
                    beyond[n] = 1e9
                elif depth[row, column] > 0:
                    beyond[n] = depth[row, column] - z
    return beyond
