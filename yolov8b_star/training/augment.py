"""Changes of colour, light and sharpness that leave a crop's boxes where they are."""

import cv2
import numpy as np

from yolov8b_star.values import Array

_LEVELS = np.arange(256.0)
_REDNESS = np.clip(1.5 - np.abs((_LEVELS + 90) % 180 - 90) / 20, 0, 1)
"""By OpenCV's hue, which runs from 0 to 180."""


def recolour(rgb: Array, random: np.random.Generator, ripening: float) -> Array:
    """Other hues, saturation and exposure. With the chance `ripening`, reds turn to orange, yellow or green."""
    turn = random.uniform(-4, 42) * (random.random() < ripening)
    hue = (_LEVELS + random.normal(0, 2.5) + _REDNESS * turn) % 180
    saturation = _LEVELS * random.uniform(0.6, 1.3)
    value = 255 * (_LEVELS / 255) ** np.exp(random.normal(0, 0.22)) * random.uniform(0.7, 1.25)
    table = np.stack([hue, saturation, value], axis=-1).clip(0, 255).astype(np.uint8)[None]
    return cv2.cvtColor(cv2.LUT(cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV), table), cv2.COLOR_HSV2RGB)


def degrade(rgb: Array, random: np.random.Generator) -> Array:
    """Now and then: shade, glare, bad focus, motion, noise or compression."""
    size = rgb.shape[1::-1]
    if random.random() < 0.12:
        shade = random.uniform(0.35, 1.5, (*random.integers(2, 14, 2), 1)).clip(0, 1) * random.uniform(0.85, 1, 3)
        rgb = cv2.multiply(rgb, cv2.resize((shade * 255).astype(np.uint8), size), scale=1 / 255)
    if random.random() < 0.08:
        glare = random.random((4, 4, 1)) ** 3 * random.uniform(0.85, 1, 3) * random.uniform(60, 200)
        rgb = cv2.add(rgb, cv2.resize(glare.astype(np.uint8), size, interpolation=cv2.INTER_CUBIC))
    if random.random() < 0.1:
        rgb = cv2.GaussianBlur(rgb, (0, 0), random.uniform(0.5, 1.5))
    elif random.random() < 0.05:
        rgb = cv2.blur(rgb, random.permutation([1, int(random.choice((3, 5, 7)))]).tolist())
    if random.random() < 0.06:
        noise, gain = random.integers(256, size=rgb.shape, dtype=np.uint8), random.uniform(0.03, 0.15)
        rgb = cv2.addWeighted(rgb, 1, noise, gain, -128 * gain)
    if random.random() < 0.06:
        packed = cv2.imencode(".jpg", rgb, (cv2.IMWRITE_JPEG_QUALITY, int(random.integers(25, 80))))[1]
        rgb = np.asarray(cv2.imdecode(packed, cv2.IMREAD_COLOR))
    return rgb
