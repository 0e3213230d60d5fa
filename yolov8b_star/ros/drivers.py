"""The planner's side of the arm's and the gripper's drivers."""

from functools import partial

import numpy as np
from action_msgs.msg import GoalStatus
from control_msgs.action import FollowJointTrajectory
from control_msgs.msg import JointTolerance
from rclpy.action import ActionClient
from rclpy.task import Future
from std_srvs.srv import SetBool

from yolov8b_star.errors import HarvestError
from yolov8b_star.ros import graph, messages
from yolov8b_star.ros.node import StackNode
from yolov8b_star.trajectory import Trajectory

PATH_TOLERANCE, GOAL_TOLERANCE = 0.2, 0.005


class Drivers:
    """Sends goals and suction without waiting. A refusal or an abort surfaces in the next `check`."""

    def __init__(self, node: StackNode, joint_names: list[str]) -> None:
        self._names = joint_names
        self._arm = ActionClient(node, FollowJointTrajectory, node.driver(graph.TRAJECTORY_ACTION))
        self._valve = node.create_client(SetBool, node.driver(graph.SUCTION))
        self._tolerances = {
            key: [JointTolerance(name=name, position=size) for name in joint_names]
            for key, size in (("path_tolerance", PATH_TOLERANCE), ("goal_tolerance", GOAL_TOLERANCE))
        }
        self._sent, self._suction = 0, False
        self._fault: str | None = None

    def are_ready(self) -> bool:
        return self._arm.server_is_ready() and self._valve.service_is_ready()

    def check(self) -> None:
        if self._fault:
            raise HarvestError(f"{self._fault}; see the driver's log, clear the cause and start again")

    def move(self, trajectory: Trajectory) -> None:
        """Replace the active goal."""
        if not np.isfinite([trajectory.positions, trajectory.velocities]).all():  # The controller would pass NaN on.
            raise HarvestError("a trajectory held NaN and was not sent; please report this with the run's folder")
        self._sent += 1
        goal = FollowJointTrajectory.Goal(
            trajectory=messages.trajectory_message(trajectory, self._names), **self._tolerances
        )
        self._arm.send_goal_async(goal).add_done_callback(partial(self._on_answer, self._sent))

    def set_suction(self, on: bool) -> None:
        if on != self._suction:
            self._suction = on
            self._valve.call_async(SetBool.Request(data=on)).add_done_callback(self._on_valve)

    def _on_answer(self, number: int, answer: Future) -> None:
        if answer.result().accepted:
            answer.result().get_result_async().add_done_callback(partial(self._on_result, number))
        else:
            self._fault = "the arm's controller rejected a goal"

    def _on_result(self, number: int, outcome: Future) -> None:
        """A replaced goal ends with INVALID_GOAL, and a cancelled one with the code for success."""
        status, result = outcome.result().status, outcome.result().result
        was_replaced = number < self._sent and result.error_code == result.INVALID_GOAL
        if status in (GoalStatus.STATUS_ABORTED, GoalStatus.STATUS_CANCELED) and not was_replaced:
            self._fault = f"the arm's controller ended a move early (code {result.error_code}: {result.error_string})"

    def _on_valve(self, answer: Future) -> None:
        if not answer.result().success:
            self._fault = f"the gripper refused a command ({answer.result().message})"
