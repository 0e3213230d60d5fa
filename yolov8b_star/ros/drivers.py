"""The arm and the gripper as their drivers report them, and whether each is fit to move. `doctor` asks the same."""

from collections.abc import Callable

import numpy as np
from geometry_msgs.msg import WrenchStamped
from std_msgs.msg import Float64

from yolov8b_star.arm import Arm
from yolov8b_star.harvest.harvester import MAX_AGE
from yolov8b_star.harvest.interlock import Fault
from yolov8b_star.ros.arm_listener import ArmListener
from yolov8b_star.ros.controller import Controller
from yolov8b_star.ros.grippers import make_gripper
from yolov8b_star.ros.node import Findings, StackNode
from yolov8b_star.ros.signal_reader import SignalReader
from yolov8b_star.values import ArmState, Array

WRENCH_BACKLOG = 20


class Drivers:
    """Call `listen` in every step. Nothing here commands anything."""

    def __init__(self, node: StackNode, on_arm: Callable[[Arm], None]) -> None:
        self._node, robot = node, node.profiles.robot
        self.arm, self.controller, self.gripper = ArmListener(node, on_arm), Controller(node), make_gripper(node)
        self._signals = [SignalReader(node, signal, robot.advice) for signal in robot.ready]
        self._speed, self._wrench = (
            node.follow(kind, node.driver(topic), depth=depth, lossy=True, advice=robot.advice) if topic else None
            for kind, topic, depth in ((Float64, robot.speed_percent, 1), (WrenchStamped, robot.wrench, WRENCH_BACKLOG))
        )
        self.scaling = 1.0
        self.force: Array | None = None
        self._felt_at = 0.0
        self.findings: Findings = {}

    def listen(self) -> tuple[float, list[ArmState]]:
        """Take in what has come. Returns the time, read last so that no stamp is ahead of it, and the new states."""
        states, now = self.arm.take(self.gripper.holding), self._node.now()
        self.gripper.update(now, self.arm.positions)
        findings = self.arm.findings() | {"gripper": self.gripper.problem(now)}
        if self._signals:
            verdicts = [(reader, reader.read()) for reader in self._signals]
            problems = (each.source.problem() or each.signal.otherwise for each, is_ready in verdicts if not is_ready)
            findings["arm's state"] = "; and ".join(dict.fromkeys(problems)) or None
        findings["controller"] = self.controller.problem()
        if self._speed:
            self.scaling = self._speed.latest.data / 100 if self._speed.take() else self.scaling
            findings["speed scaling"] = self._speed.problem()
        if self._wrench:
            if forces := [message.wrench.force for message in self._wrench.take()]:
                self.force, self._felt_at = np.mean([(each.x, each.y, each.z) for each in forces], axis=0), now
            is_sound = now - self._felt_at < MAX_AGE and self.force is not None and np.isfinite(self.force).all()
            unsound = f"{self._wrench.name} has stopped or holds NaN; check the force sensor"
            findings["wrench"] = self._wrench.problem() or (None if is_sound else unsound)
        self.findings = findings
        return now, states

    def faults(self) -> list[Fault]:
        """A stopped arm, or a controller that has given up or keeps another time, takes no braking trajectory."""
        failure, self.controller.failure = self.controller.failure, None
        stuck = (
            self.findings.get("arm's state"),
            self.findings["controller"],
            self.findings.get("arm's clock"),
            failure,
        )
        others = (cause for cause in self.findings.values() if cause and cause not in stuck)
        return [*(Fault(cause, can_brake=False) for cause in stuck if cause), *map(Fault, others)]
