"""The detector's node."""

from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray

from yolov8b_star import topics
from yolov8b_star.harvest.stack import make_detector
from yolov8b_star.perception.camera_messages import read_colour
from yolov8b_star.perception.drawing import draw_detections
from yolov8b_star.ros import boxes, images
from yolov8b_star.ros.node import StackNode


class DetectorNode(StackNode):
    """Colour images in, boxes out. Only the newest image waits."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._detector = make_detector(
            self.config, threads=1 if self.setting("simulated", False) else 2
        )  # Gazebo needs a core.
        self._boxes = self.create_publisher(Detection2DArray, topics.DETECTIONS, 1)
        self._drawing = self.create_publisher(Image, topics.DRAWING, 1)
        self.follow(Image, self.driver(self.profiles.camera.colour), self._on_image, advice=self.profiles.camera.advice)

    def _on_image(self, message: Image) -> None:
        with self.timed():
            rgb = read_colour(message)
            found = self._detector(rgb)
            self._boxes.publish(boxes.detections_message(message.header, found))
        if self._drawing.get_subscription_count():
            self._drawing.publish(images.image_message(message.header, draw_detections(rgb, found)))
