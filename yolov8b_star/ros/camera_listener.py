"""The camera as its driver publishes it, and whether that is fit to pick by. `doctor` asks the same."""

from collections import deque
from collections.abc import Callable

import numpy as np
from sensor_msgs.msg import CameraInfo, Image

from yolov8b_star.calibration.file import Calibration
from yolov8b_star.errors import HarvestError
from yolov8b_star.harvest.harvester import MAX_AGE
from yolov8b_star.harvest.interlock import CLOCKS, MAX_LEAD
from yolov8b_star.perception.camera_messages import SLOP, read_frame, seconds
from yolov8b_star.perception.frames import require_aligned
from yolov8b_star.ros.node import Findings, StackNode
from yolov8b_star.values import Frame

BACKLOG = 12
MIN_RATE = 9.5
MAX_DELAY = 0.25
SHARED_MEMORY = "start the driver with FASTRTPS_DEFAULT_PROFILES_FILE set to this package's config/fastdds.xml"


class CameraListener:
    """Keeps the last few colour and depth images, and the latest info."""

    def __init__(self, node: StackNode, calibration: Calibration | None, on_depth: Callable[[], None]) -> None:
        self._node, self._calibration, self._on_depth, camera = node, calibration, on_depth, node.profiles.camera
        self._colours: deque[Image] = deque(maxlen=BACKLOG)
        self._depths: deque[Image] = deque(maxlen=BACKLOG)
        self._delays: deque[float] = deque(maxlen=BACKLOG)
        self._feeds = {
            "colour": node.follow(Image, node.driver(camera.colour), self._keep_colour, 2, camera.advice),
            "depth": node.follow(Image, node.driver(camera.depth), self._keep_depth, 2, camera.advice),
            "camera info": node.follow(CameraInfo, node.driver(camera.info), advice=camera.advice),
        }

    def frame_at(self, stamp: float) -> Frame | None:
        """The frame with this stamp, once all of it has come."""
        info = self._feeds["camera info"]
        info.take()
        colour, depth = _taken_at(self._colours, stamp), _taken_at(self._depths, stamp)
        if colour is None or depth is None or info.latest is None:
            return None
        frame = read_frame(colour, depth, info.latest)
        require_aligned(frame)
        if self._calibration:
            self._calibration.require_camera(colour.header.frame_id)
        return frame

    def findings(self) -> Findings:
        self._feeds["camera info"].take()
        findings = {name: feed.problem() for name, feed in self._feeds.items()}
        if any(findings.values()) or len(self._colours) < 3:
            return findings
        stamps = np.array([seconds(image.header.stamp) for image in self._colours])
        rate, delay, age = (
            1 / max(np.median(np.diff(stamps)), 1e-3),
            np.median(self._delays),
            self._node.now() - stamps[-1],
        )
        paired = [stamp for stamp in stamps if _taken_at(self._depths, stamp)]
        advice = self._node.profiles.camera.advice
        findings |= dict.fromkeys(("camera rate", "camera clock", "pairing", "images"))
        if not -MAX_LEAD <= delay <= MAX_DELAY:
            findings["camera clock"] = f"images come {delay:.2f} s after their stamps; {CLOCKS}"
        elif age > MAX_AGE + delay:
            findings["camera rate"] = f"the last image is {age:.1f} s old; check the camera's driver and cable"
        elif rate < MIN_RATE:
            findings["camera rate"] = f"images come at {rate:.0f} Hz; get 10 or more, by USB 3 or a lower resolution"
        if len(paired) < len(stamps) / 2:
            count = f"{len(stamps) - len(paired)} of the last {len(stamps)}"
            findings["pairing"] = f"{count} colour images have no depth with their stamp; {advice}; and {SHARED_MEMORY}"
        try:
            if paired:
                self.frame_at(paired[-1])
        except HarvestError as error:
            findings["images"] = str(error)
        return findings

    def _keep_colour(self, image: Image) -> None:
        self._colours.append(image)
        self._delays.append(self._node.now() - seconds(image.header.stamp))

    def _keep_depth(self, image: Image) -> None:
        self._depths.append(image)
        self._on_depth()


def _taken_at(backlog: deque[Image], stamp: float) -> Image | None:
    return next((image for image in reversed(backlog) if abs(seconds(image.header.stamp) - stamp) < SLOP), None)
