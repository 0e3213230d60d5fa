"""Notices a knocked camera, by comparing the arm in the depth image with the arm's model."""

import numpy as np
from numba import njit

from yolov8b_star.arm import Arm
from yolov8b_star.errors import HarvestError
from yolov8b_star.geometry import pose_of_vector
from yolov8b_star.perception.colours import LEAF, SKY
from yolov8b_star.perception.surfaces import apply, depth_noise
from yolov8b_star.values import ArmState, Array, CameraMount, Frame

SPOTS_PER_TUBE = 500
MAX_SPEED = 0.35
"""Faster parts of the arm are left out, since a small error in an image's stamp would misplace them."""
MIN_SPOTS, MAX_SPOTS = 30, 250
COVERED, MAX_THINNING = 0.08, 0.015
"""What is this far in front of a spot is something else. The real arm may be this much thinner than its model."""
MIN_GAIN = 0.05
"""The least fall in the mean mismatch for which a turn of the camera is believed."""
TURN_COST = 20.0
"""Mismatch per squared radian, so that the smallest turn that explains the image is found."""
HIDDEN, SEEN_THROUGH = 0.5, 1.0
"""A spot's mismatch, which is 0 where the depth agrees with it."""
MAX_MISMATCH = 0.45
PATIENCE = 0.4
SETTLING_FRAMES = 6
CALM_PERIOD = 3
"""Unless there is doubt, or the arm has been hidden, only one frame in this many is checked."""


class KnockCheck:
    """Call it with each frame. It raises once the arm has looked out of place for PATIENCE seconds."""

    def __init__(self, arm: Arm, mount: CameraMount, max_turn: float) -> None:
        self._arm, self._mount, self._max_turn = arm, mount, max_turn
        along, around = (np.arange(SPOTS_PER_TUBE) + 0.5) / SPOTS_PER_TUBE - 0.5, np.arange(SPOTS_PER_TUBE) * 2.399963
        normals = np.column_stack([np.cos(around), np.sin(around), 0 * around, 0 * around])
        tubes = [shape for shape in arm.shapes if shape.is_exact and not shape.is_box]
        points = [
            tube.size[0] * normals + np.outer(along * tube.size[1], (0, 0, 1, 0)) + (0, 0, 0, 1) for tube in tubes
        ]
        self._bodies = np.array([tube.body for tube in tubes], int)
        self._body_from_tubes = np.reshape([tube.body_from_shape for tube in tubes], (-1, 4, 4))
        self._points, self._normals = np.reshape(points, (-1, SPOTS_PER_TUBE, 4))[..., :3].copy(), normals[:, :3].copy()
        self._last: tuple[float, Array] | None = None
        self._doubted_for, self._frames, self._is_hidden = 0.0, 0, False
        self._first_turns: list[Array] = []
        self._settled = np.eye(4)

    def __call__(self, frame: Frame, kinds: Array, state: ArmState, base_from_camera: Array) -> None:
        self._frames += 1
        poses = (
            self._settled
            @ np.linalg.inv(base_from_camera)
            @ self._arm.bodies(state.joints)[self._bodies]
            @ self._body_from_tubes
        )
        (last_stamp, last_poses), self._last = self._last or (frame.stamp, poses), (frame.stamp, poses)
        step = min(abs(frame.stamp - last_stamp), PATIENCE / 2)
        if self._frames % CALM_PERIOD and not (self._doubted_for or self._is_hidden) and self._frames > SETTLING_FRAMES:
            return
        spots = _facing(self._points, self._normals, poses, last_poses, MAX_SPEED * step)
        distance = spots[:, 2].mean() if len(spots) else 1.0
        turn, mismatch, gain = _best_turn(spots, frame.depth, kinds, frame.intrinsics.pinhole)
        self._is_hidden = mismatch < 0
        if self._is_hidden:
            return
        # A wrist camera sees little but the tool, so near that a calibration's own error looks like a turn.
        # The tool should never move in its image, however, so once its place is known a far smaller turn counts.
        is_settled = len(self._first_turns) == SETTLING_FRAMES
        limit = self._max_turn / 2 if is_settled else self._max_turn + self._mount.error / distance
        is_turned = np.linalg.norm(turn) > limit and gain > MIN_GAIN
        if self._arm.links[self._mount.link][0] and not is_settled and not is_turned:
            self._first_turns.append(turn)
            if len(self._first_turns) == SETTLING_FRAMES:
                self._settled, self._last = pose_of_vector([0, 0, 0, *np.median(self._first_turns, axis=0)]), None
        self._doubted_for = max(0.0, self._doubted_for + (step if is_turned or mismatch > MAX_MISMATCH else -step))
        if self._doubted_for >= PATIENCE:
            where = f"about {np.degrees(np.linalg.norm(turn)):.1f}° from" if is_turned else "nowhere near"
            raise HarvestError(
                f"the camera sees the arm {where} where its calibration and model put it; if the camera was knocked, "
                "fix it firmly and run `calibrate` again, or else check the URDF"
            )


@njit(cache=True, fastmath=True, nogil=True)
def _facing(points: Array, normals: Array, poses: Array, last_poses: Array, max_step: float) -> Array:
    """The slow spots that face the camera, in its frame: rows of x, y, z and the normal."""
    spots, count = np.empty((points.shape[0] * points.shape[1], 6)), 0
    for tube in range(len(points)):
        pose, last = poses[tube], last_poses[tube]
        for n in range(len(normals)):
            x, y, z = apply(pose, points[tube, n, 0], points[tube, n, 1], points[tube, n, 2])
            u, v, w = apply(pose, normals[n, 0], normals[n, 1], 0.0)
            a, b, c = apply(last, points[tube, n, 0], points[tube, n, 1], points[tube, n, 2])
            u, v, w = u - pose[0, 3], v - pose[1, 3], w - pose[2, 3]
            is_slow = (x - a) ** 2 + (y - b) ** 2 + (z - c) ** 2 <= max_step**2 + 1e-12
            if z > 0.1 and is_slow and -(u * x + v * y + w * z) > 0.15 * np.sqrt(x * x + y * y + z * z):
                spots[count] = x, y, z, u, v, w
                count += 1
    return spots[:count]


@njit(cache=True, fastmath=True, inline="always")
def _beyond(x: float, y: float, z: float, depth: Array, kinds: Array, pinhole: tuple[float, ...]) -> float:
    """How far beyond a spot the camera sees. A leaf in front, or no depth, counts as far in front."""
    column, row = x / z * pinhole[0] + pinhole[2] + 0.5, y / z * pinhole[1] + pinhole[3] + 0.5
    if not (0 <= row < depth.shape[0] and 0 <= column < depth.shape[1]):
        return -1.0
    measured, kind = depth[np.uint32(row), np.uint32(column)], kinds[np.uint32(row), np.uint32(column)]
    return 1.0 if kind & SKY else -1.0 if measured <= 0 or (kind & LEAF and measured < z) else measured - z


@njit(cache=True, fastmath=True)
def _cost(move: Array, spots: Array, depth: Array, kinds: Array, pinhole: tuple[float, ...]) -> float:
    """The mean mismatch after a small turn about x, y and z and a thinning of the arm, and the cost of that move."""
    total, (a, b, c, thinning) = 0.0, move
    for n in range(len(spots)):
        x, y, z = (
            spots[n, 0] - thinning * spots[n, 3],
            spots[n, 1] - thinning * spots[n, 4],
            spots[n, 2] - thinning * spots[n, 5],
        )
        x, y, z = x + b * z - c * y, y + c * x - a * z, z + a * y - b * x
        beyond = _beyond(x, y, z, depth, kinds, pinhole) / (0.006 + 0.008 * z + 2 * depth_noise(z))
        total += min(HIDDEN * beyond**2, SEEN_THROUGH if beyond > 0 else HIDDEN)
    return total / len(spots) + TURN_COST * (a * a + b * b + c * c + thinning**2)


@njit(cache=True, fastmath=True, nogil=True)
def _best_turn(spots: Array, depth: Array, kinds: Array, pinhole: tuple[float, ...]) -> tuple[Array, float, float]:
    """The camera's likeliest turn, the mean mismatch left, and how much the turn lowered it. -1 if too little is seen.

    A URDF's shapes are fatter than the real arm, so a thinning is fitted too.
    """
    count = 0
    for n in range(len(spots)):
        if _beyond(spots[n, 0], spots[n, 1], spots[n, 2], depth, kinds, pinhole) > -COVERED:
            spots[count], count = spots[n], count + 1
    if count < MIN_SPOTS:
        return np.zeros(3), -1.0, 0.0
    spots = spots[: count : 1 + count // MAX_SPOTS].copy()
    thinned, unturned = _descend(np.zeros(4), 3, spots, depth, kinds, pinhole)
    move, least = _descend(np.zeros(4), 0, spots, depth, kinds, pinhole)
    if thinned[3]:
        other, cost = _descend(thinned, 0, spots, depth, kinds, pinhole)
        move, least = (other, cost) if cost < least else (move, least)
    return move[:3], least, unturned - least


@njit(cache=True, fastmath=True)
def _descend(
    move: Array, first_axis: int, spots: Array, depth: Array, kinds: Array, pinhole: tuple[float, ...]
) -> tuple[Array, float]:
    """A pattern search over the axes from `first_axis` on."""
    least = _cost(move, spots, depth, kinds, pinhole)
    for step in (0.048, 0.024, 0.012, 0.006, 0.003):
        for _ in range(3):
            before, start = least, move
            for choice in range(2 * first_axis, 8):
                tried = start.copy()
                tried[choice // 2] += (step if choice % 2 else -step) / (1 if choice < 6 else 4)
                cost = _cost(tried, spots, depth, kinds, pinhole) if 0 <= tried[3] <= MAX_THINNING else least
                if cost < least:
                    move, least = tried, cost
            if least == before:
                break
    return move, least
