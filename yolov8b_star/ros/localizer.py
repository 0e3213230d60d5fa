"""The localizer's node."""

from collections import deque

import numpy as np
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from std_msgs.msg import Int32
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection2DArray, Detection3DArray

from yolov8b_star.arm import Arm
from yolov8b_star.calibration.file import Calibration
from yolov8b_star.errors import HarvestError
from yolov8b_star.harvest.stack import make_localizer
from yolov8b_star.perception.camera_messages import SLOP, read_frame, seconds
from yolov8b_star.ros import boxes, graph, messages
from yolov8b_star.ros.arm_listener import ArmListener
from yolov8b_star.ros.node import LATCHED, StackNode
from yolov8b_star.ros.transforms import STATIC_QOS, FrameTree
from yolov8b_star.values import Array, Percept

BACKLOG = 8
TF_WAIT = 2.0
"""How long after its first image a camera's driver has surely published its own frames."""


class LocalizerNode(StackNode):
    """Joins the newest boxes with their colour, depth and arm pose."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        if not self.config.localizer.calibration:
            raise HarvestError("the localizer has no calibration; set localizer.calibration to a hand-eye file")
        self._calibration = Calibration.load(self.config.localizer.calibration)
        self.activity = None
        self._colour: deque[Image] = deque(maxlen=BACKLOG)
        self._depth: deque[Image] = deque(maxlen=BACKLOG)
        self._boxes: Detection2DArray | None = None
        self._info: CameraInfo | None = None
        self._sent_free: Array | None = None
        self._fruits = self.create_publisher(Detection3DArray, graph.FRUITS, 1)
        self._clouds = {
            topic: self.create_publisher(PointCloud2, topic, 1)
            for topic in (graph.CANOPY, graph.FREE_SPACE, graph.TRACKS)
        }
        self._tree, self._static = FrameTree(), self.create_publisher(TFMessage, "/tf_static", LATCHED)
        self._first_stamp: float | None = None
        self._is_hung = False
        self.create_subscription(TFMessage, "/tf_static", self._tree.add, STATIC_QOS)
        self._is_driving = False
        self.create_subscription(Int32, graph.STATION, self._on_station, LATCHED)
        self._arm = ArmListener(self, self._on_arm, lambda _: self._locate())
        self.follow(Image, self.driver(graph.COLOUR), lambda image: self._colour.append(image), 2)
        self.follow(Image, self.driver(graph.DEPTH), lambda image: self._depth.append(image), 2)
        self.follow(CameraInfo, self.driver(graph.CAMERA_INFO), lambda message: setattr(self, "_info", message))
        self.follow(Detection2DArray, graph.DETECTIONS, self._on_boxes)

    def _on_arm(self, arm: Arm) -> None:
        self._localizer = make_localizer(self.config, self._calibration.camera_mount, arm)
        self._links = set(arm.links)
        self._localizer.warm_up()
        self.activity = "running"

    def _on_station(self, message: Int32) -> None:
        self._is_driving, self._boxes = message.data == graph.DRIVING, None
        if self.activity:
            self._localizer.forget()

    def _on_boxes(self, message: Detection2DArray) -> None:
        self._boxes = message
        self._locate()

    def _locate(self) -> None:
        if self._boxes is None or self._info is None or self._is_driving:
            return
        stamp = seconds(self._boxes.header.stamp)
        colour, depth, state = _taken_at(self._colour, stamp), _taken_at(self._depth, stamp), self._arm.at(stamp)
        if colour is None or depth is None or state is None:
            return
        self._calibration.require_camera(colour.header.frame_id)
        with self.timed():
            self._publish(
                self._localizer(read_frame(colour, depth, self._info), boxes.read_detections(self._boxes), state)
            )
        self._first_stamp = self._first_stamp or stamp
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
        stamp = percept.tracks.stamp
        self._fruits.publish(messages.fruits_message(stamp, percept.fruits))
        self._clouds[graph.CANOPY].publish(messages.cloud_message(stamp, percept.canopy.points))
        self._clouds[graph.TRACKS].publish(messages.tracks_message(percept.tracks))
        if percept.canopy.free is not self._sent_free:
            self._sent_free = percept.canopy.free
            self._clouds[graph.FREE_SPACE].publish(messages.cloud_message(stamp, percept.canopy.free))


def _taken_at(backlog: deque[Image], stamp: float) -> Image | None:
    return next((image for image in backlog if abs(seconds(image.header.stamp) - stamp) < SLOP), None)
