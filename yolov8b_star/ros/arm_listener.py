"""The arm as its drivers report it."""

from collections import deque
from collections.abc import Callable

from sensor_msgs.msg import JointState
from std_msgs.msg import Bool, String

from yolov8b_star.arm import Arm
from yolov8b_star.perception.camera_messages import seconds
from yolov8b_star.ros import graph, messages
from yolov8b_star.ros.node import LATCHED, StackNode
from yolov8b_star.values import ArmState

HISTORY = 1000


class ArmListener:
    """Builds the arm from `robot_description`, then keeps its recent states."""

    def __init__(self, node: StackNode, on_arm: Callable[[Arm], None], on_state: Callable[[ArmState], None]) -> None:
        self._node, self._on_arm, self._on_state = node, on_arm, on_state
        self._names: list[str] = []
        self._holding = False
        self.states: deque[ArmState] = deque(maxlen=HISTORY)
        node.create_subscription(String, node.driver(graph.DESCRIPTION), self._on_description, LATCHED)
        node.create_subscription(Bool, node.driver(graph.HOLDING), self._on_holding, LATCHED)
        node.follow(JointState, node.driver(graph.JOINT_STATES), self._on_joints, HISTORY)

    def at(self, stamp: float) -> ArmState | None:
        """The state between the two reports round `stamp`, if both have arrived."""
        later = None
        for state in reversed(self.states):
            if later and state.stamp <= stamp <= later.stamp:
                share = (stamp - state.stamp) / (later.stamp - state.stamp)
                return ArmState(stamp, state.joints + share * (later.joints - state.joints), state.holding)
            if state.stamp < stamp:
                break
            later = state
        return None

    def _on_description(self, message: String) -> None:
        if not self._names:
            arm = Arm(message.data)
            self._on_arm(arm)
            self._names = arm.joint_names

    def _on_holding(self, message: Bool) -> None:
        self._holding = message.data

    def _on_joints(self, message: JointState) -> None:
        joints, stamp = messages.read_joints(message, self._names), seconds(message.header.stamp)
        if self._names and joints is not None and (not self.states or stamp > self.states[-1].stamp):
            self.states.append(ArmState(stamp, joints, self._holding))
            self._on_state(self.states[-1])
