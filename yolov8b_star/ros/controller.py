"""The planner's side of the arm's trajectory controller."""

from functools import partial

from action_msgs.msg import GoalStatus
from control_msgs.action import FollowJointTrajectory
from control_msgs.msg import JointTolerance
from rclpy.action import ActionClient
from rclpy.task import Future
from trajectory_msgs.msg import JointTrajectory

from yolov8b_star.ros.node import StackNode

ACTION = "follow_joint_trajectory"
PATH_TOLERANCE, GOAL_TOLERANCE = 0.2, 0.005


class Controller:
    """Sends goals to whichever of the profile's controllers is active, without waiting. It never cancels one."""

    def __init__(self, node: StackNode) -> None:
        robot = self._robot = node.profiles.robot
        self._clients = {
            (full := node.resolve_topic_name(node.driver(name))): ActionClient(
                node, FollowJointTrajectory, f"{full}/{ACTION}"
            )
            for name in robot.controllers
        }
        self._list = node.use(node.driver(robot.controller_list), robot.advice) if robot.controller_list else None
        if self._list:
            node.chores.append(self._list.poll)
        self._sent, self.names = 0, list(self._clients)
        self.failure: str | None = None
        """Why a goal was refused or ended early. Whoever reads it clears it."""

    @property
    def name(self) -> str | None:
        """An inactive controller has an action server too, so the list decides where there is one."""
        names = [name for name, client in self._clients.items() if client.server_is_ready()]
        if self._list:
            listed = self._list.latest.controller if self._list.latest else []
            active = {each.name for each in listed if each.state == "active"}
            names = [name for name in names if name.rpartition("/")[2] in active]
        return next(iter(names), None)

    def problem(self) -> str | None:
        if self.name:
            return None
        if not any(client.server_is_ready() for client in self._clients.values()):
            return f"nothing serves {' or '.join(f'{name}/{ACTION}' for name in self._clients)}; {self._robot.advice}"
        assert self._list
        inactive = f"{' or '.join(self._robot.controllers)} must be active; start the arm's program, or activate it"
        return self._list.problem() or inactive

    def send(self, trajectory: JointTrajectory) -> None:
        """Replace the active goal."""
        if name := self.name:
            tolerances = {
                key: [JointTolerance(name=joint, position=size) for joint in trajectory.joint_names]
                for key, size in (("path_tolerance", PATH_TOLERANCE), ("goal_tolerance", GOAL_TOLERANCE))
            }
            sent = self._clients[name].send_goal_async(FollowJointTrajectory.Goal(trajectory=trajectory, **tolerances))
            self.expect_replacement()
            sent.add_done_callback(partial(self._on_answer, self._sent))

    def expect_replacement(self) -> None:
        """The goals sent so far may now end as replaced."""
        self._sent += 1

    def _on_answer(self, number: int, answer: Future) -> None:
        if answer.result().accepted:
            answer.result().get_result_async().add_done_callback(partial(self._on_result, number))
        else:
            self.failure = "the arm's controller rejected a goal; see its log"

    def _on_result(self, number: int, outcome: Future) -> None:
        """A replaced goal ends with INVALID_GOAL, and a cancelled one with the code for success."""
        status, result = outcome.result().status, outcome.result().result
        was_replaced = number < self._sent and result.error_code == result.INVALID_GOAL
        if status in (GoalStatus.STATUS_ABORTED, GoalStatus.STATUS_CANCELED) and not was_replaced:
            detail = f"code {result.error_code}: {result.error_string}"
            self.failure = f"the arm's controller ended a move early ({detail}); see its log"
