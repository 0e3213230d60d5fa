"""The arm as its drivers report it."""

from collections import deque
from collections.abc import Callable
from statistics import median

from sensor_msgs.msg import JointState
from std_msgs.msg import String

from yolov8b_star.arm import Arm
from yolov8b_star.fittings import fitted_arm
from yolov8b_star.harvest.interlock import CLOCKS, MAX_LEAD
from yolov8b_star.perception.arm_history import HISTORY, ArmHistory
from yolov8b_star.ros.node import Findings, StackNode
from yolov8b_star.values import ArmState

MIN_RATE = 30


class ArmListener:
    """Builds the arm from `robot_description`, then keeps its recent states in `history`."""

    def __init__(self, node: StackNode, on_arm: Callable[[Arm], None]) -> None:
        self._node, self._on_arm, robot = node, on_arm, node.profiles.robot
        self.history = ArmHistory([])
        self._urdf, self._ages = "", deque[float](maxlen=25)
        self._description = node.follow(String, node.driver(robot.description), self._describe, advice=robot.advice)
        self._joints = node.follow(
            JointState, node.driver(robot.joint_states), depth=HISTORY, lossy=True, advice=robot.advice
        )

    @property
    def states(self) -> deque[ArmState]:
        return self.history.states

    @property
    def positions(self) -> dict[str, float]:
        return self.history.positions

    def take(self, holding: bool) -> list[ArmState]:
        """The states that have come since the last call."""
        states = [state for message in self._joints.take() if (state := self.history.add(message, holding))]
        if states:
            self._ages.append(self._node.now() - states[-1].stamp)
        return states

    def findings(self) -> Findings:
        has_changed = self._urdf and self._description.latest.data != self._urdf
        changed = f"{self._description.name} has changed since this node began; launch it again"
        problem = self.history.problem and f"{self._joints.name} {self.history.problem}"
        findings = {
            "robot description": self._description.problem() or (changed if has_changed else None),
            "joint states": self._joints.problem() or problem,
        }
        if len(self.states) > 10:
            rate = 1 / median(self.states[-n].stamp - self.states[-n - 1].stamp for n in range(1, 10))
            slow = f"joint states come at {rate:.0f} Hz; raise the driver's rate to {MIN_RATE} or more"
            off = f"joint states come {(age := median(self._ages)):.2f} s after their stamps; {CLOCKS}"
            findings["joint rate"] = slow if rate < 0.9 * MIN_RATE else None
            findings["arm's clock"] = off if abs(age) > MAX_LEAD + 1 / rate else None
        return findings

    def _describe(self, message: String) -> None:
        if not self._urdf:
            arm = fitted_arm(message.data, self._node.profiles.robot, self._node.config.hardware)
            self._on_arm(arm)
            self._urdf, self.history = message.data, ArmHistory(arm.joint_names)
