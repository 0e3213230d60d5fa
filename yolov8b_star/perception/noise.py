"""The noise of the PGLD-YOLO paper's robustness test."""

import numpy as np

from yolov8b_star.values import Array

LEVELS = (0.005, 0.01, 0.015, 0.02, 0.025)
KINDS = ("gaussian", "salt_and_pepper", "both")


def add_noise(rgb: Array, kind: str, level: float, random: np.random.Generator) -> Array:
    """`level` is the Gaussian's variance on a scale of 0 to 1, and the share of pixels turned black or white."""
    noisy = rgb.astype(np.float32)
    if kind != "salt_and_pepper":
        noisy += 255 * level**0.5 * random.standard_normal(rgb.shape, np.float32)
    if kind != "gaussian":
        is_hit = random.random(rgb.shape[:2], np.float32) < level
        noisy[is_hit] = 255 * random.integers(2, size=(is_hit.sum(), 1))
    return noisy.clip(0, 255).round().astype(np.uint8)
