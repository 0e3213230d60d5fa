"""Points on the wood, followed by optical flow and lifted into 3D by depth."""

from collections.abc import Iterator

import cv2
import numpy as np

from yolov8b_star.geometry import transform
from yolov8b_star.perception.spreading import as_sightings
from yolov8b_star.values import Array, Frame

MAX_POINTS = 100
SPACING = 0.035
"""The least angle between two points."""
RESEED_FRAMES = 5
MAX_SURPRISE = 0.035
"""A point that is this far from where it was expected is on something else."""
MAX_GAP = 0.3
"""The flow is followed for this long with no depth of wood under it."""
CONFIRMING_SIGHTINGS = 3
AVERAGING = 0.03
_PATCH = np.mgrid[-3:4, -3:4].reshape(2, -1).T
_TRACK = np.dtype(
    [
        ("id", "i8"),
        ("sightings", "i8"),
        ("seen_at", "f8"),
        ("pixel", "f4", 2),
        ("measured", "f8", 3),
        ("average", "f8", 3),
    ]
)


class WoodTracker:
    """Keeps up to MAX_POINTS tracks on what the canopy map calls wood."""

    def __init__(self, ids: Iterator[int]) -> None:
        self._ids, self._tracks, self._frames, self._stamp = ids, np.zeros(0, _TRACK), 0, 0.0
        self._grey: Array | None = None

    def update(self, frame: Frame, grey: Array, is_wood: Array, base_from_camera: Array) -> None:
        """Follow the points into this frame."""
        if len(self._tracks):
            self._follow(frame, grey, is_wood, base_from_camera)
        if self._frames % RESEED_FRAMES == 0 and len(self._tracks) < MAX_POINTS:
            self._seed(frame, grey, is_wood, base_from_camera)
        self._grey, self._frames, self._stamp = grey, self._frames + 1, frame.stamp

    def measured(self) -> Array:
        """The points that the last frame showed, as rows of `spreading.SIGHTING`."""
        tracks = self._tracks
        return as_sightings(tracks[(tracks["seen_at"] == self._stamp) & (tracks["sightings"] >= CONFIRMING_SIGHTINGS)])

    def _follow(self, frame: Frame, grey: Array, is_wood: Array, base_from_camera: Array) -> None:
        tracks, lens = self._tracks, frame.intrinsics
        # The search starts where a point would be had only the camera moved.
        expected = transform(np.linalg.inv(base_from_camera), tracks["measured"])
        search = {"winSize": (9, 9), "maxLevel": 2, "flags": cv2.OPTFLOW_USE_INITIAL_FLOW, "criteria": (3, 12, 0.02)}
        start, guess = tracks["pixel"].copy(), np.float32(lens.project(expected))
        pixels, found, _ = cv2.calcOpticalFlowPyrLK(self._grey, grey, start, guess, **search)
        depths = _depths(frame, is_wood, pixels, expected[:, 2])
        seen = np.isfinite(depths)
        points = transform(base_from_camera, lens.back_project(pixels, np.where(seen, depths, expected[:, 2])))
        kept = (found.ravel() > 0) & (np.linalg.norm(points - tracks["measured"], axis=1) < MAX_SURPRISE)
        tracks["pixel"], tracks["measured"] = pixels, points
        tracks["seen_at"][seen] = frame.stamp
        tracks["sightings"] += seen
        weights = seen * np.maximum(1 / tracks["sightings"], AVERAGING)
        tracks["average"] += weights[:, None] * (points - tracks["average"])
        self._tracks = tracks[kept & (abs(frame.stamp - tracks["seen_at"]) <= MAX_GAP)]

    def _seed(self, frame: Frame, grey: Array, is_wood: Array, base_from_camera: Array) -> None:
        mask, spacing = cv2.erode(is_wood.view(np.uint8), np.ones((2, 2))), max(1, round(SPACING * frame.intrinsics.fx))
        for pixel in self._tracks["pixel"].astype(int).tolist():
            cv2.circle(mask, pixel, spacing, 0, -1)
        corners = cv2.goodFeaturesToTrack(grey, MAX_POINTS - len(self._tracks), 0.02, spacing, mask=mask)
        if corners is not None:
            pixels = corners.reshape(-1, 2)
            depths = _depths(frame, is_wood, pixels, frame.depth[tuple(pixels.astype(int).T[::-1])])
            pixels, depths = pixels[np.isfinite(depths)], depths[np.isfinite(depths)]
            born = np.zeros(len(pixels), _TRACK)
            born["id"], born["pixel"] = np.fromiter(self._ids, int, len(born)), pixels
            born["measured"] = born["average"] = transform(
                base_from_camera, frame.intrinsics.back_project(pixels, depths)
            )
            born["sightings"], born["seen_at"] = 1, frame.stamp
            self._tracks = np.concatenate([self._tracks, born])


def _depths(frame: Frame, is_wood: Array, pixels: Array, expected: Array) -> Array:
    """The mean depth of the wood round each pixel that is near the expected one; NaN where there is too little."""
    around = np.clip(pixels.round().astype(int)[:, None] + _PATCH, 0, np.array(is_wood.shape[::-1]) - 1)
    flat = around[..., 1] * is_wood.shape[1] + around[..., 0]
    depths = frame.depth.ravel()[flat]
    wood = is_wood.ravel()[flat] & (np.abs(depths - expected[:, None]) < MAX_SURPRISE)
    counts = wood.sum(axis=1)
    return np.where(counts >= 3, (depths * wood).sum(axis=1) / np.maximum(counts, 1), np.nan)
