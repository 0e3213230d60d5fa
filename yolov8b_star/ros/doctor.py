"""Listens to a live robot and camera for a few seconds, with the nodes' own checks. Nothing here commands anything."""

import time
from typing import Any

import rclpy
from rclpy.signals import SignalHandlerOptions

from yolov8b_star.arm import Arm
from yolov8b_star.calibration.file import Calibration
from yolov8b_star.errors import HarvestError
from yolov8b_star.fittings import planned_arm
from yolov8b_star.harvest.interlock import MIN_SCALING, SLIDER
from yolov8b_star.planning.body import Body, build_body, why_stuck
from yolov8b_star.profiles import require_namespaces
from yolov8b_star.ros.camera_listener import CameraListener
from yolov8b_star.ros.drivers import Drivers
from yolov8b_star.ros.node import Findings, StackNode

LEAST_TIME, MOST_TIME = 2.0, 8.0
"""Fast DDS can take 3 s to discover a driver."""


class Doctor(StackNode):
    def __init__(self, namespace: str, parameters: dict[str, Any]) -> None:
        super().__init__("doctor", namespace, parameters)
        self._refusals: Findings = {"calibration": None}
        self._calibration: Calibration | None = None
        try:
            self._calibration = Calibration.required(self.config.localizer.calibration)
        except HarvestError as error:
            self._refusals["calibration"] = str(error)
        self._camera, self._robot = CameraListener(self, self._calibration, lambda: None), Drivers(self, self._on_arm)
        self._model: tuple[Body, Arm] | None = None
        self._began_at = time.monotonic()

    def examine(self) -> Findings:
        """Until all is well, or time is up."""
        while (elapsed := time.monotonic() - self._began_at) < MOST_TIME:
            try:  # What would end a node is one more finding here.
                self.spinner.spin_once(timeout_sec=0.02)
                self._robot.listen()
            except HarvestError as error:
                self._refusals["set-up"] = str(error)
            if elapsed > LEAST_TIME and "images" in (findings := self.findings()) and not any(findings.values()):
                break
        return self.findings()

    def findings(self) -> Findings:
        robot = self._robot
        findings = self._camera.findings() | robot.findings | self._refusals
        if not robot.scaling >= MIN_SCALING:
            findings["speed scaling"] = SLIDER
        if robot.gripper.holding:
            findings["gripper"] = (
                "the gripper says that it holds something; clear it, or check `holding` in its profile"
            )
        if self._model and robot.arm.states:
            findings["arm's pose"] = why_stuck(*self._model, robot.arm.states[-1].joints)
        return findings

    def _on_arm(self, arm: Arm) -> None:
        try:
            arm = planned_arm(arm, self._calibration.mount_on(arm) if self._calibration else None)
        except HarvestError as error:
            self._refusals["calibration"] = str(error)
        self._model = (build_body(arm, self.config.on_hardware().planner, holding=False), arm)
        self._began_at = time.monotonic()  # That may have taken long, and nothing was heard meanwhile.


def examine(namespace: str, parameters: dict[str, Any]) -> Findings:
    """Each check's name, and what to change if it fails."""
    require_namespaces(namespace, parameters["drivers"])
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    try:
        return Doctor(namespace.rstrip("/"), parameters).examine()
    finally:
        rclpy.shutdown()
