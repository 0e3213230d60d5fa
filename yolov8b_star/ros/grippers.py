"""Suction through a service, and fingers through either of ROS's gripper actions."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from rclpy.action import ActionClient, get_action_names_and_types
from rclpy.task import Future
from sensor_msgs.msg import JointState

from yolov8b_star.errors import HarvestError
from yolov8b_star.profiles import Fingers, Valve
from yolov8b_star.ros.feeds import interface
from yolov8b_star.ros.node import StackNode
from yolov8b_star.ros.signal_reader import SignalReader

RELEASE_TIME = 3.0
SETTLING_TIME = 0.15
STILL, AJAR = 0.01, 0.05
"""Shares of the fingers' travel. Fingers that stop more than AJAR from both ends hold something."""


class Gripper:
    """Call `update` in every step, then read `holding`."""

    def __init__(self, node: StackNode) -> None:
        self._node, self._advice = node, node.profiles.gripper.advice
        self.holding = False
        self._gripping: bool | None = None
        self._commanded_at = -np.inf
        self._refusal: str | None = None

    def update(self, now: float, joints: Mapping[str, float]) -> None:
        raise NotImplementedError

    def command(self, grip: bool, touching: bool, now: float) -> None:
        """`touching` says that the tool has reached its fruit."""
        if grip != self._gripping:
            self._gripping, self._commanded_at = grip, now
            self._send(grip)

    def problem(self, now: float) -> str | None:
        """A refusal is told once, and the command is then sent again at the next chance."""
        if refusal := self._refusal:
            self._refusal = self._gripping = None
            self._commanded_at = now
            return refusal
        if self.holding and self._gripping is False and now - self._commanded_at > RELEASE_TIME:
            return "the gripper still holds after letting go; clear it, or check `holding` in its profile"
        return None

    def _send(self, grip: bool) -> None:
        raise NotImplementedError


class SuctionCup(Gripper):
    def __init__(self, node: StackNode, valve: Valve) -> None:
        super().__init__(node)
        self._valve, self._service = valve, node.use(node.driver(valve.service), self._advice)
        self._vacuum, self._is_checked = SignalReader(node, valve.holding, self._advice), False

    def update(self, now: float, joints: Mapping[str, float]) -> None:
        self.holding = bool(self._vacuum.read())
        answer, self._service.latest = self._service.latest, None
        if answer is not None and not self._valve.answer.passes(answer):
            self._refusal = f"the gripper refused a command ({answer}); see its driver's log"
        if not self._is_checked and self._service.is_ready():
            self._is_checked = all(self._service.request(fields) for fields in (self._valve.grip, self._valve.release))

    def problem(self, now: float) -> str | None:
        if silent := self._service.problem():  # The valve may not have had the last command.
            self._gripping = None
        absent = "; and ".join(filter(None, (silent, self._vacuum.source.problem())))
        return absent or super().problem(now)

    def _send(self, grip: bool) -> None:
        self._service.call(self._valve.grip if grip else self._valve.release)


class FingerGripper(Gripper):
    """A grasp is judged by the opening alone: controllers report a good one as aborted, and only after a second."""

    def __init__(self, node: StackNode, fingers: Fingers) -> None:
        super().__init__(node)
        self._fingers, self._name = fingers, node.resolve_topic_name(node.driver(fingers.action))
        self._client: ActionClient | None = None
        self._kind: Any = None
        self._position, self._still_at, self._moved_at = np.nan, np.nan, 0.0
        node.chores.append(self._connect)

    def update(self, now: float, joints: Mapping[str, float]) -> None:
        fingers = self._fingers
        shut = (joints.get(fingers.joint, self._position) - fingers.open) / (fingers.closed - fingers.open)
        if not abs(shut - self._still_at) <= STILL:
            self._still_at, self._moved_at = shut, now
        is_settled = self._gripping and now - max(self._moved_at, self._commanded_at) > SETTLING_TIME
        self.holding = bool(AJAR < shut < 1 - AJAR and (self.holding or is_settled))

    def command(self, grip: bool, touching: bool, now: float) -> None:
        super().command(grip and (touching or bool(self._gripping)), touching, now)

    def problem(self, now: float) -> str | None:
        if not (self._client and self._client.server_is_ready()):
            return f"nothing serves the action {self._name}; {self._advice}"
        return super().problem(now)

    def _connect(self) -> None:
        if not self._client and (kinds := dict(get_action_names_and_types(self._node)).get(self._name)):
            if not kinds[0].endswith("GripperCommand"):
                raise HarvestError(f"{self._name} is a {kinds[0]}; in the profile, name a gripper's action")
            self._kind = interface(kinds[0])
            self._client = ActionClient(self._node, self._kind, self._name)

    def _send(self, grip: bool) -> None:
        assert self._client
        fingers, goal = self._fingers, self._kind.Goal()
        position = fingers.closed if grip else fingers.open
        if isinstance(goal.command, JointState):
            effort = [fingers.max_effort] if fingers.max_effort else []
            goal.command = JointState(name=[fingers.joint], position=[position], effort=effort)
        else:
            goal.command.position, goal.command.max_effort = position, fingers.max_effort
        sent = self._client.send_goal_async(goal, feedback_callback=lambda message: self._hear(message.feedback))
        sent.add_done_callback(self._on_answer)

    def _on_answer(self, answer: Future) -> None:
        if answer.result().accepted:
            answer.result().get_result_async().add_done_callback(lambda outcome: self._hear(outcome.result().result))
        else:
            self._refusal = "the gripper rejected a command; see its driver's log"

    def _hear(self, report: Any) -> None:
        """For a gripper whose joint is not in the joint states."""
        positions = report.state.position if hasattr(report, "state") else [report.position]
        self._position = next(iter(positions), self._position)


def make_gripper(node: StackNode) -> Gripper:
    """The one in the node's profile."""
    profile = node.profiles.gripper
    return FingerGripper(node, profile.fingers) if profile.fingers else SuctionCup(node, profile.valve)
