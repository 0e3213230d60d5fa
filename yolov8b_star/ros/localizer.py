"""The localizer's node."""

from collections import deque

from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection2DArray, Detection3DArray

from yolov8b_star.arm import Arm
from yolov8b_star.calibration.file import Calibration
from yolov8b_star.errors import HarvestError
from yolov8b_star.harvest.stack import make_localizer
from yolov8b_star.ros import boxes, graph, images, messages
from yolov8b_star.ros.arm_listener import ArmListener
from yolov8b_star.ros.node import LATCHED, StackNode
from yolov8b_star.values import BASE_FRAME, Array, Frame, Percept

SLOP = 0.008
"""Colour and depth belong together within half a frame at 60 Hz."""
BACKLOG = 8


class LocalizerNode(StackNode):
    """Joins the newest boxes with their colour, depth and arm pose."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        if not self.config.localizer.calibration:
            raise HarvestError("the localizer has no calibration; set localizer.calibration to a hand-eye file")
        self._calibration = calibration = Calibration.load(self.config.localizer.calibration)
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
        mount = messages.transform_message(0.0, BASE_FRAME, calibration.camera_frame, calibration.base_from_camera)
        self.create_publisher(TFMessage, "/tf_static", LATCHED).publish(TFMessage(transforms=[mount]))
        self._arm = ArmListener(self, self._on_arm, lambda _: self._locate())
        self.follow(Image, self.driver(graph.COLOUR), lambda image: self._colour.append(image), 2)
        self.follow(Image, self.driver(graph.DEPTH), lambda image: self._depth.append(image), 2)
        self.follow(CameraInfo, self.driver(graph.CAMERA_INFO), lambda message: setattr(self, "_info", message))
        self.follow(Detection2DArray, graph.DETECTIONS, self._on_boxes)

    def _on_arm(self, arm: Arm) -> None:
        self._localizer = make_localizer(self.config, self._calibration.base_from_camera, arm)
        self._localizer.warm_up()
        self.activity = "running"

    def _on_boxes(self, message: Detection2DArray) -> None:
        self._boxes = message
        self._locate()

    def _locate(self) -> None:
        if self._boxes is None or self._info is None:
            return
        stamp = messages.seconds(self._boxes.header.stamp)
        colour, depth, state = _taken_at(self._colour, stamp), _taken_at(self._depth, stamp), self._arm.at(stamp)
        if colour is None or depth is None or state is None:
            return
        if len(frames := {colour.header.frame_id, depth.header.frame_id, self._calibration.camera_frame}) > 1:
            raise HarvestError(
                f"colour, depth and calibration name different frames ({', '.join(sorted(frames))}); "
                "align depth to colour, and calibrate that frame"
            )
        with self.timed():
            frame = Frame(
                stamp, images.read_colour(colour), images.read_depth(depth), images.read_intrinsics(self._info)
            )
            self._publish(self._localizer(frame, boxes.read_detections(self._boxes), state))
        self._boxes = None

    def _publish(self, percept: Percept) -> None:
        stamp = percept.tracks.stamp
        self._fruits.publish(messages.fruits_message(stamp, percept.fruits))
        self._clouds[graph.CANOPY].publish(messages.cloud_message(stamp, percept.canopy.points))
        self._clouds[graph.TRACKS].publish(messages.tracks_message(percept.tracks))
        if percept.canopy.free is not self._sent_free:
            self._sent_free = percept.canopy.free
            self._clouds[graph.FREE_SPACE].publish(messages.cloud_message(stamp, percept.canopy.free))


def _taken_at(backlog: deque[Image], stamp: float) -> Image | None:
    return next((image for image in backlog if abs(messages.seconds(image.header.stamp) - stamp) < SLOP), None)
