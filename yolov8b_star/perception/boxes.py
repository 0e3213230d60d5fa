"""From an image to a detector network's input, and from its output to boxes."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from yolov8b_star.values import Array, Detections

HEIGHT, WIDTH = 480, 640
PADDING = 114
MAX_OVERLAP, MAX_BOXES = 0.55, 1000
MAX_CANDIDATES = 5000
"""Only the best anchors are compared, since that takes time as the square of their number."""

Network = Callable[[Array], Array]
"""Takes a HEIGHT x WIDTH x 3 uint8 image. Gives a column for each anchor: x, y, width, height and class scores."""


def fitting_scale(rgb: Array) -> float:
    """The largest scale at which the whole image fits the network."""
    return min(HEIGHT / rgb.shape[0], WIDTH / rgb.shape[1])


def rescale(rgb: Array, scale: float) -> tuple[Array, Array]:
    """The image at a scale, and the exact factors for its corner boxes."""
    size = np.array(rgb.shape[1::-1])
    scaled = np.maximum(1, (size * scale).round().astype(int))
    if (scaled != size).any():
        rgb = cv2.resize(rgb, scaled, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
    return rgb, np.tile(scaled / size, 2)


def pad(rgb: Array) -> Array:
    """An image no larger than the network's input, in the top left of one of that size."""
    if rgb.shape[:2] == (HEIGHT, WIDTH):
        return np.ascontiguousarray(rgb)
    below, beside = HEIGHT - rgb.shape[0], WIDTH - rgb.shape[1]
    return cv2.copyMakeBorder(rgb, 0, below, 0, beside, cv2.BORDER_CONSTANT, value=(PADDING,) * 3)


def find_boxes(network: Network, rgb: Array, min_score: float, nms: bool = True) -> Array:
    """Rows of left, top, right, bottom, score and class number, for an image no larger than the network's input."""
    output = network(pad(rgb))
    best = output[4:].max(axis=0)
    candidates = np.flatnonzero(best >= min_score)
    x, y, width, height, *scores = output[:, candidates[np.argsort(-best[candidates], kind="stable")[:MAX_CANDIDATES]]]
    corners = np.column_stack([x - width / 2, y - height / 2, x + width / 2, y + height / 2])
    corners = corners.clip(0, rgb.shape[1::-1] * 2)
    rows = np.column_stack([corners, np.max(scores, axis=0), np.argmax(scores, axis=0)])
    rows = rows[(corners[:, 2:] > corners[:, :2]).all(axis=1)]
    return (suppress(rows) if nms else rows)[:MAX_BOXES]


def suppress(rows: Array) -> Array:
    """The best of each group of overlapping rows, best first. A fruit has one box, whatever its class."""
    corner_and_size = np.hstack([rows[:, :2], rows[:, 2:4] - rows[:, :2]])
    return rows[np.array(cv2.dnn.NMSBoxes(corner_and_size.tolist(), rows[:, 4].tolist(), 0.0, MAX_OVERLAP), int)]


def as_detections(rows: Array, labels: Sequence[str]) -> Detections:
    """Rows of `find_boxes`, with their classes named."""
    return Detections(rows[:, :4], rows[:, 4], tuple(labels[int(number)] for number in rows[:, 5].tolist()))
