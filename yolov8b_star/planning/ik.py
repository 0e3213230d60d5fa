"""Inverse kinematics for a round tool, through EAIK."""

import numpy as np
from eaik.IK_HP import HPRobot

from yolov8b_star.arm import JOINT_COUNT, Arm
from yolov8b_star.errors import HarvestError
from yolov8b_star.geometry import frame_along, pose
from yolov8b_star.values import Array


class Aimer:
    """Finds the joints that put the cup at a point, facing a direction."""

    def __init__(self, arm: Arm) -> None:
        self._arm = arm
        if not np.allclose(arm.chain.last_from_tip[:2, 2:], 0, atol=1e-6):
            raise HarvestError("tool_tip must lie on the last joint's axis and point along it; fix the URDF")
        bodies, tip = arm.bodies(np.zeros(JOINT_COUNT)), arm.base_from_tip(np.zeros(JOINT_COUNT))
        self._solver = HPRobot(bodies[1:, :3, 2].round(9), np.diff([*bodies[:, :3, 3], tip[:3, 3]], axis=0).round(9))
        self._tip_at_zero = tip[:3, :3]

    def solutions(self, point: Array, direction: Array, near: Array) -> Array:
        """Every solution within the limits (N, 6), each at the turn nearest `near`, nearest first.

        The first joint stays within half a turn of zero, so that the arm never swings round behind its base.
        The elbow keeps its bend, since changing it means stretching the arm through the canopy.
        The last joint only spins the tool, so it stays as it is in `near`.
        """
        found = self._solver.IK(pose(frame_along(direction) @ self._tip_at_zero.T, point))
        joints = np.reshape(found.Q, (-1, JOINT_COUNT))[~np.array(found.is_LS, bool)]
        middle = np.append(0.0, near[1:])
        joints = middle + (joints - middle + np.pi) % (2 * np.pi) - np.pi
        joints[:, -1] = near[-1]
        joints += 2 * np.pi * ((joints < self._arm.lower).astype(int) - (joints > self._arm.upper))
        joints = joints[np.sin(joints[:, 2]) * np.sin(near[2]) >= 0]
        joints = joints[self._arm.within_limits(joints)]
        return joints[np.argsort(np.linalg.norm(joints - near, axis=1))]

    def nearest(self, point: Array, direction: Array, near: Array, max_change: float) -> Array | None:
        """The solution that continues from `near`, or None if a joint would have to turn more than `max_change`."""
        joints = self.solutions(point, direction, near)
        return joints[0] if len(joints) and np.abs(joints[0] - near).max() <= max_change else None
