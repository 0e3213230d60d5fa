"""More fruit in a crop, and more leaves in front of it, cut from the data set's own pictures."""

import cv2
import numpy as np

from yolov8b_star.perception.accuracy import overlap
from yolov8b_star.values import Array

FRUIT_IN_BOX = 0.86
"""Drawn boxes are a little loose. A cut-out's ellipse is this much of its box."""
_LEAF = np.array([(-1, 0), (-0.6, 0.36), (0, 0.45), (0.55, 0.3), (1, 0), (0.55, -0.3), (0, -0.45), (-0.6, -0.36)])


def paste_fruit(crop: Array, boxes: Array, fruit: Array, side: float, random: np.random.Generator) -> Array | None:
    """Blend a cut-out into the crop at about `side` pixels across, and give its box; None if it would hide another."""
    size = (np.array(fruit.shape[1::-1]) * side / max(fruit.shape[:2])).round().astype(int).clip(2, len(crop))
    left, top = random.integers(len(crop) - size + 1)
    box = np.array([left, top, left + size[0], top + size[1]], float)
    if (overlap(boxes, box[None], of_smaller=True) > 0.35).any():
        return None
    across, down = (np.linspace(-1, 1, length, dtype=np.float32) ** 2 for length in size)
    alpha = np.clip((FRUIT_IN_BOX - np.sqrt(across + down[:, None])) * max(side / 5, 8) + 0.5, 0, 1, dtype=np.float32)
    patch = crop[top : top + size[1], left : left + size[0]]
    patch[:] = cv2.blendLinear(cv2.resize(fruit, size, interpolation=cv2.INTER_AREA), patch, alpha, 1 - alpha)
    return box


def hide_fruit(crop: Array, boxes: Array, box: Array, random: np.random.Generator) -> None:
    """Cover part of one box with leaf shapes, filled from a place in the crop that has no fruit."""
    left, top, right, bottom = box.astype(int)
    size = np.array([right - left, bottom - top])
    corner = random.integers(len(crop) - size + 1)
    if size.min() < 12 or overlap(boxes, np.hstack([corner, corner + size])[None]).any():
        return
    mask = np.zeros(size[::-1], np.uint8)
    for _ in range(random.integers(1, 3)):
        (cos, _), (sin, _) = turn = cv2.getRotationMatrix2D((0, 0), random.uniform(0, 360), 1)[:, :2]
        middle = 0.5 + random.uniform(0.1, 0.45) * np.array([-sin, cos]) + random.normal(0, 0.1, 2)
        cv2.fillConvexPoly(mask, ((middle + _LEAF @ turn.T * random.uniform(0.35, 0.65)) * size).astype(np.int32), 1)
    foliage = crop[corner[1] : corner[1] + size[1], corner[0] : corner[0] + size[0]]
    np.copyto(crop[top:bottom, left:right], foliage, where=mask[..., None] > 0)
