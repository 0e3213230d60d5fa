"""The localizer's node."""

import numpy as np
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Bool, Int32
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection2DArray, Detection3DArray

from yolov8b_star import topics
from yolov8b_star.arm import Arm
from yolov8b_star.calibration.file import Calibration
from yolov8b_star.harvest.stack import make_localizer
from yolov8b_star.perception.camera_messages import seconds
from yolov8b_star.ros import boxes, messages
from yolov8b_star.ros.arm_listener import ArmListener
from yolov8b_star.ros.camera_listener import CameraListener
from yolov8b_star.ros.node import LATCHED, STEADY, Findings, StackNode
from yolov8b_star.ros.transforms import STATIC_QOS, FrameTree
from yolov8b_star.values import Array, Percept

RETRY_PERIOD = 0.05
TF_WAIT = 2.0
"""How long after its first image a camera's driver has surely published its own frames."""


class LocalizerNode(StackNode):
    """Joins the newest boxes with their colour, depth and arm pose."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._calibration = Calibration.required(self.config.localizer.calibration)
        self.activity = None
        self._boxes: Detection2DArray | None = None
        self._sent_free: Array | None = None
        self._fruits = self.create_publisher(Detection3DArray, topics.FRUITS, 1)
        self._clouds = {topic: self.create_publisher(PointCloud2, topic, 1) for topic in (topics.CANOPY, topics.TRACKS)}
        self._free = self.create_publisher(PointCloud2, topics.FREE_SPACE, LATCHED)
        self._tree, self._static = FrameTree(), self.create_publisher(TFMessage, "/tf_static", LATCHED)
        self._first_stamp: float | None = None
        self._is_hung = self._is_driving = self._is_holding = False
        self._last_stamp = 0.0
        self.create_subscription(TFMessage, "/tf_static", self._tree.add, STATIC_QOS)
        self.create_subscription(Int32, topics.STATION, self._on_station, LATCHED)
        self.create_subscription(Bool, topics.HOLDING, self._on_holding, LATCHED)
        self._arm, self._camera = ArmListener(self, self._on_arm), CameraListener(self, self._calibration, self._locate)
        self._detections = self.follow(
            Detection2DArray, topics.DETECTIONS, self._on_boxes, advice="launch the detector"
        )
        self.create_timer(RETRY_PERIOD, self._locate, clock=STEADY)

    def findings(self) -> Findings:
        return self._camera.findings() | self._arm.findings() | {"detections": self._detections.problem()}

    def _on_arm(self, arm: Arm) -> None:
        self._localizer = make_localizer(self.config, self._calibration.mount_on(arm), arm)
        self._links = set(arm.links)
        self._localizer.warm_up()
        self.activity = "running"

    def _on_station(self, message: Int32) -> None:
        self._is_driving, self._boxes = message.data == topics.DRIVING, None
        if self.activity:
            self._localizer.forget()

    def _on_holding(self, message: Bool) -> None:
        self._is_holding = message.data

    def _on_boxes(self, message: Detection2DArray) -> None:
        self._boxes = message
        self._locate()

    def _locate(self) -> None:
        self._arm.take(self._is_holding)
        if self._boxes is None or self._is_driving:
            return
        stamp = seconds(self._boxes.header.stamp)
        if (state := self._arm.history.at(stamp)) is None or (frame := self._camera.frame_at(stamp)) is None:
            return
        if stamp < self._last_stamp:  # The clock has jumped back, or a bag has begun again.
            self._localizer.forget()
        with self.timed():
            self._publish(self._localizer(frame, boxes.read_detections(self._boxes), state))
        self._first_stamp, self._last_stamp = self._first_stamp or stamp, stamp
        if not self._is_hung and stamp > self._first_stamp + TF_WAIT:
            self._hang_camera()
        self._boxes = None

    def _hang_camera(self) -> None:
        """Join the root of the camera's own frames to the robot, since no frame may have two parents."""
        (chain, root_from_camera), self._is_hung = self._tree.from_root(self._calibration.camera_frame), True
        if self._links.isdisjoint(chain):
            parent_from_root = self._calibration.parent_from_camera @ np.linalg.inv(root_from_camera)
            mount = messages.transform_message(0.0, self._calibration.parent_frame, chain[-1], parent_from_root)
            self._static.publish(TFMessage(transforms=[mount]))

    def _publish(self, percept: Percept) -> None:
        stamp, frame = percept.tracks.stamp, self.profiles.robot.base_frame
        self._fruits.publish(messages.fruits_message(stamp, percept.fruits, frame))
        self._clouds[topics.CANOPY].publish(messages.cloud_message(stamp, percept.canopy.points, frame))
        self._clouds[topics.TRACKS].publish(messages.tracks_message(percept.tracks, frame))
        if percept.canopy.free is not self._sent_free:
            self._sent_free = percept.canopy.free
            self._free.publish(messages.cloud_message(stamp, percept.canopy.free, frame))
