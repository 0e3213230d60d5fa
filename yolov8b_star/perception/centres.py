"""Fruit measured in one frame: from its boxes, and from where fruit were before."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from yolov8b_star.config import CropConfig
from yolov8b_star.geometry import transform, unit
from yolov8b_star.perception.spheres import GUESS, fit_spheres
from yolov8b_star.values import Array, Detections, Frame, Fruit

DIAMETERS = (0.025, 0.15)
MIN_PIXELS, MIN_VISIBLE = 10, 0.2
MAX_BEHIND_ROBOT, MIN_BELIEF = 0.5, 0.1
MAX_MISFIT = 0.2
"""The share of a fruit's outline through which something farther may be seen."""
FOLLOWING_SPREADS = (0.2, 0.2, 0.1)
"""How far a known fruit's x, y and radius may be off, in radii."""
CAMERA_TURN_ERROR = 0.001
"""A good calibration's error about each axis, in radians."""
BOX_ERROR_PX = np.array([1.0, 1.0, 0.8])
"""Of a box's x, y and radius."""


@dataclass(frozen=True)
class Sighter:
    """Gives arrays of `spheres.SIGHTING`, in the base frame. `kinds` is from `surfaces.classify`."""

    frame: Frame
    kinds: Array
    base_from_camera: Array
    calibration_error: float
    farthest: float = 100.0
    """Fruit farther from the camera are not measured."""

    def in_boxes(self, detections: Detections, crop: CropConfig) -> Array:
        """A sighting for each box. Only those that pass `are_sound` mean anything."""
        camera, boxes = self.frame.intrinsics, np.asarray(detections.boxes_xyxy, float).reshape(-1, 2, 2)
        # A box that the image's edge has cut short is made square again.
        cut = np.stack([boxes[:, 0] < 0.5, boxes[:, 1] > (camera.width - 0.5, camera.height - 0.5)], axis=1)
        sides = boxes[:, 1] - boxes[:, 0]
        boxes = boxes + cut * (sides.max(axis=1, keepdims=True) - sides)[:, None] * [[-1], [1]]
        angles = np.arctan((boxes - 0.5 - (camera.cx, camera.cy)) / (camera.fx, camera.fy))
        rays = unit(np.column_stack([np.tan(angles.mean(axis=1)), np.ones(len(boxes))]))
        sines = np.sin((angles[:, 1] - angles[:, 0]) / 2) * np.sqrt(1 - rays[:, 1::-1] ** 2)
        sines = (sines.mean(axis=1) + sines.max(axis=1)) / 2  # Leaves shorten a box more often than they lengthen it.
        guesses = _cones(rays, sines.clip(1 / camera.fx, 0.7))
        guesses["spreads"] = BOX_ERROR_PX / (guesses["tangent"][:, None] * camera.fx) + 0.02
        guesses["spreads"] += 0.1 * cut.max(axis=(1, 2))[:, None]
        sightings = self._fit(guesses)
        sightings["score"] = detections.scores
        if crop.ripe_classes:
            sightings["ripeness"] = [label.lower() in crop.ripe_labels for label in detections.labels]
        return sightings

    def again(self, centres: Array, diameters: Array, tints: Array) -> Array:
        """A sighting near each fruit that is already known."""
        local = transform(np.linalg.inv(self.base_from_camera), centres)
        distances = np.linalg.norm(local, axis=1)
        guesses = _cones(local / distances[:, None], np.minimum(diameters / 2 / distances, 0.7))
        guesses["spreads"] = FOLLOWING_SPREADS
        guesses["skin"] = np.column_stack([np.where(local[:, 2] > diameters, distances, -1), tints])
        return self._fit(guesses)

    def calibration_covariances(self, centres: Array) -> Array:
        """What the camera's doubtful pose adds to each position's covariance."""
        rays = centres - self.base_from_camera[:3, 3]
        across = (rays**2).sum(axis=1)[:, None, None] * np.eye(3) - rays[:, :, None] * rays[:, None]
        return self.calibration_error**2 / 3 * np.eye(3) + CAMERA_TURN_ERROR**2 * across

    def _fit(self, guesses: Array) -> Array:
        frame, turn = self.frame, self.base_from_camera[:3, :3]
        sightings = fit_spheres(frame.rgb, frame.depth, self.kinds, frame.intrinsics.pinhole, guesses, self.farthest)
        sightings["centre"] = transform(self.base_from_camera, sightings["centre"])
        sightings["covariance"] = turn @ sightings["covariance"] @ turn.T
        return sightings


def are_sound(sightings: Array) -> Array:
    """Which sightings rest on enough skin and depth, and look like a fruit."""
    enough = (sightings["pixels"] >= MIN_PIXELS) & (sightings["visible"] >= MIN_VISIBLE)
    sized = (sightings["diameter"] >= DIAMETERS[0]) & (sightings["diameter"] <= DIAMETERS[1])
    return enough & sized & (sightings["misfit"] <= MAX_MISFIT) & (sightings["behind_robot"] <= MAX_BEHIND_ROBOT)


def beliefs(records: Array) -> Array:
    """The detector's scores, less the doubt that a green fruit whose tint is all round it is only leaves."""
    return records["score"] - 6 * (1 - records["score"]) * records["common"] * (1 - records["ripeness"])


def are_repeats(centres: Array, diameters: Array) -> Array:
    """Which fruit lie in the place of an earlier one."""
    return np.tril(cdist(centres, centres) < 0.2 * (diameters[:, None] + diameters), -1).any(axis=1)


def as_fruits(ids: Iterable[int], records: Array, covariances: Array, seen_at: Array) -> tuple[Fruit, ...]:
    """Sightings or tracks as values."""
    numbers = (records[name].tolist() for name in ("diameter", "ripeness", "visible"))
    return tuple(map(Fruit, ids, records["centre"].copy(), covariances, *numbers, seen_at.tolist()))


def _cones(rays: Array, sines: Array) -> Array:
    guesses, (x, y, z) = np.zeros(len(rays), GUESS), rays.T
    level = np.maximum(np.hypot(x, z), 1e-9)
    axes = [z / level, 0 * x, -x / level, -x * y / level, level, -z * y / level, x, y, z]
    guesses["axes"], guesses["tangent"] = np.transpose(axes).reshape(-1, 3, 3), sines / np.sqrt(1 - sines**2)
    return guesses
