"""From the pick cycle's pieces to goals: checked, and put on the controller's clock."""

import numpy as np
from trajectory_msgs.msg import JointTrajectory

from yolov8b_star.arm import Arm
from yolov8b_star.harvest.harvester import Command
from yolov8b_star.harvest.moves import View
from yolov8b_star.ros import messages
from yolov8b_star.ros.controller import Controller
from yolov8b_star.trajectory import Trajectory
from yolov8b_star.values import Array

MAX_STEP, MAX_LAG = 0.3, 0.5
"""A goal that begins farther from the measured joints than this, and than it moves in MAX_LAG, is a mistake."""


def defect(trajectory: Trajectory, arm: Arm, joints: Array) -> str | None:
    """What makes a trajectory unfit to send. A controller checks few of these, and would pass NaN on."""
    if not all(np.isfinite(each).all() for each in (trajectory.times, trajectory.positions, trajectory.velocities)):
        return "holds NaN"
    if np.diff(trajectory.times).min() < 1e-7:
        return "has times that do not increase"
    if np.abs(trajectory.velocities[-1]).max() > 1e-5:
        return "does not end at rest"
    if (np.abs(trajectory.velocities) > 1.05 * arm.max_velocity).any():
        return "is too fast"
    if (np.abs(trajectory.positions - trajectory.positions.clip(arm.lower, arm.upper)) > 1e-6).any():
        return "leaves the joint limits"
    farthest = max(MAX_STEP, MAX_LAG * np.abs(trajectory.velocities).max())
    return "begins far from the arm" if np.abs(trajectory.positions[0] - joints).max() > farthest else None


class Executor:
    """Sends each piece straight to the controller. `epoch` is the ROS time at which the pick cycle's clock is 0."""

    def __init__(self, controller: Controller, arm: Arm, epoch: float) -> None:
        self._controller, self._arm, self._epoch = controller, arm, epoch

    def execute(self, command: Command, joints: Array, now: float, scaling: float) -> None:
        if command.goal and (message := self._message(command.goal, joints, now, scaling)):
            self._controller.send(message)

    def mirror(self, view: View) -> None:
        """Tell anything else that needs to know of the obstacles."""

    def _message(self, goal: Trajectory, joints: Array, now: float, scaling: float) -> JointTrajectory | None:
        """A controller runs each new goal from `now` on at `scaling`. Plans are slowed for that, so undo it here."""
        goal = Trajectory(now + (goal.times - now) * scaling, goal.positions, goal.velocities / scaling)
        if problem := defect(goal, self._arm, joints):
            self._controller.failure = (
                f"a trajectory was not sent, since it {problem}; report this with the run's folder"
            )
            return None
        goal.velocities[-1] = 0.0
        message = messages.trajectory_message(goal, self._arm.joint_names)
        message.header.stamp = messages.header(self._epoch + goal.times[0]).stamp
        return message
