"""Augmented training crops of one data set."""

from collections import deque
from collections.abc import Sequence

import cv2
import numpy as np
from tqdm import tqdm

from yolov8b_star.images import read_rgb
from yolov8b_star.perception.boxes import PADDING, fitting_scale, rescale
from yolov8b_star.perception.dataset import Sample
from yolov8b_star.perception.evaluation import readable
from yolov8b_star.training.augment import degrade, recolour
from yolov8b_star.training.pasting import hide_fruit, paste_fruit
from yolov8b_star.values import Array

CROP = 320
KEPT_FRUIT_PX = 40
"""Photos are shrunk for keeping, but their fruit not below this."""
MIN_BOX_PX, MIN_BOX_SHARE = 3, 0.08
"""A fruit that the crop's edge cuts keeps its label down to this, as it does at a photo's edge."""
PASTE_CHANCE, HIDE_CHANCE, TURN_CHANCE, CLOSE_UP_CHANCE = 0.4, 0.1, 0.3, 0.06
RIPENING_CHANCE = 0.2
LENT_IMAGES, DRAWS_PER_READ = 16, 32
"""Images that are not kept take turns, since reading a large one costs as much as a whole batch."""


class Crops:
    """Draws crops at about the scale at which the detector will see the images.

    Args:
        samples: The labelled images.
        any_colour: Whether a red fruit keeps its label when it is made yellow or green.
        memory_bytes: Images past this much are not kept.
    """

    def __init__(self, samples: Sequence[Sample], any_colour: bool, memory_bytes: float) -> None:
        self._ripening = RIPENING_CHANCE * any_colour
        self._kept: list[tuple[Sample, Array | None]] = []
        self._lent: deque[tuple[Sample, Array]] = deque(maxlen=LENT_IMAGES)
        for sample, rgb in readable(tqdm(samples, "reading", unit="image", leave=False, disable=None)):
            image = _shrink(sample, rgb)
            memory_bytes -= image.nbytes
            self._kept.append((sample, image if memory_bytes > 0 else None))

    def draw(self, random: np.random.Generator) -> tuple[Array, Array, Array]:
        """A crop, its boxes in pixels and their classes."""
        crop, boxes, classes = _cut(*self._any(random), random)
        if len(boxes) < 2:  # Bare foliage teaches less, so it has to be drawn twice.
            crop, boxes, classes = _cut(*self._any(random), random)
        if random.random() < PASTE_CHANCE:
            boxes, classes = self._add_fruit(crop, boxes, classes, random)
        for box in boxes[random.random(len(boxes)) < HIDE_CHANCE]:
            hide_fruit(crop, boxes, box, random)
        return degrade(recolour(crop, random, self._ripening), random), boxes, classes

    def _any(self, random: np.random.Generator) -> tuple[Array, Array, Array]:
        sample, image = self._kept[random.integers(len(self._kept))]
        if image is None:
            if not self._lent or random.random() < 1 / DRAWS_PER_READ:
                self._lent.append((sample, _shrink(sample, read_rgb(sample.image))))
            sample, image = self._lent[random.integers(len(self._lent))]
        return image, sample.boxes_in(image), sample.classes

    def _add_fruit(self, crop: Array, boxes: Array, classes: Array, random: np.random.Generator) -> tuple[Array, Array]:
        image, donors, kinds = self._any(random)
        short, long = np.sort(donors[:, 2:] - donors[:, :2], axis=1).T
        likely_whole = (short > 0.8 * long) & (short >= max(24, _typical_side(donors)))
        for index in random.permutation(np.flatnonzero(likely_whole))[:4]:
            left, top, right, bottom = donors[index].round().astype(int)
            fruit = recolour(image[top:bottom, left:right], random, self._ripening)
            side = max(12, _typical_side(boxes) * np.exp(random.normal(-0.1, 0.4)))
            if (box := paste_fruit(crop, boxes, fruit, side, random)) is not None:
                boxes, classes = np.vstack([boxes, box]), np.append(classes, kinds[index])
        return boxes, classes


def _typical_side(boxes: Array) -> float:
    return max(1.0, float(np.median(boxes[:, 2:] - boxes[:, :2]))) if len(boxes) else KEPT_FRUIT_PX


def _shrink(sample: Sample, rgb: Array) -> Array:
    for_fruit = KEPT_FRUIT_PX / _typical_side(sample.boxes_in(rgb)) if len(sample.classes) else 0
    return rescale(rgb, min(1, max(4 / 3 * fitting_scale(rgb), for_fruit)))[0]


def _cut(image: Array, boxes: Array, classes: Array, random: np.random.Generator) -> tuple[Array, Array, Array]:
    scale = fitting_scale(image) * np.exp(random.uniform(-0.4, 0.3))
    scale = max(scale, random.uniform(10, 18) / _typical_side(boxes))
    if random.random() < CLOSE_UP_CHANCE:
        scale *= random.uniform(1.5, 6)
    linear = np.diag(scale * np.exp(random.normal(0, 0.04, 2)) * (random.choice((-1, 1)), 1))
    if random.random() < TURN_CHANCE:
        linear = np.linalg.matrix_power([[0, -1], [1, 0]], random.integers(1, 4)) @ linear
    size = np.array(image.shape[1::-1])
    spare = np.abs(np.abs(linear) @ size - CROP) / 2
    # The range runs past the image, so that its rim is seen as often as its middle, sometimes beside padding.
    reach = spare + CROP / 20 * (random.random() < 0.2)
    shift = random.uniform(-spare - CROP / 6, spare + CROP / 6).clip(-reach, reach)
    offset = CROP / 2 + shift - linear @ size / 2
    # Boxes count from pixel corners, OpenCV from pixel centres.
    matrix = np.column_stack([linear, offset + (linear.sum(axis=1) - 1) / 2])
    crop = cv2.warpAffine(image, matrix, (CROP, CROP), borderValue=(PADDING,) * 3)
    whole = np.sort(boxes.reshape(-1, 2, 2) @ linear.T + offset, axis=1)
    cut = whole.clip(0, CROP)
    sides, whole_sides = cut[:, 1] - cut[:, 0], whole[:, 1] - whole[:, 0]
    kept = (sides.min(axis=1) >= MIN_BOX_PX) & (sides.prod(axis=1) > MIN_BOX_SHARE * whole_sides.prod(axis=1))
    return crop, cut.reshape(-1, 4)[kept], classes[kept]
