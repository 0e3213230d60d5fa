"""Augmented training crops, cut from images held in memory."""

from collections.abc import Sequence

import cv2
import numpy as np

from yolov8b_star.perception.dataset import Sample
from yolov8b_star.perception.detector import PADDING
from yolov8b_star.perception.images import read_rgb
from yolov8b_star.values import Array

CROP = 320
LONG_SIDE = 640
MIN_BOX_PX = 7


class Crops:
    """Draws crops from one data set, at about the scale at which the detector will see it."""

    def __init__(self, samples: Sequence[Sample], random: np.random.Generator) -> None:
        self._samples = samples
        self._random = random
        self.images = [_shrink(read_rgb(sample.image)) for sample in samples]

    def draw(self) -> tuple[Array, Array, Array]:
        """A crop, its boxes in pixels and their classes."""
        index = int(self._random.integers(len(self.images)))
        image, sample = self.images[index], self._samples[index]
        crop, boxes, kept = self._cut(image, sample.boxes_xyxy * np.tile(image.shape[1::-1], 2))
        return self._degrade(self._recolour(crop)), boxes[kept], sample.classes[kept]

    def _cut(self, image: Array, boxes: Array) -> tuple[Array, Array, Array]:
        random = self._random
        typical = np.median(boxes[:, 2:] - boxes[:, :2]) if len(boxes) else 40.0
        smallest = np.clip(16 / typical, 0.45, 0.9)
        scale = np.exp(random.uniform(np.log(smallest), np.log(1.3)))
        if random.random() < 0.05:
            scale *= random.uniform(1.5, 3.5)
        scales = scale * np.exp(random.normal(0, 0.03, 2))
        spare = np.array(image.shape[1::-1]) * scales - CROP
        offset = -random.uniform(np.minimum(spare, 0), np.maximum(spare, 0))
        if random.random() < 0.5:
            scales[0], offset[0] = -scales[0], CROP - offset[0]
        # Boxes count from pixel corners, OpenCV from pixel centres.
        matrix = np.column_stack([np.diag(scales), offset + (scales - 1) / 2])
        crop = cv2.warpAffine(image, matrix, (CROP, CROP), borderValue=(PADDING,) * 3)
        whole = np.sort(boxes.reshape(-1, 2, 2) * scales + offset, axis=1)
        cut = whole.clip(0, CROP)
        size = cut[:, 1] - cut[:, 0]
        kept = (size.min(axis=1) >= MIN_BOX_PX) & (size.prod(axis=1) > 0.25 * (whole[:, 1] - whole[:, 0]).prod(axis=1))
        return crop, cut.reshape(-1, 4), kept

    def _recolour(self, crop: Array) -> Array:
        random, levels = self._random, np.arange(256.0)
        # Reds may turn orange or yellow while foliage stays green. OpenCV's hue runs from 0 to 180.
        redness = np.clip(1 - np.abs((levels + 90) % 180 - 90) / 35, 0, 1)
        hue = (levels + random.normal(0, 3) + redness * random.uniform(-4, 26) * (random.random() < 0.4)) % 180
        saturation = levels * random.uniform(0.6, 1.4)
        value = 255 * (levels / 255) ** np.exp(random.normal(0, 0.2)) * random.uniform(0.7, 1.25)
        table = np.stack([hue, saturation, value], axis=-1).clip(0, 255).astype(np.uint8)[None]
        return cv2.cvtColor(cv2.LUT(cv2.cvtColor(crop, cv2.COLOR_RGB2HSV), table), cv2.COLOR_HSV2RGB)

    def _degrade(self, crop: Array) -> Array:
        if self._random.random() < 0.15:
            return cv2.GaussianBlur(crop, (0, 0), self._random.uniform(0.5, 1.3))
        return crop


def _shrink(image: Array) -> Array:
    scale = LONG_SIDE / max(image.shape[:2])
    return image if scale == 1 else cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
