"""Notices a knock that the arm's image cannot show: the whole scene jumps between two frames, and stays there."""

from collections import deque

import cv2
import numpy as np

from yolov8b_star.errors import HarvestError
from yolov8b_star.geometry import transform, unit
from yolov8b_star.perception.colours import ROBOT
from yolov8b_star.values import Array, Frame

WIDTH = 320
"""Images are shrunk to about this."""
GRID = (np.indices((24, 17)).reshape(2, -1).T + 0.5) / (24, 17)
NEAREST = 0.8
"""Nearer things sway through too wide an angle."""
MIN_POINTS, MAX_POINTS, MIN_AGREEING = 10, 48, 0.6
AGREEMENT = np.radians(0.35)
JUMP = 1.5
"""A step counts from this many times the turn that is allowed."""
SWAY_FRAMES, OVER_SWAY = 30, 2.0
"""A tree that fills the view turns the image too, but by degrees. A jump is this many times its latest steps."""
SWING_SHARE = 1 / 3
"""A tree let go by the cup swings in one go, but the frames before and after turn this share as far the same way."""
STAMP_ERROR = 0.005
MAX_FRAME_GAP, PATIENCE = 0.15, 0.4


class JoltCheck:
    """Call it with each frame. It raises PATIENCE seconds after a jump that has not been undone."""

    def __init__(self, max_turn: float) -> None:
        self._max_turn = max_turn
        self._last: tuple[float, Array, Array, Array, Array] | None = None
        self._jumped_at, self._turn = np.inf, np.zeros(3)
        self._steps = deque(np.zeros((2, 3)), SWAY_FRAMES)

    def __call__(self, frame: Frame, grey: Array, kinds: Array, base_from_camera: Array) -> None:
        shrink = max(1, grey.shape[1] // WIDTH)
        small = cv2.resize(grey, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
        if self._last and 0 < frame.stamp - self._last[0] <= MAX_FRAME_GAP and self._last[1].shape == small.shape:
            stamp, before, pixels, points, last_pose = self._last
            expected = transform(np.linalg.inv(base_from_camera), points)
            step = _unexplained_turn(frame, before, small, shrink, pixels, expected)
            rate = np.linalg.norm(cv2.Rodrigues(last_pose[:3, :3].T @ base_from_camera[:3, :3])[0])
            least = np.hypot(JUMP * self._max_turn, STAMP_ERROR * rate / (frame.stamp - stamp))
            *earlier, last = self._steps  # A knock may have begun in the last frame.
            self._steps.append(step)
            if self._jumped_at == stamp and min(earlier[-1] @ last, step @ last) > SWING_SHARE * last @ last:
                self._turn = np.zeros(3)
            elif self._jumped_at < np.inf:
                self._turn = self._turn + step
            elif np.linalg.norm(step) > max(least, OVER_SWAY * np.linalg.norm(earlier, axis=1).max()):
                self._jumped_at, self._turn = frame.stamp, step
        if np.linalg.norm(self._turn) < self._max_turn:
            self._jumped_at = np.inf
        if frame.stamp - self._jumped_at >= PATIENCE:
            raise HarvestError(
                f"the whole image jumped by about {np.degrees(np.linalg.norm(self._turn)):.1f}°; if the camera was "
                "knocked, fix it firmly and run `calibrate` again, or else keep the platform still"
            )
        pixels = (GRID * grey.shape[::-1]).astype(int)
        depths = frame.depth[pixels[:, 1], pixels[:, 0]]
        usable = np.flatnonzero((depths > NEAREST) & (kinds[pixels[:, 1], pixels[:, 0]] & ROBOT == 0))
        usable = usable[:: 1 + len(usable) // MAX_POINTS]
        points = transform(base_from_camera, frame.intrinsics.back_project(pixels[usable], depths[usable]))
        self._last = (frame.stamp, small, pixels[usable], points, base_from_camera)


def _unexplained_turn(frame: Frame, before: Array, after: Array, shrink: int, pixels: Array, expected: Array) -> Array:
    """The rotation that takes most points from where they are `expected` to where they are seen; zero if none does."""
    if len(pixels) < MIN_POINTS:
        return np.zeros(3)
    start, guess = (np.float32((each + 0.5) / shrink - 0.5) for each in (pixels, frame.intrinsics.project(expected)))
    search = {"winSize": (9, 9), "maxLevel": 2, "flags": cv2.OPTFLOW_USE_INITIAL_FLOW, "minEigThreshold": 1e-3}
    seen, found, _ = cv2.calcOpticalFlowPyrLK(before, after, start, guess, criteria=(3, 8, 0.05), **search)
    found = found.ravel() > 0
    if found.sum() < MIN_POINTS:
        return np.zeros(3)
    rays = unit(expected[found])
    moves = unit(frame.intrinsics.back_project((seen[found] + 0.5) * shrink - 0.5, np.ones(len(rays)))) - rays
    if np.median(np.linalg.norm(moves, axis=1)) < AGREEMENT / 2:  # As in nearly every frame.
        return np.zeros(3)
    levers, misses = np.cross(np.eye(3), rays[:, None]), np.linalg.norm(moves - np.median(moves, axis=0), axis=1)
    for _ in range(3):
        weighted = levers / (AGREEMENT**2 / 4 + misses**2)[:, None, None]
        turn = np.linalg.solve(np.einsum("nik,njk", weighted, levers), np.einsum("nik,nk", weighted, moves))
        misses = np.linalg.norm(moves - turn @ levers, axis=1)
    return turn * ((misses < AGREEMENT).mean() >= MIN_AGREEING)
