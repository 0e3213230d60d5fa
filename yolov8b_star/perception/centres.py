"""Fruit centres from boxes and the visible part of each fruit's surface."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from yolov8b_star.geometry import transform, unit
from yolov8b_star.perception.surfaces import COLOUR_BITS, RIPE, ROBOT, depth_noise
from yolov8b_star.values import Array, Detections, Frame

DIAMETERS = (0.025, 0.15)
MIN_PIXELS, MIN_VISIBLE = 10, 0.15
MAX_BEHIND_ROBOT = 0.3
MIN_SKIN, MIN_VISIBLE_IF_GREEN = 0.06, 0.4
"""Where a box shows ripe skin, only that votes. Green may be a leaf, so a green fruit must show more of itself."""
BOX_NOISE_PX = 0.7
CALIBRATION_ERROR = 0.002


@dataclass(frozen=True)
class Sighting:
    """One fruit measured in one frame, in the base frame."""

    centre: Array
    covariance: Array
    diameter: float
    ripeness: float
    visible: float


def sight_fruit(frame: Frame, kinds: Array, detections: Detections, base_from_camera: Array) -> list[Sighting]:
    """The detections that have enough depth for a position, best first and no two in one place."""
    camera, boxes = frame.intrinsics, detections.boxes_xyxy
    whole = (boxes[:, :2] > 0.5).all(axis=1) & (boxes[:, 2:] < (camera.width - 0.5, camera.height - 0.5)).all(axis=1)
    fits = np.array([_fit(box, frame.depth, kinds, camera.pinhole) for box in boxes[whole]]).reshape(-1, 6)
    fits = fits[(fits[:, 3] >= DIAMETERS[0]) & (fits[:, 3] <= DIAMETERS[1])]
    centres = transform(base_from_camera, fits[:, :3])
    rays = unit(centres - base_from_camera[:3, 3])
    across = (BOX_NOISE_PX * fits[:, 2] / camera.fx) ** 2 / fits[:, 5] + CALIBRATION_ERROR**2
    along = (depth_noise(fits[:, 2]) / 3) ** 2 / fits[:, 5]
    covariances = across[:, None, None] * np.eye(3) + along[:, None, None] * rays[:, :, None] * rays[:, None]
    overlapping = np.linalg.norm(centres[:, None] - centres, axis=2) < 0.25 * (fits[:, None, 3] + fits[:, 3])
    return [
        Sighting(centres[n], covariances[n], *fits[n, 3:])
        for n in np.flatnonzero(~np.tril(overlapping, -1).any(axis=1))
    ]


@njit(cache=True, fastmath=True)
def _fit(box: Array, depth: Array, kinds: Array, pinhole: tuple[float, ...]) -> Array:
    """Centre in the optical frame, diameter, ripeness and visible share; zeros if there is too little to go on.

    The box fixes a sphere up to scale. Each pixel inside it votes for the scale that puts its own
    depth on that sphere, and the densest cluster of votes wins over leaves in front and gaps behind.
    """
    fx, fy, cx, cy = pinhole
    x, y = ((box[0] + box[2] - 1) / 2 - cx) / fx, ((box[1] + box[3] - 1) / 2 - cy) / fy
    radius = ((box[2] - box[0]) / fx / np.sqrt(1 + x * x) + (box[3] - box[1]) / fy / np.sqrt(1 + y * y)) / 4
    x, y = x * (1 - radius**2), y * (1 - radius**2)
    step = 1 + int(box[2] - box[0]) // 40
    rows, columns = range(int(box[1]), int(box[3]) + 1, step), range(int(box[0]), int(box[2]) + 1, step)
    votes, ripe = np.empty(len(rows) * len(columns)), np.empty(len(rows) * len(columns), np.bool_)
    count = inside = robot = 0
    for row in rows:
        for column in columns:
            u, v = (column - cx) / fx, (row - cy) / fy
            toward, length = u * x + v * y + 1, u * u + v * v + 1
            miss = x * x + y * y + 1 - toward * toward / length
            if miss > (0.9 * radius) ** 2:
                continue
            inside += 1
            if kinds[row, column] == ROBOT:
                robot += 1
            elif depth[row, column] > 0:
                votes[count] = depth[row, column] / (toward / length - np.sqrt((radius**2 - miss) / length))
                ripe[count] = kinds[row, column] & COLOUR_BITS == RIPE
                count += 1
    if count < MIN_PIXELS or robot > MAX_BEHIND_ROBOT * inside:
        return np.zeros(6)
    order = np.argsort(votes[:count])
    votes, ripe = votes[order], ripe[order]
    shows_skin = ripe.sum() > MIN_SKIN * inside
    weights = np.append(0, np.cumsum(ripe | (not shows_skin)))
    ends = np.searchsorted(votes, votes + 0.008 + 4 * depth_noise(votes))
    first = np.argmax(weights[ends] - weights[:-1])
    votes, ripe = votes[first : ends[first]], ripe[first : ends[first]]
    ripeness = ripe.mean()
    votes = votes[ripe] if shows_skin else votes
    if len(votes) < max(MIN_PIXELS, (MIN_VISIBLE if shows_skin else MIN_VISIBLE_IF_GREEN) * inside):
        return np.zeros(6)
    z = votes.mean()
    return np.array([x * z, y * z, z, 2 * radius * z, ripeness, len(votes) / inside])
