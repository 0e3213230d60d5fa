"""Points on the wood, followed by optical flow and lifted into 3D by depth."""

from collections.abc import Iterator

import cv2
import numpy as np

from yolov8b_star.geometry import transform
from yolov8b_star.values import Array, Frame

MAX_POINTS = 60
SPACING_PX = 24
RESEED_FRAMES = 10
MAX_STEP = 0.03
"""A point that jumps farther between frames has slipped onto something else."""
_PATCH = np.mgrid[-2:3, -2:3].reshape(2, -1).T


class WoodTracker:
    """Keeps up to MAX_POINTS tracks on what the canopy map calls wood."""

    def __init__(self, ids: Iterator[int]) -> None:
        self._next_ids, self._base_from_camera = ids, np.eye(4)
        self._ids, self._pixels, self._points = np.empty(0, int), np.empty((0, 2), np.float32), np.empty((0, 3))
        self._grey: Array | None = None
        self._frames = 0

    def update(self, frame: Frame, is_wood: Array, base_from_camera: Array) -> tuple[Array, Array]:
        """The ids and base-frame points measured in this frame."""
        grey, self._base_from_camera = cv2.cvtColor(frame.rgb, cv2.COLOR_RGB2GRAY), base_from_camera
        if len(self._ids):
            # The search starts where a point would be had only the camera moved.
            expected = frame.intrinsics.project(transform(np.linalg.inv(base_from_camera), self._points))
            search = {"winSize": (11, 11), "maxLevel": 1, "flags": cv2.OPTFLOW_USE_INITIAL_FLOW}
            pixels, found, _ = cv2.calcOpticalFlowPyrLK(self._grey, grey, self._pixels, np.float32(expected), **search)
            points = self._lift(frame, is_wood, pixels)
            kept = found.ravel().astype(bool) & (np.linalg.norm(points - self._points, axis=1) < MAX_STEP)
            self._ids, self._pixels, self._points = self._ids[kept], pixels[kept], points[kept]
        if self._frames % RESEED_FRAMES == 0 and len(self._ids) < MAX_POINTS:
            self._seed(frame, grey, is_wood)
        self._grey, self._frames = grey, self._frames + 1
        return self._ids, self._points

    def _seed(self, frame: Frame, grey: Array, is_wood: Array) -> None:
        mask = cv2.erode(is_wood.view(np.uint8), np.ones((2, 2)))
        for pixel in self._pixels.astype(int).tolist():
            cv2.circle(mask, pixel, SPACING_PX, 0, -1)
        corners = cv2.goodFeaturesToTrack(grey, MAX_POINTS - len(self._ids), 0.02, SPACING_PX, mask=mask)
        if corners is not None:
            pixels = corners.reshape(-1, 2)
            points = self._lift(frame, is_wood, pixels)
            kept = np.isfinite(points[:, 0])
            self._ids = np.append(self._ids, np.fromiter(self._next_ids, int, kept.sum()))
            self._pixels, self._points = (
                np.vstack([self._pixels, pixels[kept]]),
                np.vstack([self._points, points[kept]]),
            )

    def _lift(self, frame: Frame, is_wood: Array, pixels: Array) -> Array:
        """Each pixel at the median depth of the wood round it; NaN where there is too little."""
        around = np.clip(pixels.round().astype(int)[:, None] + _PATCH, 0, np.array(is_wood.shape[::-1]) - 1)
        flat = around[..., 1] * is_wood.shape[1] + around[..., 0]
        wood = is_wood.ravel()[flat]
        depths, counts = np.sort(np.where(wood, frame.depth.ravel()[flat], np.nan)), wood.sum(axis=1)
        medians = np.where(counts >= 3, depths[np.arange(len(depths)), counts // 2], np.nan)
        return transform(self._base_from_camera, frame.intrinsics.back_project(pixels, medians))
