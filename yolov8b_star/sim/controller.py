"""A trajectory controller that takes and refuses goals as ros2_control's does, on an arm that follows late."""

from collections import deque
from dataclasses import dataclass, field
from enum import Enum

import numpy as np
from scipy.interpolate import BPoly

from yolov8b_star.sim.wind import TICK
from yolov8b_star.trajectory import Trajectory
from yolov8b_star.values import Array

DELAY = 0.04
FLOAT_EPSILON = 1.2e-7


class Status(Enum):
    ACTIVE = "active"
    SUCCEEDED = "succeeded"
    REPLACED = "replaced by a newer goal"
    CANCELLED = "cancelled"
    OFF_PATH = "path tolerance violated"


@dataclass
class Goal:
    """A JointTrajectory. Each point is its positions, velocities and accelerations; the last two may be empty."""

    stamp: float
    joint_names: list[str]
    times_from_start: list[float]
    points: list[tuple[list[float], ...]]
    path_tolerances: dict[str, float] = field(default_factory=dict)
    status: Status = Status.ACTIVE

    @classmethod
    def of(cls, trajectory: Trajectory, joint_names: list[str]) -> "Goal":
        """The goal that the planner node would send."""
        points: list[tuple[list[float], ...]] = [
            (q.tolist(), v.tolist(), []) for q, v in zip(trajectory.positions, trajectory.velocities, strict=True)
        ]
        return cls(trajectory.times[0], joint_names, (trajectory.times - trajectory.times[0]).tolist(), points)


class Controller:
    """Turns goals into the joint positions that the arm has at each tick."""

    def __init__(self, joint_names: list[str], joints: Array) -> None:
        self._names = joint_names
        self.desired = joints
        self._commands = deque([joints] * round(DELAY / TICK))
        self._active: tuple[Goal, BPoly, Array] | None = None

    def refusal(self, goal: Goal, now: float) -> str | None:
        """Why the goal would be rejected. Like the real controller, this checks neither limits nor NaN."""
        count = len(self._names)
        if sorted(goal.joint_names) != sorted(self._names):
            return "the goal must name every joint once"
        if not goal.points:
            return "the goal has no points"
        if any(len(point[0]) != count or {len(rates) for rates in point} - {0, count} for point in goal.points):
            return "a point has the wrong number of values"
        if any(abs(velocity) > FLOAT_EPSILON for velocity in goal.points[-1][1]):
            return "the last point's velocity is not zero"
        if (np.diff(goal.times_from_start) <= 0).any():
            return "time_from_start does not increase"
        if goal.stamp and goal.stamp + goal.times_from_start[-1] < now:
            return "the goal ends in the past"
        return None

    def accept(self, goal: Goal, now: float, joints: Array, velocities: Array) -> None:
        """Replace the active goal at once. Until the first point is due, the arm moves from its measured state."""
        self._finish(Status.REPLACED)
        order = [goal.joint_names.index(name) for name in self._names]
        depth = min(1 + bool(point[1]) + bool(point[1] and point[2]) for point in goal.points)
        times = (goal.stamp or now) + np.array(goal.times_from_start)
        knots = np.array([point[:depth] for point in goal.points])[..., order]
        if times[0] > now or len(times) == 1:
            measured = np.array([joints, velocities, 0 * joints])[None, :depth]
            times, knots = np.append(min(now, times[0] - 1e-6), times), np.vstack([measured, knots])
        tolerances = np.array([goal.path_tolerances.get(name, 0.0) for name in self._names])
        self._active = (goal, BPoly.from_derivatives(times, knots), np.where(tolerances > 0, tolerances, np.inf))

    def cancel(self, joints: Array) -> None:
        """Hold the measured position at once, with no ramp."""
        self._finish(Status.CANCELLED)
        self.desired = joints

    def step(self, now: float, joints: Array) -> Array:
        """The position that the arm reaches at `now`: the command of DELAY ago."""
        if self._active:
            _, curve, tolerances = self._active
            self.desired = curve(min(now, curve.x[-1]))
            if (np.abs(self.desired - joints) > tolerances).any():
                self._finish(Status.OFF_PATH)
                self.desired = joints
            elif now > curve.x[-1] + DELAY:
                self._finish(Status.SUCCEEDED)
        self._commands.append(self.desired)
        return self._commands.popleft()

    def _finish(self, status: Status) -> None:
        if self._active:
            self._active[0].status = status
        self._active = None
