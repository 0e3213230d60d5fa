"""What a pixel's colour says: leaf, ripe skin, sky, or none of these."""

from functools import cache

import cv2
import numpy as np

from yolov8b_star.config import CropConfig
from yolov8b_star.values import Array

LEAF, RIPE, SKY, ROBOT = 1, 2, 4, 8
"""The bits of a pixel's kind. ROBOT comes from its place, not its colour."""


@cache
def palette(crop: CropConfig) -> Array:
    """The kind of each colour, by the top six bits of its red, green and blue."""
    colours = (np.indices((64, 64, 64), np.float32).reshape(3, 512, 512).transpose(1, 2, 0) * 4 + 1.5) / 255
    hue, saturation, value = cv2.split(cv2.cvtColor(colours, cv2.COLOR_RGB2HSV))
    in_range = (hue - crop.ripe_hue_from) % 360 <= (crop.ripe_hue_to - crop.ripe_hue_from) % 360
    leaf = (hue >= 63) & (hue <= 171) & (saturation > 0.2)
    ripe = in_range & (saturation > crop.ripe_saturation) & (value > 0.14)
    sky = (value > 0.7) & ((saturation < 0.1) | ((hue > 180) & (hue < 260)))
    return (LEAF * leaf + RIPE * ripe + SKY * sky).astype(np.uint8).reshape(64, 64, 64)
