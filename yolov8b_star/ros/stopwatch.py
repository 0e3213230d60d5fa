"""Plays a camera and a resting arm to the detector's and the localizer's nodes, and times their answers."""

import itertools
import os
import time
from collections.abc import Sequence
from pathlib import Path

import rclpy
from builtin_interfaces.msg import Time
from rclpy.serialization import deserialize_message, serialize_message
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import CameraInfo, Image, JointState
from vision_msgs.msg import Detection3DArray

from yolov8b_star import topics
from yolov8b_star.arm import Arm
from yolov8b_star.config import Config
from yolov8b_star.errors import HarvestError
from yolov8b_star.perception.camera_messages import seconds
from yolov8b_star.ros import graph, images, messages
from yolov8b_star.ros.description import RobotDescriber
from yolov8b_star.ros.node import StackNode
from yolov8b_star.ros.supervisor import OUTSIDE_DISCOVERY, private_domain, running
from yolov8b_star.sim.camera import CAMERA_FRAME
from yolov8b_star.values import Array, Frame

START_TIMEOUT, WARM_UP_ANSWERS = 300.0, 20
STAMP_BYTES = 12
"""A serialized message begins with its stamp. Messages stay serialized, to leave the cores to the nodes."""
EXPOSURE_AGE = 0.01
"""An image is stamped this long before it is published, so that a joint state has followed it."""


class Stopwatch(StackNode):
    def __init__(self, frames: Sequence[Frame], joints: Array) -> None:
        super().__init__("stopwatch")
        arm, camera, header = Arm(), self.profiles.camera, messages.header(0.0, CAMERA_FRAME)
        RobotDescriber(self, arm)
        self._state = JointState(name=arm.joint_names, position=joints.tolist())
        self._joints = self.create_publisher(JointState, self.profiles.robot.joint_states, 100)
        outlets = ((Image, camera.colour), (CameraInfo, camera.info), (Image, camera.depth))
        self._outlets = [self.create_publisher(kind, topic, 2) for kind, topic in outlets]
        info = images.info_message(header, frames[0].intrinsics)
        parts = (
            (images.image_message(header, each.rgb), info, images.image_message(header, each.depth)) for each in frames
        )
        reel = [[serialize_message(part) for part in frame] for frame in parts]
        self._reel, self._delays = itertools.cycle(reel + reel[::-1]), list[float]()
        self.create_subscription(Detection3DArray, topics.FRUITS, self._on_fruits, 5, raw=True)

    def play(self, rate: float, duration: float, answers: int = 10**9) -> list[float]:
        """Seconds from each answered image's publication to its fruit."""
        self._delays, timer, end = [], self.create_timer(1 / rate, self._shoot), time.monotonic() + duration
        while time.monotonic() < end and len(self._delays) < answers:
            self.spinner.spin_once(timeout_sec=0.1)
        self.destroy_timer(timer)
        return self._delays

    def _shoot(self) -> None:
        self._state.header = messages.header(now := self.now())
        self._joints.publish(self._state)
        stamp = serialize_message(messages.header(now - EXPOSURE_AGE).stamp)[:STAMP_BYTES]
        for outlet, data in zip(self._outlets, next(self._reel), strict=True):
            outlet.publish(stamp + memoryview(data)[STAMP_BYTES:])

    def _on_fruits(self, data: bytes) -> None:
        self._delays.append(self.now() - seconds(deserialize_message(data, Time)) - EXPOSURE_AGE)


def time_topics(
    config: Config, folder: Path, frames: Sequence[Frame], joints: Array, rates: Sequence[float], duration: float
) -> list[list[float]]:
    """The delays at each of the camera's rates. This moves the process to a private ROS domain."""
    with private_domain() as domain:
        for name in OUTSIDE_DISCOVERY:
            os.environ.pop(name, None)
        os.environ.update(domain, ROS_LOG_DIR=str(folder), **graph.node_variables(os.environ))
        nodes = [graph.NodeSpec(name, config.parameters()) for name in ("detector", "localizer")]
        rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
        try:
            with running(nodes, folder, dict(os.environ)):
                stopwatch = Stopwatch(frames, joints)
                if not stopwatch.play(10, START_TIMEOUT, WARM_UP_ANSWERS):
                    raise HarvestError("the detector and the localizer gave no fruit; see the messages above")
                return [stopwatch.play(rate, duration) for rate in rates]
        finally:
            rclpy.shutdown()
